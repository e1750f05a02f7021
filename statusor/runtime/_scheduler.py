"""`Scheduler`: what users call. It checks their input, and leaves the work to its pool."""

import math
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Protocol, Self, TypeVar, final, overload

from .. import Error, cancelled_error, failed_precondition_error
from ._future import StatusFuture
from ._job import Job
from ._pool import Pool, Worker
from ._threads import this_thread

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

    It is a context manager. An exception that leaves the `with` cancels unstarted work.
    """

    def __init__(self, workers: int | None = None) -> None:
        if workers is None:
            workers = min(32, (os.cpu_count() or 1) + 4)
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        self._pool = Pool()
        # The threads hold only the pool, so they end after a scheduler that is dropped unclosed.
        weakref.finalize(self, self._pool.begin_closing)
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
        a value, an error or a future, or raise. A higher `priority` runs first.
        """
        if not callable(function):
            raise TypeError(f"submit takes a function, not {type(function).__name__}")
        if type(priority) is not int:
            if math.isnan(priority):
                raise ValueError("priority must be a number, not NaN")
            priority = float(priority)
        pool = self._pool
        parent = None if this_thread.worker is None else self._own_job()
        job = Job(pool, function, args, launch_id, priority, parent.depth + 1 if parent else 0)
        future: StatusFuture[Any] = StatusFuture()
        if launch_id is not None:
            hash(launch_id)
        try:
            pool.jobs[job] = future
            if launch_id is not None:
                pool.add_launch(job)
            # A job that is allowed to finish may need to submit more.
            if pool.closing and (pool.aborted or parent not in pool.jobs or parent in pool.closers):
                pool.fail([job], failed_precondition_error("the scheduler is closed"))
            else:
                job.start()
        except BaseException:  # Ctrl-C must not leave a job that `close` would wait for
            pool.fail([job], cancelled_error("submit was interrupted"))
            raise
        return future

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        """Fail every pending execution that has `launch_id`, and so all that depends on them.

        Work under way is not interrupted, and its result is dropped. Returns whether anything
        was pending. Later submissions under the same id run.
        """
        if type(error) is not Error:
            raise TypeError(f"poison takes an Error, not {type(error).__name__}")
        return self._pool.poison(launch_id, error)

    def close(self) -> None:
        """Run all that can run, and cancel what still awaits an outside future.

        Called from one of the scheduler's own tasks, it does not wait.
        """
        pool = self._pool
        pool.begin_closing()
        if (job := self._own_job()) is not None:
            pool.closers.add(job)
            threading.Thread(target=pool.drain, name="statusor-closer", daemon=True).start()
            return
        try:
            pool.drain()
        except BaseException:
            self._abort()
            raise
        pool.join()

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
            self._pool.join()

    def _own_job(self) -> Job | None:
        worker = this_thread.worker
        return worker.job if type(worker) is Worker and worker.pool is self._pool else None
