"""Work on other threads, whose errors are never lost."""

from ._future import StatusFuture
from ._graph import Node, TaskGraph
from ._promise import Promise
from ._queue import Marker, ReadyQueue
from ._scheduler import Scheduler, SupportsSubmit
from ._task import AsyncTask, Op

__all__ = [
    "AsyncTask",
    "Marker",
    "Node",
    "Op",
    "Promise",
    "ReadyQueue",
    "Scheduler",
    "StatusFuture",
    "SupportsSubmit",
    "TaskGraph",
]
