"""The order in which ready work runs."""

import enum
import itertools
from heapq import heappop, heappush
from queue import SimpleQueue
from typing import Any, Generic, TypeVar, final

T = TypeVar("T")

_TASK_RANK = 2


class Marker(enum.Enum):
    """The entries of a `ReadyQueue` that are not work."""

    SHUTDOWN = 0
    """The scheduler has finished."""
    EMPTY = 1
    """A waiting task has resumed, so there is one thread too many."""


@final
class ReadyQueue(Generic[T]):
    """A blocking queue: shutdown, then empty tasks, deeper nesting, higher priority, first in."""

    def __init__(self) -> None:
        # Entries differ by their number at the latest. So comparing them never reaches a task or
        # runs Python code, and each heap operation is atomic.
        self._heap: list[tuple[int, int, float, int, Any]] = []
        self._numbers = itertools.count()
        self._tokens: SimpleQueue[None] = SimpleQueue()  # a semaphore that a finalizer may use

    def put(self, task: T | Marker, depth: int = 0, priority: float = 0) -> None:
        """Add a task or a marker."""
        rank = task.value if type(task) is Marker else _TASK_RANK
        entry = (rank, -depth, -priority, next(self._numbers), task)
        try:
            heappush(self._heap, entry)
        finally:  # even after Ctrl-C
            self._tokens.put(None)

    def get(self) -> T | Marker:
        """Wait for the first entry, and remove it."""
        self._tokens.get()
        task: T | Marker = heappop(self._heap)[-1]
        return task

    def __len__(self) -> int:
        return len(self._heap)
