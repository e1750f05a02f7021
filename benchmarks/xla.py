"""Transfers from torch_xla. It needs the environment that `make xla` sets up."""

from functools import partial

import torch
import torch_xla

from statusor import value_or_throw
from statusor_device import to_tensors, transfer_tree

from .timing import race, report
from .transfer import small_arrays


def compare(title, fresh, rounds):
    contestants = {
        "statusor": to_tensors,
        "statusor, with a timeout": partial(to_tensors, timeout=600),
        "statusor, as a tree": lambda tensors: value_or_throw(transfer_tree(tensors)),
        ".cpu() on each": lambda tensors: [tensor.cpu().numpy() for tensor in tensors],
        "torch_xla's private batch": torch_xla._XLAC._xla_get_cpu_tensors,
    }
    report(title, race(contestants, fresh=fresh, rounds=rounds))


def main():
    device = torch_xla.device()
    small = [torch.tensor(array).to(device) for array in small_arrays(500)]
    large = torch.ones(1 << 26).to(device)

    def computed(tensors):
        results = [tensor + 1 for tensor in tensors]
        torch_xla.sync(wait=True)
        return results

    compare("500 small tensors, computed", partial(computed, small), rounds=15)
    compare("500 small tensors, pending", lambda: [tensor + 1 for tensor in small], rounds=15)
    compare("one tensor of 256 MiB", partial(computed, [large]), rounds=5)
