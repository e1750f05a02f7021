"""Snapshots of a training state: into reused memory, and of a tree of objects."""

import copy
import tracemalloc
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from statusor import value_or_throw
from statusor_device import transfer_tree

from .timing import race, report
from .transfer import small_arrays


@dataclass
class Moments:
    mean: torch.Tensor
    variance: torch.Tensor
    step: int


class Layer:
    def __init__(self, array):
        self.weight = torch.tensor(array)
        self.moments = Moments(torch.tensor(array), torch.tensor(array), 7)
        self.history = [0.5, 0.25]


def training_state(width, layers):
    """A transformer and its Adam state. Most of its tensors are small, and most bytes are not."""
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, layers)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.rand(1, 2, width)).sum().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def next_snapshot(width, layers):
    state = training_state(width, layers)
    previous = value_or_throw(transfer_tree(state, to="torch"))
    sources, targets = tensors_in(state), tensors_in(previous)

    def copy_loop():
        for target, source in zip(targets, sources, strict=True):
            target.copy_(source)

    def reusing():
        return value_or_throw(transfer_tree(state, to="torch", into=previous))

    contestants = {
        "statusor": reusing,
        "copy_ into reused memory": copy_loop,
        "statusor, with no into": lambda: value_or_throw(transfer_tree(state, to="torch")),
        "tree_map and clone": lambda: tree_map_only(torch.Tensor, torch.clone, state),
    }
    size = sum(tensor.nbytes for tensor in sources)
    title = f"the next snapshot of {len(sources)} tensors, {size >> 20:,} MiB"
    report(title, race(contestants, rounds=11))
    tracemalloc.start()
    reusing()
    print(f"  peak memory with into: {tracemalloc.get_traced_memory()[1] / size:.4f} copies")
    tracemalloc.stop()


def objects(count):
    tree = {f"layer{index}": Layer(array) for index, array in enumerate(small_arrays(count))}
    tree["random"] = np.random.default_rng(0)
    contestants = {
        "statusor": lambda: value_or_throw(transfer_tree(tree, to="torch")),
        "copy.deepcopy": lambda: copy.deepcopy(tree),
    }
    report(
        f"a tree of {2 * count:,} objects with {3 * count:,} tensors", race(contestants, rounds=7)
    )


def main():
    for count in 5, 1000:
        objects(count)
    for width, layers in (128, 4), (512, 8), (1024, 8):
        next_snapshot(width, layers)
