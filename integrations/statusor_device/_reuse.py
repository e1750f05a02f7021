"""Writing a snapshot over the arrays of an earlier one."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from statusor import StatusOr, assign_or_return, from_exception, propagates, return_if_error

from ._batch import Batch, Converter
from ._clients import lender_of
from ._sources import Array, Loan, Span

_LIVE = -1  # in place of an index, for memory of the tree that is being read


@propagates
def overwrite(
    olds: Sequence[Any], batch: Batch, deadline: float | None, convert: Converter | None
) -> StatusOr[list[Any]]:
    """Transfer each handle into its entry in `olds`, or into new memory where that is unfit."""
    loans = assign_or_return(batch.gather(deadline, lambda loan: loan))
    outs = _reusable(olds, batch, loans)
    arrays: list[Array] = []
    try:
        for loan, out in zip(loans, outs, strict=True):
            arrays.append(loan.copy() if out is None else out)
    except Exception as exception:
        name = batch.name(len(arrays))
        arrays.clear()  # or the error's traceback would keep them
        return from_exception(exception).with_context(name)
    results = assign_or_return(batch.converted(arrays, convert))

    # Nothing has been written so far, and only a copy can still fail.
    for index, (old, loan, out) in enumerate(zip(olds, loans, outs, strict=True)):
        if out is None:
            continue
        try:
            if isinstance(loan, np.ndarray):
                out[...] = loan
            else:
                loan.copy_to(out)
        except Exception as exception:
            return from_exception(exception).with_context(batch.name(index))
        # Give back the very object, unless it is a DTensor, whose placements may have changed.
        if type(old) is type(results[index]) and not hasattr(old, "placements"):
            results[index] = old
    return_if_error(batch.check_unchanged())
    return results


def _reusable(olds: Sequence[Any], batch: Batch, loans: Sequence[Loan]) -> list[Array | None]:
    """Return the memory of each of `olds`, or None where it cannot take its loan's values."""
    outs: list[Array | None] = [None] * len(olds)
    spans: list[tuple[Span, int]] = []
    taken: set[int] = set()  # one old array can be at two paths, whose tensors now differ
    for index, (old, handle, loan) in enumerate(zip(olds, batch.handles, loans, strict=True)):
        for span in batch.lender.spans(handle, loan):
            spans.append((span, _LIVE))
        if old is None or id(old) in taken or (lender := lender_of(old)) is None:
            continue
        if (out := lender.as_destination(old)) is not None and _fits(out, loan):
            taken.add(id(old))
            outs[index] = out
            for span in lender.spans(old, out):
                spans.append((span, index))
    # After `load_state_dict(snapshot, assign=True)`, for one, the snapshot is live memory.
    for index in _overlapping(spans):
        if index != _LIVE:
            outs[index] = None
    return outs


def _fits(out: Array, loan: Loan) -> bool:
    agrees = out.shape == loan.shape and out.dtype == loan.dtype
    return agrees and out.flags.carray and out.dtype.isnative


def _overlapping(spans: list[tuple[Span, int]]) -> Iterator[int]:
    """Give the number of each span that overlaps another."""
    reach, furthest = 0, _LIVE  # the highest end so far, and the number of its span
    for (start, end), number in sorted(spans, key=itemgetter(0)):
        if start < reach and start < end:
            yield from (number, furthest)
        if end > reach:
            reach, furthest = end, number
