"""Transfers from torch_xla. It needs the environment that `make xla` sets up."""

from functools import partial
from itertools import count

import torch
import torch_xla

from statusor import value_or_throw
from statusor_device import to_tensors, transfer_tree

from .timing import race, report
from .transfer import small_arrays

CONTESTANTS = {
    "statusor": to_tensors,
    ".cpu() on each": lambda tensors: [tensor.cpu().numpy() for tensor in tensors],
    "torch_xla's private batch": torch_xla._XLAC._xla_get_cpu_tensors,
}
OTHER_CALLS = {
    "statusor, with a timeout": partial(to_tensors, timeout=600),
    "statusor, as a tree": lambda tensors: value_or_throw(transfer_tree(tensors)),
}


def pending(tensors):
    return [tensor + 1 for tensor in tensors]


def computed(tensors):
    results = pending(tensors)
    torch_xla.sync(wait=True)
    return results


def main():
    device = torch_xla.device()
    arrays = small_arrays(500)
    small = [torch.tensor(array).to(device) for array in arrays]
    large = [torch.ones(1 << 26).to(device)]
    unused_heights = count(5)

    def never_compiled():
        height = next(unused_heights)
        return pending([torch.rand(height, array.shape[1]).to(device) for array in arrays])

    for title, fresh, contestants, rounds in [
        ("500 small tensors, computed", partial(computed, small), CONTESTANTS | OTHER_CALLS, 15),
        ("500 small tensors, pending", partial(pending, small), CONTESTANTS | OTHER_CALLS, 15),
        ("500 small tensors, pending and never compiled", never_compiled, CONTESTANTS, 2),
        ("one tensor of 256 MiB", partial(computed, large), CONTESTANTS, 5),
    ]:
        report(title, race(contestants, fresh=fresh, rounds=rounds))
