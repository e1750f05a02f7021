"""Choosing the arrays of an earlier snapshot that the next one may be written over."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ._clients import is_a
from ._sources import Array, Loan, Span


def reusable(olds: Sequence[Any], loans: Sequence[Loan]) -> list[Array | None]:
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
