"""`DaskScheduler`: Dask runs the tasks, and a promise for each holds what the caller is told."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, final

import distributed

from statusor import Error
from statusor.runtime import Launches, Promise, StatusFuture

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
        self._launches = Launches()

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
        is lost, and it cannot return a future. If an argument fails, `function` is skipped and its
        future gets that error. The `dask.annotate` that is in force here applies to it.
        """
        if not callable(function):
            raise TypeError(f"submit takes a function, not {type(function).__name__}")
        if math.isnan(priority):
            raise ValueError("priority must be a number, not NaN")
        hash(launch_id)  # before there is a promise to drop
        promise: Promise[T] = Promise()
        self._launches.track(launch_id, promise.future)
        Task(self._client, self._link, promise, function, args, priority).start()
        return promise.future

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        """Fail every pending execution that has `launch_id`, and so all that depends on them.

        Dask is told to drop them, which stops those that it has not started. Returns whether
        anything was pending.
        """
        return self._launches.poison(launch_id, error)
