"""Work on other threads, whose errors are never lost."""

from ._future import Promise, StatusFuture
from ._graph import Node, TaskGraph
from ._launches import Launches
from ._queue import Marker, ReadyQueue
from ._scheduler import Scheduler, SupportsSubmit
from ._task import AsyncTask, Op

__all__ = [
    "AsyncTask",
    "Launches",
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
