"""What a back end is (a `Lender`), and what it gives (a `Loan`).

A transfer has two halves. A back end checks a handle, waits for it, and lends its data. Then the
pipeline copies or casts that data. So a snapshot can hear every refusal before it writes anything.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from statusor import StatusOr, is_error

K = TypeVar("K", bound=Hashable)
R = TypeVar("R")
T = TypeVar("T")

Array: TypeAlias = NDArray[Any]
# The address of the first byte of some host memory, and of the one after its last.
Span: TypeAlias = tuple[int, int]


class Source(ABC):
    """Data that NumPy alone cannot copy, or not at full speed."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def copy_to(self, out: Array) -> None:
        """Fill `out`, which is C-contiguous and has this shape and dtype."""

    def copy(self) -> Array:
        """Return an array that is the caller's own."""
        out = np.empty(self.shape, self.dtype)
        self.copy_to(out)
        return out

    def read(self) -> Array:
        """Return an array that may be the handle's own memory."""
        return self.copy()

    def spans(self) -> Iterable[Span]:
        """Give the host memory that `copy_to` reads, if anything else can refer to it."""
        return ()


class Arrived(Source):
    """A new array, which need not be copied again."""

    def __init__(self, array: Array) -> None:
        self.shape, self.dtype, self._array = array.shape, array.dtype, array

    def copy_to(self, out: Array) -> None:
        np.copyto(out, self._array)

    def copy(self) -> Array:
        return self._array


# A handle's data, ready to be copied. A bare array may be the handle's own memory.
Loan: TypeAlias = Array | Source


class Lender(ABC):
    """A back end, as the pipeline uses it."""

    handle_type: type

    @abstractmethod
    def lend(self, handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
        """Start what can be started. Iterating waits, and gives one result for each handle."""

    def versions(self, handles: Sequence[Any]) -> list[int]:
        """Return a number for each handle that moves when it is written, where that is known."""
        return [0] * len(handles)

    def is_shard(self, handle: Any) -> bool:
        """Return whether the handle is one rank's part of an array, which NumPy cannot express."""
        return False

    def spans(self, handle: Any, loan: Loan) -> Iterable[Span]:
        """Give the host memory that `loan` reads."""
        return [byte_bounds(loan)] if isinstance(loan, np.ndarray) else loan.spans()

    def as_destination(self, handle: Any) -> Array | None:
        """Return the memory of a result of an earlier snapshot, if it may be written."""
        return None

    def tie_keys(self, handles: Sequence[Any]) -> Iterator[Hashable]:
        """Give a key for each handle, which is equal for those that are one and the same array."""
        return map(id, handles)

    def start_transfer(
        self, handles: Sequence[Any], deadline: float | None
    ) -> Iterator[StatusOr[Array]]:
        """Do as a `Client` does."""
        return (loan if is_error(loan) else loan.copy() for loan in self.lend(handles, deadline))


def in_groups(
    items: Sequence[T], keys: Sequence[K], start: Callable[[K, list[T]], Iterator[R]]
) -> Iterator[R]:
    """Call `start` now for each key, with the items that have it. Give the results in order."""
    groups = defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    streams = {key: start(key, group) for key, group in groups.items()}
    return (next(streams[key]) for key in keys)
