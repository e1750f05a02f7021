"""The torch back end: which way each tensor crosses, and tensors as results."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch

from statusor import OK, StatusOr, unimplemented_error

from ._accelerator import lend_from_stream
from ._clients import is_a
from ._sources import Array, Lender, Loan, Span, in_groups
from ._tensors import (
    PLAIN,
    check,
    extent,
    is_backed,
    is_intercepted,
    is_lazy,
    lend_from_host,
    untransformed,
)
from ._torch_dtypes import FROM_NUMPY, array_over, tensor_over
from ._xla import lend_lazy, xla_tie_key


def _is_dtensor(handle: object) -> bool:
    return type(handle) not in PLAIN and is_a(handle, "torch.distributed.tensor.DTensor")


class TorchClient(Lender):
    handle_type = torch.Tensor
    is_shard = staticmethod(_is_dtensor)

    def lend(self, handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
        return lend_from_host(handles, lambda rest: _lend_by_device(rest, deadline))

    def versions(self, handles: Sequence[Any]) -> list[int]:
        try:
            return [tensor._version for tensor in handles]
        except Exception:  # this way is slower
            return list(map(_version_or_zero, handles))

    def spans(self, handle: Any, loan: Loan) -> Iterable[Span]:
        if not (tensor := _local_shard(handle)).is_cpu:
            return ()
        start = tensor.data_ptr()
        return [(start, start + extent(tensor))]

    def as_destination(self, handle: Any) -> Array | None:
        tensor = _local_shard(handle)
        if type(tensor) is not torch.Tensor or is_intercepted():
            return None
        try:
            return array_over(tensor) if is_backed(tensor) else None
        except (RuntimeError, TypeError):  # not dense, not on the CPU, or it requires gradients
            return None

    def tie_keys(self, handles: Sequence[Any]) -> Iterator[Hashable]:
        try:
            addresses = list(map(torch.Tensor.data_ptr, handles))
        except Exception:  # a tensor has no plain storage
            return map(_tie_key, handles)
        # A whole key costs as much as a small copy, and a tensor alone at its address needs none.
        counts = Counter(addresses)
        return (
            address if counts[address] == 1 else _tie_key(handle)
            for address, handle in zip(addresses, handles, strict=True)
        )

    def as_results(self, arrays: list[Array], handles: list[Any]) -> list[StatusOr[torch.Tensor]]:
        """Return tensors that take over the arrays' memory. A DTensor's array gives a DTensor."""
        with untransformed():
            return list(map(_as_result, arrays, handles))


def _tie_key(tensor: Any) -> Hashable:
    """Tied weights are separate objects in a state dict, so compare what they view."""
    if _is_dtensor(tensor):
        return _tie_key(_local_shard(tensor)), tensor.shape, tensor.placements, tensor.device_mesh
    if type(tensor) in PLAIN:
        with suppress(RuntimeError):  # it has no plain storage
            if tensor.is_xla:
                return xla_tie_key(tensor)
            if address := tensor.untyped_storage().data_ptr():
                layout = tensor.storage_offset(), tensor.shape, tensor.stride()
                return (
                    address,
                    tensor.device,
                    tensor.dtype,
                    layout,
                    tensor.is_conj(),
                    tensor.is_neg(),
                )
    return id(tensor)


def _version_or_zero(tensor: torch.Tensor) -> int:
    try:
        return tensor._version
    except Exception:  # a tensor from `inference_mode` has no counter, and a subclass may refuse
        return 0


def _as_result(array: Array, handle: Any) -> StatusOr[torch.Tensor]:
    if (dtype := FROM_NUMPY.get(array.dtype)) is None:
        if not array.dtype.isnative:
            return _as_result(array.astype(array.dtype.newbyteorder("=")), handle)
        return unimplemented_error(f"torch has no {array.dtype}; cast it with dtypes")
    tensor = tensor_over(array, dtype)
    return _placed_like(handle, tensor) if _is_dtensor(handle) else tensor


def _lend_by_device(handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
    tensors = list(map(_local_shard, handles))
    # A bad tensor joins those on the host, where it is refused in its turn.
    devices = [None if t.is_cpu or check(t) is not OK else t.device for t in tensors]

    def lend(device: torch.device | None, group: list[torch.Tensor]) -> Iterator[StatusOr[Loan]]:
        if device is None:
            return lend_from_host(group)
        if is_lazy(device):
            return lend_lazy(group, deadline)
        return lend_from_stream(group, deadline)

    return in_groups(tensors, devices, lend)


def _local_shard(tensor: Any) -> Any:
    return tensor if type(tensor) in PLAIN or not _is_dtensor(tensor) else tensor._local_tensor


def _placed_like(dtensor: Any, shard: torch.Tensor) -> torch.Tensor:
    # The public `from_local` would move the shard back to the mesh's device.
    stride = torch._prims_common.make_contiguous_strides_for(dtensor.shape)
    meta = dtensor._spec.tensor_meta._replace(stride=stride, dtype=shard.dtype)
    spec = dataclasses.replace(dtensor._spec, tensor_meta=meta)
    placed: torch.Tensor = type(dtensor)(shard, spec, requires_grad=False)
    return placed


CLIENT = TorchClient()
