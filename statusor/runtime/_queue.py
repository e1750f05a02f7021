"""The order in which ready work runs."""

import enum
import itertools
from collections import deque
from heapq import heappop, heappush
from queue import SimpleQueue
from typing import Generic, TypeVar, final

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
        # Most tasks have no depth and no priority, and a deque spares them a fifth of their time.
        self._plain: deque[T | Marker] = deque()
        # Heaps of what goes before and after them. Entries differ by their number at the latest,
        # so comparing them runs no Python code, and each heap operation is atomic.
        self._before: list[tuple[int, int, float, int, T | Marker]] = []
        self._after: list[tuple[int, int, float, int, T | Marker]] = []
        self._numbers = itertools.count()
        self._tokens: SimpleQueue[None] = SimpleQueue()  # a semaphore, and quicker than threading's

    def put(self, task: T | Marker, depth: int = 0, priority: float = 0) -> None:
        """Add a task or a marker."""
        entry = None
        if depth or priority or type(task) is Marker:
            rank = task.value if type(task) is Marker else _TASK_RANK
            entry = (rank, -depth, -priority, next(self._numbers), task)
        try:
            if entry is None:
                self._plain.append(task)
            else:
                heappush(self._before if entry < (_TASK_RANK, 0, 0) else self._after, entry)
        finally:  # even after Ctrl-C
            self._tokens.put(None)

    def get(self, timeout: float | None = None) -> T | Marker:
        """Wait for the first entry, and remove it. After `timeout` seconds, raise `queue.Empty`."""
        self._tokens.get(True, timeout)
        while True:
            try:
                if self._before:
                    return heappop(self._before)[-1]
                return self._plain.popleft() if self._plain else heappop(self._after)[-1]
            except IndexError:  # another thread took that one, so ours is elsewhere
                continue

    def __len__(self) -> int:
        return len(self._before) + len(self._plain) + len(self._after)
