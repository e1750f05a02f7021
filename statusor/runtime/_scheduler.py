"""`Scheduler`: what users call. It checks their input, and leaves the work to its pool."""

import math
import operator
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Protocol, Self, TypeVar, final, overload

from .. import Error
from ._calls import this_thread
from ._future import StatusFuture
from ._job import Job
from ._pool import Pool
from ._worker import Worker, join

T = TypeVar("T")


class SupportsSubmit(Protocol):
    """What `Scheduler` and `statusor_dask.DaskScheduler` have in common."""

    def submit(
        self,
        function: Callable[..., T | Error],
        /,
        *args: object,
        launch_id: Hashable = None,
        priority: float = 0,
    ) -> StatusFuture[T]:
        """Call `function` once the futures among `args` have values."""

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        """Fail every pending execution that has `launch_id`."""


@final
class Scheduler:
    """Runs functions on `workers` threads, by default four more than CPUs, up to 32.

    While `max_pending` tasks are unfinished, `submit` gives RESOURCE_EXHAUSTED. It is a context
    manager, and an exception that leaves the `with` cancels unstarted work.
    """

    def __init__(self, workers: int | None = None, *, max_pending: int | None = None) -> None:
        if workers is None:
            workers = min(32, (os.cpu_count() or 1) + 4)
        for name, count in ("workers", workers), ("max_pending", max_pending):
            if count is not None and operator.index(count) < 1:
                raise ValueError(f"{name} must be at least 1, not {count}")
        self._pool = Pool(max_pending)
        _schedulers.add(self)
        # The threads hold only the pool, so they end after a scheduler that is dropped unclosed.
        weakref.finalize(self, self._pool.abandon).atexit = False
        try:
            for _ in range(workers):
                Worker(self._pool).start()
        except BaseException:
            self._abort()
            raise

    @overload
    def submit(
        self,
        function: Callable[..., StatusFuture[T] | Error],
        /,
        *args: object,
        launch_id: Hashable = None,
        priority: float = 0,
    ) -> StatusFuture[T]: ...
    @overload
    def submit(
        self,
        function: Callable[..., T | Error],
        /,
        *args: object,
        launch_id: Hashable = None,
        priority: float = 0,
    ) -> StatusFuture[T]: ...
    def submit(
        self,
        function: Callable[..., object],
        /,
        *args: object,
        launch_id: Hashable = None,
        priority: float = 0,
    ) -> StatusFuture[Any]:
        """Call `function` in a copy of this context, once the futures among `args` have values.

        If one of them fails, `function` is skipped and its future gets that error. It may return
        a value, an error or a future, or raise. A higher `priority` runs first. A closed scheduler
        gives a future that holds FAILED_PRECONDITION, and a full one RESOURCE_EXHAUSTED.
        """
        if not callable(function):
            raise TypeError(f"submit takes a function, not {type(function).__name__}")
        if type(priority) is not int:
            if math.isnan(priority):
                raise ValueError("priority must be a number, not NaN")
            priority = float(priority)
        if launch_id is not None:
            hash(launch_id)
        parent = None if this_thread.worker is None else self._own_job()
        future: StatusFuture[Any] = StatusFuture()
        job = Job(future, parent.depth + 1 if parent else 0, priority)
        self._pool.submit(job, function, args, parent, launch_id)
        return future

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        """Fail every pending execution that has `launch_id`, and so all that depends on them.

        Work under way is not interrupted, and its result is dropped. Returns whether anything
        was pending. Later submissions under the same id run.
        """
        return self._pool.launches.poison(launch_id, error)

    def close(self) -> None:
        """Run all that can run, and cancel what still awaits an outside future.

        Called from one of the scheduler's own tasks, it does not wait.
        """
        pool = self._pool
        pool.begin_closing()
        if (job := self._own_job()) is not None:
            job.may_submit = False
            threading.Thread(target=pool.drain, name="statusor-closer", daemon=True).start()
            return
        try:
            pool.drain()
        except BaseException:
            self._abort()
            raise
        join(pool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._abort()

    def _abort(self) -> None:
        self._pool.abort()
        if self._own_job() is None:
            join(self._pool)

    def _own_job(self) -> Job | None:
        worker = this_thread.worker
        return worker.job if type(worker) is Worker and worker.pool is self._pool else None


def _close_in_child() -> None:
    """A forked child has no workers, so its schedulers refuse work that would never run."""
    for scheduler in _schedulers:
        scheduler._pool = Pool(None)
        scheduler._pool.abort()


_schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)
