"""Tensors on CUDA, and on the other devices that run work in streams.

Every copy blocks, and goes into ordinary memory. Pinned memory would be faster, but after a
device-side assert, freeing a pinned tensor aborts the process (pytorch/pytorch#178154).
"""

from collections.abc import Iterator, Sequence

import torch

from statusor import StatusOr, is_error

from ._deadline import poll
from ._sources import Loan, in_groups
from ._tensors import TensorSource, untransformed

# Each copy from a device has a fixed cost, so tensors up to this size share one.
_SMALL_BYTES = 64 << 10
# A pack takes at most 16 MiB of the device's memory.
_TENSORS_IN_A_PACK = 256


def lend_from_stream(
    tensors: Sequence[torch.Tensor], deadline: float | None
) -> Iterator[StatusOr[Loan]]:
    """Lend the tensors of one device, once its current stream has done what is queued on it."""
    if deadline is not None:  # otherwise the first copy waits
        event = torch.accelerator.current_stream(tensors[0].device).record_event()
        if is_error(late := poll(event.query, deadline)):
            yield late
            return
    dtypes = [tensor.dtype if tensor.nbytes <= _SMALL_BYTES else None for tensor in tensors]
    yield from in_groups(
        tensors, dtypes, lambda dtype, group: _in_packs(group) if dtype else map(_OnDevice, group)
    )


def _in_packs(tensors: Sequence[torch.Tensor]) -> Iterator[Loan]:
    """Join tensors of one dtype on their device, copy the whole, and lend its pieces."""
    for first in range(0, len(tensors), _TENSORS_IN_A_PACK):
        pack = tensors[first : first + _TENSORS_IN_A_PACK]
        try:
            with untransformed(), torch.no_grad():
                joined = torch._utils._flatten_dense_tensors(pack)  # type: ignore[no-untyped-call]
        except torch.OutOfMemoryError:  # a full device can still be read
            yield from map(_OnDevice, pack)
            continue
        array, end = _OnDevice(joined).copy(), 0
        del joined  # so that the device holds one pack at a time
        for tensor in pack:
            start, end = end, end + tensor.numel()
            yield array[start:end].reshape(tensor.shape)


class _OnDevice(TensorSource):
    def _readable(self) -> torch.Tensor:
        tensor = self._tensor.detach()
        if tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg():
            return tensor
        # A direct copy would first rearrange all of it on the device. This keeps its layout.
        return tensor.cpu()
