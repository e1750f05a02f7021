"""Transfers on the CPU, beside the unchecked way to do the same."""

import tracemalloc
from functools import partial

import jax
import numpy as np
import torch

from statusor_device import HostDevice, data_to_tensors, to_tensor, to_tensors, transfer_tree

from .timing import race, report


def small_arrays(count):
    rng = np.random.default_rng(count)
    return [rng.random((4, size), np.float32) for size in rng.integers(1, 64, count)]


def copy_each(tensors):
    return [t.detach().to("cpu", copy=True).numpy() for t in tensors]


def compare(title, fresh, ours, name, theirs, rounds=15):
    report(title, race({"statusor": ours, name: theirs}, fresh=fresh, rounds=rounds))


def many(count):
    arrays = small_arrays(count)
    rounds = 200 if count < 100 else 15 if count < 10_000 else 5

    def tensors():
        return [torch.tensor(array) for array in arrays]

    def on_jax():  # fresh each time, since JAX caches a host copy
        return jax.block_until_ready(jax.device_put(arrays))

    def as_tree(make):
        return lambda: {f"layer{index}": {"w": each} for index, each in enumerate(make())}

    cases = [
        ("JAX arrays", on_jax, to_tensors, "jax.device_get", jax.device_get),
        ("tensors", tensors, to_tensors, "a copy loop", copy_each),
        (
            "tensors, to='torch'",
            tensors,
            partial(to_tensors, to="torch"),
            "a copy loop",
            lambda ts: [t.detach().to("cpu", copy=True) for t in ts],
        ),
        (
            "tensors, cast to float16",
            tensors,
            partial(data_to_tensors, dtypes=["float16"] * count),
            "an unchecked cast loop",
            lambda ts: [t.detach().to("cpu", torch.float16, copy=True).numpy() for t in ts],
        ),
        ("JAX arrays in a tree", as_tree(on_jax), transfer_tree, "jax.device_get", jax.device_get),
        (
            "tensors in a tree",
            as_tree(tensors),
            transfer_tree,
            "tree_map and a copy",
            partial(
                torch.utils._pytree.tree_map, lambda t: t.detach().to("cpu", copy=True).numpy()
            ),
        ),
    ]
    for title, *case in cases:
        compare(f"{count:,} small {title}", *case, rounds=rounds)


def one(size, device):
    array = np.ones(size // 4, np.float32)
    handles = {
        "host": device.put(array),
        "torch": torch.tensor(array),
        "JAX": jax.device_put(array),
    }
    contestants = {name: partial(to_tensor, handle) for name, handle in handles.items()}
    rounds = 25 if size < 1 << 24 else 7
    times = race(contestants | {"np.copy": array.copy}, rounds=rounds)
    for name in handles:
        pair = {"statusor": times[name], "np.copy": times["np.copy"]}
        report(f"one {name} array of {size:,} bytes", pair)
    contestants = {
        "statusor": partial(to_tensor, handles["torch"], "int32"),
        "an unchecked astype": partial(array.astype, "int32"),
    }
    report(f"one array of {size:,} bytes, cast to int32", race(contestants, rounds=rounds))
    for name, handle in handles.items() if size == 1 << 28 else ():
        tracemalloc.start()
        to_tensor(handle)
        print(f"  peak memory from {name}: {tracemalloc.get_traced_memory()[1] / size:.3f} copies")
        tracemalloc.stop()


def one_small_tensor():
    tensor = torch.rand(4, 32)
    contestants = {
        "statusor": lambda: to_tensor(tensor),
        "torch's own copy": lambda: tensor.detach().to("cpu", copy=True).numpy(),
    }
    report("one small tensor, again and again", race(contestants, rounds=100))


def main():
    one_small_tensor()
    for count in 1, 10, 1000, 10_000:
        many(count)
    with HostDevice() as device:
        for size in 4, 1 << 20, 1 << 28, 1 << 30:
            one(size, device)
