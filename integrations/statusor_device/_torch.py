"""The torch back end."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from statusor import (
    OK,
    Status,
    StatusOr,
    failed_precondition_error,
    is_error,
    propagates,
    return_if_error,
    unimplemented_error,
)

from ._clients import Array
from ._deadline import poll
from ._failures import device_error

# Below this, torch's dispatch costs more than the copy. Above it, its threads copy faster.
_SMALL_BYTES = 1 << 20
# torch never gives pinned memory back, so one transfer asks for no more than this.
_PINNED_BYTES = 64 << 20

_NAMES = {d: str(d).removeprefix("torch.") for d in vars(torch).values() if type(d) is torch.dtype}
# NumPy lacks these, so they cross as integers of the same size.
_CARRIERS = {
    dtype: getattr(torch, f"int{8 * dtype.itemsize}")
    for dtype, name in _NAMES.items()
    if hasattr(ml_dtypes, name) and (dtype.is_floating_point or dtype.is_complex)
}
_TO_NUMPY = {
    dtype: np.dtype(name)
    for dtype, name in _NAMES.items()
    if dtype in _CARRIERS or hasattr(np, name)
}
_FROM_NUMPY = {numpy_dtype: dtype for dtype, numpy_dtype in _TO_NUMPY.items()}
_NATIVE_REAL = {dtype for dtype in _TO_NUMPY if not dtype.is_complex} - set(_CARRIERS)
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class _Capsule:
    """Hands NumPy a ready capsule. `Tensor.__dlpack__` is slow, and `.numpy()` would leave the
    source unresizable for good."""

    __slots__ = ("capsule",)
    capsule: object

    def __dlpack__(
        self, dl_device: object = None, copy: object = None, max_version: object = None
    ) -> object:
        return self.capsule


class TorchClient:
    handle_type = torch.Tensor

    def start_transfer(
        self, handles: Sequence[torch.Tensor], deadline: float | None
    ) -> Iterator[StatusOr[Array]]:
        if not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            return _copy_each(handles)
        return _start_cuda(handles, deadline)


def _copy_each(tensors: Sequence[torch.Tensor]) -> Iterator[StatusOr[Array]]:
    """Copy small plain tensors in NumPy, where it is cheaper, and leave the rest to `_copy`."""
    exporter: Any = _Capsule()
    from_dlpack = np.from_dlpack
    for tensor in tensors:
        native = (dtype := tensor.dtype) in _NATIVE_REAL
        # A byte copy would ignore a pending negation or conjugation.
        if (
            type(tensor) in _PLAIN
            and not tensor.is_neg()
            and (native or (dtype in _TO_NUMPY and not tensor.is_conj()))
        ):
            try:
                exporter.capsule = to_dlpack(tensor if native else _carried(tensor))
                view = from_dlpack(exporter)
            except (RuntimeError, BufferError, MemoryError):  # not dense, or not on the CPU
                pass
            else:
                end, flags = view.nbytes, view.flags
                # A view owns its memory if torch had none to give it.
                if end < _SMALL_BYTES and not flags.owndata:
                    if offset := tensor.storage_offset():
                        end += int(offset) * view.itemsize
                    if end <= len(tensor.untyped_storage()) if flags.forc else _is_backed(tensor):
                        yield (view if native else view.view(_TO_NUMPY[dtype])).copy()
                        continue
        yield _copy(tensor)


def _carried(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(_CARRIERS[tensor.dtype]) if tensor.dtype in _CARRIERS else tensor


@propagates
def _copy(tensor: torch.Tensor) -> StatusOr[Array]:
    return_if_error(_check(tensor))
    array = np.empty(tensor.shape, _TO_NUMPY[tensor.dtype])
    _alias(array, tensor.dtype).copy_(tensor.detach())
    return array


def _check(tensor: torch.Tensor) -> Status:
    if torch.nn.parameter.is_lazy(tensor):
        return failed_precondition_error("a lazy parameter has no data until its first use")
    if tensor.is_meta:
        return failed_precondition_error("a meta tensor has no data")
    if tensor.is_nested:
        return unimplemented_error("a nested tensor is not one array; call unbind() first")
    if tensor.layout is not torch.strided:
        return unimplemented_error(f"its layout is {tensor.layout}; call to_dense() first")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return unimplemented_error(f"a {type(tensor).__name__} must be made a plain tensor first")
    if tensor.dtype not in _TO_NUMPY:
        return unimplemented_error(f"NumPy has no {tensor.dtype}; dequantize or view it first")
    if tensor.device.type in ("cpu", "cuda") and not _is_backed(tensor):
        return failed_precondition_error("its storage has been freed or shrunk")
    return OK


def _is_backed(tensor: torch.Tensor) -> bool:
    """Sharded training frees a parameter by shrinking its storage. Reading it would crash."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum([(size - 1) * step for size, step in steps])
    return not tensor.numel() or (last + 1) * tensor.itemsize <= tensor.untyped_storage().nbytes()


