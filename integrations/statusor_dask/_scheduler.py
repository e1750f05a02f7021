"""`DaskScheduler`: Dask runs the tasks, and a promise for each holds what the caller is told."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, final

import distributed

from statusor import Error
from statusor.runtime import Promise, StatusFuture

from ._link import Link
from ._task import Task

T = TypeVar("T")


@final
class DaskScheduler:
    """Runs functions on the cluster of `client`, which stays the caller's to close."""

    def __init__(self, client: distributed.Client) -> None:
        if not isinstance(client, distributed.Client):
            raise TypeError(f"expected a distributed.Client, not {type(client).__name__}")
        self._client: Any = client
        self._link = Link(client)
        self._lock = threading.RLock()
        self._launches: dict[Hashable, set[Promise[Any]]] = {}

    def submit(
        self,
        function: Callable[..., T | Error],
        /,
        *args: object,
        launch_id: Hashable = None,
        priority: float = 0,
    ) -> StatusFuture[T]:
        """Call `function` on a worker, once the futures among `args` have values.

        Its value stays there until `result` or `await` fetches it. It may run twice, if a worker
        is lost, and it cannot return a future.
        """
        if not callable(function):
            raise TypeError(f"submit takes a function, not {type(function).__name__}")
        if math.isnan(priority):
            raise ValueError("priority must be a number, not NaN")
        hash(launch_id)
        promise: Promise[T] = Promise()
        if launch_id is not None:
            with self._lock:
                self._launches.setdefault(launch_id, set()).add(promise)
            promise.future.add_done_callback(lambda _: self._forget(launch_id, promise))
        Task(self._client, self._link, promise, function, args, priority).start()
        return promise.future

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        """Fail every pending execution that has `launch_id`, and so all that depends on them.

        Dask is told to drop them, which stops those that it has not started.
        """
        if type(error) is not Error:
            raise TypeError(f"poison takes an Error, not {type(error).__name__}")
        with self._lock:
            promises = self._launches.pop(launch_id, set())
        wins = [promise.set(error) for promise in promises]
        return any(wins)

    def _forget(self, launch_id: Hashable, promise: Promise[Any]) -> None:
        with self._lock:
            launch = self._launches.get(launch_id, set())
            launch.discard(promise)
            if not launch:
                self._launches.pop(launch_id, None)
