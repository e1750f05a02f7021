"""Snapshots into reused memory, and tensors that change while they are read."""

import threading
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from statusor import Code, not_found_error, throw_if_error
from statusor.testing import assert_error, assert_ok
from statusor_device import HostDevice, data_to_tensors, register_client, transfer_tree
from support import Gate

LARGE = 1 << 19


class Hook:
    """A handle whose transfer calls a function, as another thread might act at that moment."""

    def __init__(self, function=int):
        self.function = function


class HookClient:
    handle_type = Hook

    def start_transfer(self, handles, deadline):
        for handle in handles:
            handle.function()
            yield np.zeros(1)


throw_if_error(register_client("hook", HookClient()))


def state(value, device):
    sharding = NamedSharding(Mesh(np.array(jax.devices()), "x"), PartitionSpec("x"))
    return {
        "small": torch.full([3], value),
        "0-d": torch.tensor(value),
        "empty": torch.ones(0),
        "large": torch.full([2, LARGE], value).T,
        "bfloat16": torch.full([LARGE], value, dtype=torch.bfloat16),
        "conjugate": torch.full([LARGE], value + 1j).conj(),
        "numpy": np.full(LARGE, value),
        "jax": jnp.full(LARGE, value),
        "sharded": jax.device_put(jnp.full(LARGE, value), sharding),
        "buffer": device.put(np.full(LARGE, value)),
        "hook": Hook(),
    }


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_every_array_is_reused_and_nothing_is_allocated(to):
    with HostDevice() as device:
        previous = assert_ok(transfer_tree(state(1.0, device), to=to))
        source = dict(reversed(state(2.0, device).items()))
    expected = assert_ok(transfer_tree(source, to=to))
    tracemalloc.start()
    copy = assert_ok(transfer_tree(source, to=to, into=previous))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < LARGE / 4
    assert list(copy) == list(source)
    for key, array in copy.items():
        assert array is previous[key]
        assert (array == expected[key]).all()


def test_what_does_not_agree_is_allocated():
    def read_only():
        array = np.zeros(2, "float32")
        array.flags.writeable = False
        return array

    previous = {
        "shape": np.zeros(3, "float32"),
        "dtype": np.zeros(2),
        "read-only": read_only(),
        "strided": np.zeros(4, "float32")[::2],
        "parameter": torch.nn.Parameter(torch.zeros(2)),
        "negated": torch.zeros(2)._neg_view(),
        "no memory": torch._efficientzerotensor(2),
        "sparse": torch.zeros(2).to_sparse(),
        "jax": jnp.zeros(2),
        "nested": [np.zeros(2, "float32")],
        "gone": np.zeros(2, "float32"),
    }
    unusable = {"meta": torch.zeros(2, device="meta"), "freed": torch.zeros(2)}
    unusable["freed"].untyped_storage().resize_(0)
    source = {key: torch.ones(2) for key in [*previous, *unusable, "new"] if key != "gone"}
    copy = assert_ok(transfer_tree(source, into=previous | unusable))
    assert [array.tolist() for array in copy.values()] == [[1, 1]] * len(source)
    assert not any(leaf.any() for leaf in jax.tree.leaves(previous))


@pytest.mark.parametrize(("first", "second"), [("numpy", "torch"), ("torch", "numpy")])
def test_the_kind_of_result_can_change(first, second):
    previous = assert_ok(transfer_tree(torch.zeros(2), to=first))
    copy = assert_ok(transfer_tree(torch.ones(2), to=second, into=previous))
    assert type(copy).__module__ == second
    assert copy.tolist() == previous.tolist() == [1, 1]


def test_ties_that_come_and_go():
    shared = torch.ones(2)
    tied = assert_ok(transfer_tree({"a": shared, "b": shared.detach()}))
    apart = assert_ok(transfer_tree({"b": shared, "a": shared + 1}, into=tied))
    assert (apart["a"].tolist(), apart["b"].tolist()) == ([2, 2], [1, 1])
    assert apart["b"] is tied["b"]
    again = assert_ok(transfer_tree({"a": shared, "b": shared}, into=apart))
    assert again["a"] is again["b"] is apart["a"]


def test_pieces_of_one_shared_buffer_are_reused():
    buffer = torch.zeros(4).share_memory_()
    assert_ok(transfer_tree([torch.ones(2), torch.full([2], 2.0)], into=list(buffer.split(2))))
    assert buffer.tolist() == [1, 1, 2, 2]


def test_arrays_that_overlap_each_other_are_not_written():
    base = np.zeros(3)
    copy = assert_ok(transfer_tree([np.ones(2), np.full(2, 2.0)], into=[base[:2], base[1:]]))
    assert [array.tolist() for array in copy] == [[1, 1], [2, 2]]


