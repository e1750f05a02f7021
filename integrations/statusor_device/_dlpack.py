"""The back end for NumPy arrays, and for whatever else exports host memory through DLPack."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from statusor import Code, StatusOr, from_exception, invalid_argument_error, unimplemented_error

from ._sources import Array, Lender, Loan

# DLPack's numbers for ordinary memory, and for memory that CUDA or ROCm has pinned.
_ON_THE_HOST = (1, 3, 11)


class DLPackClient(Lender):
    handle_type = np.ndarray

    def lend(self, handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
        return map(_view, handles)

    def as_destination(self, handle: Any) -> Array | None:
        return handle if isinstance(handle, np.ndarray) else None


def _view(handle: Any) -> StatusOr[Loan]:
    if isinstance(handle, np.ndarray):  # DLPack itself lacks some of NumPy's dtypes
        if holds_objects(handle):
            return invalid_argument_error("an array of Python objects is not a handle")
        return np.asarray(handle)
    if handle.__dlpack_device__()[0] not in _ON_THE_HOST:
        return unimplemented_error(
            f"this {type(handle).__name__} is not on the host; register a client for its device"
        )
    try:
        return np.from_dlpack(handle)
    except (BufferError, RuntimeError, TypeError) as exception:  # such as a dtype that NumPy lacks
        error = from_exception(exception)
        return error.with_code(Code.UNIMPLEMENTED) if error.code is Code.UNKNOWN else error


def holds_objects(array: np.ndarray) -> bool:
    """Return whether a copy of `array` would still refer to the same Python objects."""
    return array.dtype.hasobject and array.dtype.kind != "T"  # "T" holds only strings


CLIENT = DLPackClient()
