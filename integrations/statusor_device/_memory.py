"""The embedded device's memory: its limit, and the blocks that count against it."""

from __future__ import annotations

import threading
from collections import deque

import numpy as np

from statusor import (
    OK,
    Code,
    OkStatus,
    Status,
    StatusOr,
    assign_or_return,
    catches,
    from_exception,
    invalid_argument_error,
    propagates,
    resource_exhausted_error,
    return_if_error,
)
from statusor.runtime import StatusFuture

from ._sources import Array


class Memory:
    """Counts the bytes in use against a limit."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._used = 0
        self._lock = threading.RLock()
        # The sizes of collected blocks. `__del__` can run at any moment, so it takes no lock.
        self.freed: deque[int] = deque()

    def in_use(self) -> int:
        with self._lock:
            while self.freed:
                self._used -= self.freed.popleft()
            return self._used

    def check(self, size: int) -> Status:
        used = self.in_use()
        if self._limit is not None and used + size > self._limit:
            return resource_exhausted_error(
                f"out of device memory: {size} bytes wanted, {used} of {self._limit} in use"
            )
        return OK

    def reserve(self, size: int) -> Status:
        with self._lock:
            if (status := self.check(size)) is OK:
                self._used += size
            return status


class Block:
    """Device memory, which is in use for as long as a buffer or an execution holds this."""

    def __init__(self, memory: Memory, written: StatusFuture[OkStatus]) -> None:
        self.memory = memory
        self.written = written
        self.array: Array | None = None

    def fill(self, array: Array) -> Status:
        if (status := self.memory.reserve(array.nbytes)) is OK:
            self.array = array
        return status

    def read(self) -> Array:
        assert self.array is not None
        return self.array.view()  # a view cannot be made writable again

    def __del__(self) -> None:
        if self.array is not None:
            self.memory.freed.append(self.array.nbytes)


@propagates
def own_copy(value: object, memory: Memory) -> StatusOr[Array]:
    """Return `value` as a new read-only array, if `memory` has room for it."""
    # Reading some other library's array could wait, abort, or drop a mask.
    kinds = (np.ndarray, np.generic, int, float, complex, list, tuple)
    if not isinstance(value, kinds) or isinstance(value, np.ma.MaskedArray):
        return invalid_argument_error(f"a buffer holds a NumPy array, not {type(value).__name__}")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as exception:
        return from_exception(exception, Code.INVALID_ARGUMENT)
    if array.dtype.hasobject:
        return invalid_argument_error("a buffer cannot hold Python objects")
    return_if_error(memory.check(array.nbytes))
    copy = assign_or_return(_copy(array))
    copy.flags.writeable = False
    return copy


@catches(MemoryError)
def _copy(array: Array) -> Array:
    return array.copy()
