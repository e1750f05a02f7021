"""Writing a snapshot over the arrays of an earlier one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from statusor import OK, Status, StatusOr, assign_or_return, catches, propagates, return_if_error

from ._batch import Batch, Converter
from ._clients import is_a
from ._sources import Array, Loan, Span


@propagates
def overwrite(
    olds: Sequence[Any], batch: Batch, deadline: float | None, convert: Converter | None
) -> StatusOr[list[Any]]:
    """Transfer each handle into its entry in `olds`, or into new memory where that is unfit."""
    loans = assign_or_return(batch.gather(deadline, lambda loan: loan))
    outs = _reusable(olds, loans)
    arrays: list[Array] = []
    for loan, out in zip(loans, outs, strict=True):
        if out is None:
            out = assign_or_return(_new_copy(loan), lambda: batch.name(len(arrays)))
        arrays.append(out)
    results = assign_or_return(batch.converted(arrays, convert))

    # Nothing has been written so far, and only a copy can still fail.
    for index, (old, loan, out) in enumerate(zip(olds, loans, outs, strict=True)):
        if out is not None:
            return_if_error(_write(loan, out), lambda: batch.name(index))  # noqa: B023
            # The same object, but for a DTensor, whose placements may have changed.
            if type(old) is type(results[index]) and not hasattr(old, "placements"):
                results[index] = old
    return_if_error(batch.check_unchanged())
    return results


@catches(Exception)
def _new_copy(loan: Loan) -> Array:
    return loan.copy()


@catches(Exception)
def _write(loan: Loan, out: Array) -> Status:
    if isinstance(loan, np.ndarray):
        out[...] = loan
    else:
        loan.copy_to(out)
    return OK


def _reusable(olds: Sequence[Any], loans: Sequence[Loan]) -> list[Array | None]:
    """Return the memory of each of `olds`, or None where it cannot take its loan's values."""
    arrays: list[Array | None] = []
    taken: set[int] = set()  # what was tied may be tied no more
    for old, loan in zip(olds, loans, strict=True):
        array = None if id(old) in taken else _memory_of(old)
        if array is not None and array.shape == loan.shape and array.dtype == loan.dtype:
            taken.add(id(old))
            arrays.append(array)
        else:
            arrays.append(None)
    for index in _overlapping(arrays, loans):
        arrays[index] = None
    return arrays


def _memory_of(old: Any) -> Array | None:
    if type(old) in (np.ndarray, np.memmap):
        array = old
    elif is_a(old, "torch.Tensor"):
        from ._torch import writable_array

        array = writable_array(old)
    else:
        return None
    return array if array is not None and array.flags.carray and array.dtype.isnative else None


def _overlapping(arrays: Sequence[Array | None], loans: Sequence[Loan]) -> Iterable[int]:
    """Give the index of each array that shares memory with another, or with the live tree.

    That is so after `load_state_dict(snapshot, assign=True)`, for one.
    """
    spans = [(*span, -1) for loan in loans for span in _spans(loan)]
    spans += [
        (*byte_bounds(array), index) for index, array in enumerate(arrays) if array is not None
    ]
    spans = sorted(span for span in spans if span[0] < span[1])
    reach, reacher = 0, -1  # the furthest end so far, and whose it is
    for start, end, index in spans:
        if start < reach:
            yield from {index, reacher} - {-1}
        if end > reach:
            reach, reacher = end, index


def _spans(loan: Loan) -> Iterable[Span]:
    return [byte_bounds(loan)] if isinstance(loan, np.ndarray) else loan.spans()
