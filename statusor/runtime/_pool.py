"""A scheduler's unfinished jobs, from admission to closing.

Only admission takes the lock. After it, each step of a job is one operation on a dict or a set,
and does no harm if it is taken twice, by two threads or after an interrupt.
"""

from collections.abc import Callable, Hashable
from contextvars import copy_context
from functools import partial
from typing import Any

from .. import Error, cancelled_error, failed_precondition_error, resource_exhausted_error
from ._calls import Call, catch_up, process, run_elsewhere
from ._closer import Closer
from ._future import Listener, StatusFuture, fail_all, listen, peek, settle, unlisten
from ._job import Job, outcome_of
from ._launches import Launches
from ._lock import Lock
from ._outcome import Failure, Outcome
from ._queue import Marker, ReadyQueue
from ._waiting import Waiter

_ABORTED = "the scheduler was shut down"


class Pool:
    def __init__(self, max_pending: int | None) -> None:
        self.queue: ReadyQueue[Job] = ReadyQueue()
        self.launches = Launches()
        # A job is admitted wholly before closing begins, or wholly after.
        self._lock = Lock()
        self._closing = self.aborted = False
        self._jobs: dict[StatusFuture[Any], Job] = {}
        # A job may be queued twice. Whoever removes its call from here is the one to run it.
        self._calls: dict[Job, tuple[Any, ...]] = {}
        self._max_pending = max_pending
        # A job leaves this before its future settles, so that whoever waited for it finds room.
        self._counted: dict[Job, None] = {}
        self._blocked: set[Waiter] = set()
        self._closers: set[Closer] = set()
        self._argument_listener = self._on_argument  # bound once, and not for each job of a chain

    def submit(
        self, job: Job, function: Callable[..., object], args: Any, parent: Any, launch: Hashable
    ) -> None:
        future: Any = job.future
        try:
            self._calls[job] = copy_context(), function, args
            if (refusal := self._admit(job, future, parent)) is not None:
                del self._calls[job]
                settle(future, Failure(refusal))
                return
            if launch is not None:
                listen(future, (job,), self._on_own_future)  # the key `job` is for what it awaits
                self.launches.track(launch, future)
            inputs = []
            for argument in args:
                if type(argument) is StatusFuture:
                    inputs.append(argument)
            if inputs:
                self._await(job, inputs, self._argument_listener)
            else:
                self._enqueue(job)
        except BaseException:  # an interrupt must not leave a job that `close` would wait for
            process.unfinished.append((self._cancel, [job]))
            catch_up()
            raise

    def _admit(self, job: Job, future: StatusFuture[Any], parent: Job | None) -> Error | None:
        with self._lock:
            if self._closing and (self.aborted or parent is None or not parent.may_submit):
                return failed_precondition_error("the scheduler is closed")
            if (limit := self._max_pending) is not None:
                if len(self._counted) >= limit:
                    return resource_exhausted_error(f"the scheduler is full (max_pending={limit})")
                self._counted[job] = None
            self._jobs[future] = job
        return None

    def _enqueue(self, job: Job) -> None:
        if self._closing:
            self._stir(job)
        self.queue.put(job, job.depth, job.priority)

    def _await(self, job: Job, futures: list[StatusFuture[Any]], listener: Listener) -> None:
        job.awaited = {*futures}
        for future in futures:
            listen(future, job, listener)
        if job.future is None:  # it ended meanwhile, too early to unhook these
            self._unhook(job, futures)
        if self._closing:
            self._stir(job)

    def _unhook(self, job: Job, futures: list[StatusFuture[Any]]) -> None:
        for future in futures:
            unlisten(future, job)
        job.awaited.clear()

    def _on_argument(self, job: Job, future: StatusFuture[Any]) -> Call | None:
        if type(peek(future)) is Failure:
            return self._on_result(job, future)
        job.awaited.discard(future)
        if not job.awaited:
            self._enqueue(job)
        return None

    def _on_result(self, job: Job, future: StatusFuture[Any]) -> Call:
        return partial(self.end, job), peek(future)

    def _on_wait_over(self, job: Job, future: StatusFuture[Any]) -> None:
        job.awaited.discard(future)
        self._stir(job)

    def _on_own_future(self, key: tuple[Job], _: StatusFuture[Any]) -> Call | None:
        self._counted.pop(job := key[0], None)
        return None if job.ending else (self._forget, job)  # it was poisoned

    def run(self, job: Job) -> None:
        if (call := self._calls.pop(job, None)) is None:
            return
        job.running, future = True, job.future
        try:
            if future is None or future.done():  # poisoned, and this pool may not know yet
                return self._cancel([job])
            outcome = outcome_of(*call)
            del call
            if type(outcome) is not StatusFuture:
                self.end(job, outcome)
            elif outcome.done():
                self.end(job, peek(outcome))
            else:
                job.running = False
                self._await(job, [outcome], self._on_result)
                if self.aborted:  # which spared this job, as it was running
                    self._cancel([job])
        finally:
            future = outcome = None  # see `outcome_of`

    def block(self, job: Job, future: Any, waiter: Waiter, timeout: float | None) -> Error | None:
        """Sleep in a job's function, until `future` settles or the pool is aborted."""
        try:
            self._blocked.add(waiter)
            self._await(job, [future], self._on_wait_over)
            waiter.sleep_until(lambda: self.aborted or future.done(), timeout)
        finally:
            self._blocked.discard(waiter)
            self._unhook(job, [future])
            self._stir(job)
        return cancelled_error(_ABORTED) if self.aborted else None

    def end(self, job: Job, outcome: Outcome) -> None:
        job.ending = True
        if self._counted:
            self._counted.pop(job, None)
        if (future := job.future) is not None:
            settle(future, outcome)
        self._forget(job)  # last, so that a closing scheduler takes the work that callbacks submit

    def _cancel(self, jobs: list[Job], reason: str = "submit was interrupted") -> None:
        futures = [future for job in jobs if (future := job.future) is not None]
        fail_all(futures, Failure(cancelled_error(_ABORTED if self.aborted else reason)))
        for job in jobs:
            self.end(job, None)

    def _forget(self, job: Job) -> None:
        self._calls.pop(job, None)
        self._jobs.pop(job.future, None)  # type: ignore[arg-type]
        job.future, job.may_submit = None, False
        if job.awaited:
            self._unhook(job, [*job.awaited])
        if self._closing:
            self.begin_closing()
            self._stir(job)

    def _stir(self, job: Job) -> None:
        """Tell whoever is closing that `job` can go on, has begun to wait, or is over."""
        for closer in [*self._closers]:
            closer.stirred.append(job)
            closer.wake()

    def abandon(self) -> None:
        """What the finalizer of a dropped scheduler does."""
        if not self._closing:
            run_elsewhere((Pool.begin_closing, self))

    def begin_closing(self) -> None:
        """Refuse outside work, and let the threads end with the last job."""
        with self._lock:
            self._closing = True
        if not self._jobs:
            self.queue.put(Marker.SHUTDOWN)

    def drain(self) -> None:
        """Wait until no job is left, cancelling those that nothing here can bring to an end."""

        def drained() -> bool:
            if stranded := closer.stranded():
                self._cancel(stranded, "the scheduler closed while this waited for other work")
            return self.aborted or not self._jobs

        closer = Closer(self._jobs)
        try:
            self._closers.add(closer)
            closer.stirred += [*self._jobs.values()]
            closer.sleep_until(drained, None)
        finally:
            self._closers.discard(closer)
        if self.aborted:  # perhaps only in part, by a thread that was interrupted
            self.abort()

    def abort(self) -> None:
        """Cancel all that is not running, and end the waits of all that is."""
        with self._lock:
            self.aborted = self._closing = True
        self.queue.put(Marker.SHUTDOWN)
        self._cancel([job for job in [*self._jobs.values()] if not job.running])
        for waiter in [*self._blocked]:
            waiter.wake()