def _alias(array: Array, dtype: torch.dtype) -> torch.Tensor:
    if dtype in _CARRIERS:
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
    return torch.from_numpy(array)


def _start_cuda(
    tensors: Sequence[torch.Tensor], deadline: float | None
) -> Iterator[StatusOr[Array]]:
    """Queue copies into pinned memory on the current streams, and one event behind each stream.

    If the transfer is abandoned, torch's allocator holds that memory until the copies end.
    """
    sources = list(tensors)
    room = _PINNED_BYTES
    for index, tensor in enumerate(tensors):
        # torch rounds pinned sizes up to a power of two. What does not fit is copied afterwards.
        if tensor.is_cuda and _check(tensor) is OK and 2 * tensor.nbytes <= room:
            room -= 2 * tensor.nbytes
            try:
                # Resolved on the device, or the host might do it before the data has arrived.
                plain = tensor.detach().resolve_conj().resolve_neg()
                sources[index] = plain.to("cpu", non_blocking=True)
            except Exception as exception:
                earlier = _start_cuda(tensors[:index], deadline)
                return chain(earlier, [device_error(exception)])
    devices = {tensor.device for tensor in tensors if tensor.is_cuda}
    events = {device: torch.cuda.current_stream(device).record_event() for device in devices}
    return _copy_after(events, tensors, _copy_each(sources), deadline)


def _copy_after(
    events: dict[torch.device, Any],
    tensors: Sequence[torch.Tensor],
    copies: Iterator[StatusOr[Array]],
    deadline: float | None,
) -> Iterator[StatusOr[Array]]:
    for tensor in tensors:
        if events and (event := events.pop(tensor.device, None)) is not None:
            if deadline is None:
                event.synchronize()
            elif is_error(late := poll(event.query, deadline)):
                yield late
                return
        yield next(copies)


def as_tensor(array: Array) -> StatusOr[torch.Tensor]:
    """Return a tensor that takes over `array`'s memory."""
    if (dtype := _FROM_NUMPY.get(array.dtype)) is not None:
        return _alias(array, dtype)
    if not array.dtype.isnative:
        return as_tensor(array.astype(array.dtype.newbyteorder("=")))
    return unimplemented_error(f"torch has no {array.dtype}; cast it with dtypes")


def tie_key(tensor: torch.Tensor) -> Hashable:
    """Return a key that is equal for tied weights, which a state dict holds as separate objects."""
    try:
        if type(tensor) in _PLAIN and (address := tensor.data_ptr()):
            # Flat, since the garbage collector stops visiting a tuple of plain values.
            layout = (*tensor.shape, *tensor.stride(), tensor.is_conj(), tensor.is_neg())
            return address, tensor.device, tensor.dtype, *layout
    except RuntimeError:  # it has no plain storage
        pass
    return id(tensor)


CLIENT = TorchClient()
