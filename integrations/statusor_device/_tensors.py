"""Reading one torch tensor: what must be refused, and the two ways to copy the rest."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from numpy import from_dlpack
from torch._C import _len_torch_dispatch_stack
from torch._C._functorch import is_functorch_wrapped_tensor, peek_interpreter_stack
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from statusor import (
    OK,
    Status,
    StatusOr,
    failed_precondition_error,
    invalid_argument_error,
    is_error,
    unimplemented_error,
)

from ._sources import Array, Loan, Source
from ._torch_dtypes import CARRIERS, TO_NUMPY, tensor_over

PLAIN = frozenset({torch.Tensor, torch.nn.Parameter})

# Below this, torch's dispatch costs more than the copy. Above it, its threads copy faster.
_SMALL_BYTES = 1 << 20
_NATIVE_REAL = {dtype for dtype in TO_NUMPY if not dtype.is_complex} - set(CARRIERS)


def check(tensor: torch.Tensor) -> Status:
    """Return why `tensor` cannot be read, or OK."""
    is_plain = type(tensor) in PLAIN
    if not is_plain and torch.nn.parameter.is_lazy(tensor):
        return failed_precondition_error("a lazy parameter has no data until its first use")
    if tensor.is_meta:
        return failed_precondition_error("a meta tensor has no data")
    if tensor.is_nested:
        return unimplemented_error("a nested tensor is not one array; call unbind() first")
    if tensor.layout is not torch.strided:
        return unimplemented_error(f"its layout is {tensor.layout}; call to_dense() first")
    if not is_plain and type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return unimplemented_error(f"a {type(tensor).__name__} must be made a plain tensor first")
    if tensor.dtype not in TO_NUMPY:
        return unimplemented_error(f"NumPy has no {tensor.dtype}; dequantize or view it first")
    is_transformed = is_functorch_wrapped_tensor(tensor)
    if not is_transformed and is_lazy(tensor.device):
        return OK
    if is_transformed or torch._is_functional_tensor(tensor):
        return invalid_argument_error(
            "it belongs to a torch.func transform; transfer it outside functionalize, grad or vmap"
        )
    if not is_backed(tensor):
        return failed_precondition_error("its storage has been freed or shrunk")
    return OK


@cache
def is_lazy(device: torch.device) -> bool:
    """Return whether `device` only records operations, so that a tensor has no memory there."""
    return device.type in ("xla", "lazy")


def is_backed(tensor: torch.Tensor) -> bool:
    """Sharded training frees a parameter by shrinking its storage. Reading it would crash."""
    size = extent(tensor)
    start = int(tensor.storage_offset()) * tensor.itemsize
    return not size or start + size <= len(tensor.untyped_storage())


def extent(tensor: torch.Tensor) -> int:
    """Return how many bytes lie from the start of its first element to the end of its last."""
    if tensor.is_contiguous():  # which an empty tensor always is
        return tensor.nbytes
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return (sum([(size - 1) * step for size, step in steps]) + 1) * tensor.itemsize


def is_intercepted() -> bool:
    """Return whether a dispatch mode is on, under which even a view can be a fake."""
    return _len_torch_dispatch_stack() > 0


def untransformed() -> AbstractContextManager[None]:
    """Run operations for real. `functionalize` and a fake mode would only pretend to copy."""
    return _paused() if is_intercepted() or peek_interpreter_stack() else nullcontext()


@contextmanager
def _paused() -> Iterator[None]:
    with torch._C._DisableFuncTorch(), torch._C._DisableTorchDispatch():
        yield


class TensorSource(Source):
    """A tensor that has passed `check`, which torch copies."""

    def __init__(self, tensor: torch.Tensor, view: Array | None = None) -> None:
        self.shape, self.dtype = tensor.shape, TO_NUMPY[tensor.dtype]
        self._tensor, self._view = tensor, view

    def copy_to(self, out: Array) -> None:
        with untransformed():
            tensor_over(out, self._tensor.dtype).copy_(self._readable())

    def _readable(self) -> torch.Tensor:
        return self._tensor.detach()

    def read(self) -> Array:
        return self.copy() if self._view is None else self._view


class _Capsule:
    """Hands NumPy a ready DLPack capsule.

    `Tensor.__dlpack__` costs more than a small copy, and `.numpy()` would leave the source
    unresizable for good.
    """

    __slots__ = ("capsule",)
    capsule: object

    def __dlpack__(
        self, dl_device: object = None, copy: object = None, max_version: object = None
    ) -> object:
        return self.capsule


def lend_from_host(
    tensors: Iterable[torch.Tensor],
    lend_rest: Callable[[list[torch.Tensor]], Iterator[StatusOr[Loan]]] | None = None,
) -> Iterator[StatusOr[Loan]]:
    """Lend small plain tensors as NumPy views, and leave the others to torch.

    `lend_rest` gets the first tensor that may be on a device, and all that follow it. The checks
    are those of `check`, written out for a plain tensor, since calling it costs more than the copy.
    """
    exporter: Any = _Capsule()
    viewable = () if is_intercepted() else PLAIN
    remaining = iter(tensors)
    for tensor in remaining:
        # A native dtype is one that DLPack carries as it is, and that cannot be conjugated.
        is_native = (dtype := tensor.dtype) in _NATIVE_REAL
        # A view of the bytes would ignore a pending negation or conjugation.
        if (
            type(tensor) in viewable
            and not tensor.is_neg()
            and (is_native or (dtype in TO_NUMPY and tensor.is_cpu and not tensor.is_conj()))
        ):
            try:
                carried = tensor if is_native else tensor.view(CARRIERS.get(dtype, dtype))
                exporter.capsule = to_dlpack(carried)
                view = from_dlpack(exporter)
                size, flags = view.nbytes, view.flags
                if flags.owndata:  # torch gave no address, so NumPy made up some memory
                    is_readable = False
                elif flags.forc and not tensor.storage_offset():  # `is_backed`, the quick way
                    is_readable = size <= len(tensor.untyped_storage())
                else:  # a tensor under `functionalize` has no memory, and `data_ptr` says so
                    is_readable = tensor.untyped_storage().data_ptr() != 0 and is_backed(tensor)
            except Exception:  # `check` says why, or torch copies it
                is_readable = False
            if is_readable:
                view = view if is_native else view.view(TO_NUMPY[dtype])
                yield view if size < _SMALL_BYTES else TensorSource(tensor, view)
                continue
        if lend_rest is not None and not (type(tensor) in PLAIN and tensor.is_cpu):
            yield from lend_rest([tensor, *remaining])
        else:
            status = check(tensor)
            yield status if is_error(status) else TensorSource(tensor)