@pytest.mark.parametrize("size", [2, 1024])
def test_memory_that_the_model_has_taken_over_is_not_written(size):
    model = torch.nn.Sequential(*(torch.nn.Linear(size, size, bias=False) for _ in range(2)))
    previous = assert_ok(transfer_tree(model.state_dict(), to="torch"))
    swapped = dict(zip(previous, reversed(previous.values()), strict=True))
    model.load_state_dict(swapped, assign=True)
    expected = {key: value.clone() for key, value in model.state_dict().items()}
    copy = assert_ok(transfer_tree(model.state_dict(), to="torch", into=previous))
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)
    for value in model.state_dict().values():
        value.zero_()
    torch.testing.assert_close(copy, expected, rtol=0, atol=0)


def deleted():
    array = jnp.ones(2)
    array.delete()
    return array


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: torch.ones(2, device="meta"), Code.FAILED_PRECONDITION),
        (deleted, Code.FAILED_PRECONDITION),
        (lambda: torch.ones(1).expand(1 << 56), Code.RESOURCE_EXHAUSTED),
        (lambda: jnp.ones(2, "int4"), Code.UNIMPLEMENTED),
        (lambda: Hook(lambda: 1 / 0), Code.UNKNOWN),
        (threading.Lock, Code.INVALID_ARGUMENT),
        (not_found_error, Code.INVALID_ARGUMENT),
    ],
)
def test_a_refusal_comes_before_any_write(make, code):
    previous = [torch.zeros(2), torch.zeros(2)]
    error = transfer_tree([torch.ones(2), make()], to="torch", into=previous)
    assert_error(error, code, r"^tree\[1\]: ")
    assert previous[0].tolist() == [0, 0]


def test_a_timeout_comes_before_any_write(device):
    gate, previous = Gate(np.ones(2)), [np.zeros(2), np.zeros(2)]
    error = transfer_tree([np.ones(2), device.execute(gate)], into=previous, timeout=0.001)
    gate.open()
    assert_error(error, Code.DEADLINE_EXCEEDED, r"^tree\[1\]")
    assert not np.any(previous)


def test_an_unchecked_error_as_the_earlier_snapshot():
    error = transfer_tree([torch.ones(1)], into=not_found_error("lost"))
    assert_error(error, Code.INVALID_ARGUMENT, "^into: .*unchecked error: lost")


@pytest.mark.parametrize("into", [None, {"w": np.zeros(2, "float32")}])
@pytest.mark.parametrize("foreach", [False, True])
def test_an_update_during_a_snapshot_is_aborted(into, foreach):
    weights = torch.ones(2, requires_grad=True)
    weights.grad = torch.ones(2)
    step = Hook(torch.optim.SGD([weights], foreach=foreach).step)
    with torch.inference_mode():
        without_a_counter = torch.ones(1)
    for tree in {"w": weights.detach(), "step": step}, {"step": step, "w": weights}:
        error = transfer_tree({"i": without_a_counter, **tree}, into=into)
        assert_error(error, Code.ABORTED, r"^tree\['w'\]: it was modified")
    assert into is None or not into["w"].any()
    assert_error(data_to_tensors([step, weights], [None, "float16"]), Code.ABORTED, "^handle 1")


def test_an_update_as_a_client_starts_is_aborted():
    class Eager:
        handle_type = type("Handle", (), {})

        def start_transfer(self, handles, deadline):
            weights.neg_()
            return [np.zeros(1)]

    weights = torch.ones(2)
    throw_if_error(register_client("eager", Eager()))
    assert_error(transfer_tree([Eager.handle_type(), weights]), Code.ABORTED, r"^tree\[1\]")


def test_an_update_during_the_writes_is_aborted():
    class Meddling(torch.Tensor):
        def detach(self):
            first.add_(1)
            return super().detach()

    first = torch.ones(2)
    tree = [first, torch.ones(2).as_subclass(Meddling)]
    error = transfer_tree(tree, into=[torch.zeros(2), torch.zeros(2)])
    assert_error(error, Code.ABORTED, r"^tree\[0\]")


def test_keys_that_cannot_be_hashed_are_refused():
    class Pairs(list):
        def __setitem__(self, key, value):
            self.append((key, value))

        def __reduce__(self):
            return type(self), (), None, None, iter(self)

    tree = Pairs([([1], np.ones(2))])
    first = assert_ok(transfer_tree(tree))
    assert_error(transfer_tree(tree, into=first), Code.INVALID_ARGUMENT, "hashable")
