"""A scheduler's threads and its unfinished jobs.

Submitting and finishing take no lock. Each side writes its own state first and then reads the
other's, so of a job and a `close` that race, at least one sees the other.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Hashable, Iterable
from typing import Any

from .. import Error, cancelled_error, resource_exhausted_error
from ._future import StatusFuture
from ._job import Job
from ._outcome import Failure
from ._queue import Marker, ReadyQueue
from ._threads import Waiter, run_callbacks, run_queued_callbacks, this_thread, wait_interruptibly

_ABORTED = "the scheduler was shut down"


class Pool:
    def __init__(self) -> None:
        self.queue: ReadyQueue[Job] = ReadyQueue()
        self.jobs: dict[Job, StatusFuture[Any]] = {}
        self.waiters: set[Waiter] = set()
        # The jobs that called `close`, and so may submit no more.
        self.closers: set[Job] = set()
        self.closing = False
        self.aborted = False
        self._launches: dict[Hashable, dict[Job, None]] = {}
        self._launches_lock = threading.RLock()
        self._changed = Waiter()
        self._drain_lock = threading.Lock()

    def add_launch(self, job: Job) -> None:
        with self._launches_lock:
            self._launches.setdefault(job.launch_id, {})[job] = None

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        with self._launches_lock:
            jobs = list(self._launches.get(launch_id, ()))
        return self.fail(jobs, error)

    def fail(self, jobs: Iterable[Job], error: Error) -> bool:
        """Settle all of `jobs` before any callback runs, so that none of them starts meanwhile."""
        failure = Failure(error)
        futures = [(job, self.jobs.get(job)) for job in jobs]
        calls = [
            (job.finish, future) for job, future in futures if future and future._claim(failure)
        ]
        if not calls:
            failure.read = True
        run_callbacks(calls)
        return bool(calls)

    def forget(self, job: Job) -> None:
        if job.launch_id is not None:
            with self._launches_lock:
                launch = self._launches.get(job.launch_id, {})
                launch.pop(job, None)
                if not launch:
                    self._launches.pop(job.launch_id, None)
        self.jobs.pop(job, None)
        if self.closing:
            self.begin_closing()

    def begin_closing(self) -> None:
        """Let the threads end with the last job. Safe in a finalizer."""
        self.closing = True
        if not self.jobs:
            self.queue.put(Marker.SHUTDOWN)
        self.reconsider()

    def reconsider(self, parked: Job | None = None) -> None:
        """Tell `drain` that a job has ended or begun to wait."""
        if self.aborted and parked is not None and not parked.running:
            self.fail([parked], cancelled_error(_ABORTED))
        self._changed()

    def drain(self) -> None:
        """Wait until no job is left, cancelling those that nothing here can bring to an end."""
        run_queued_callbacks()
        with self._drain_lock:
            while self.jobs and not self.aborted:
                # Follow the jobs that can go on, so as not to look at all of them at each change.
                for job in self.jobs.copy():
                    while job in self.jobs and not (job.awaited or job.blocked_on or self.aborted):
                        self._changed.wait(None)
                error = cancelled_error("the scheduler closed while this waited for other work")
                if self.fail(self._stranded(), error):
                    run_queued_callbacks()
                elif self.jobs and not self.aborted:
                    self._changed.wait(None)

    def _stranded(self) -> list[Job]:
        """Return the jobs that await an outside future, if no job at all can go on."""
        jobs = self.jobs.copy()
        blocked = {job: future for job in jobs if (future := job.blocked_on)}
        awaited: dict[Job, list[StatusFuture[Any]]] = {}
        for job in jobs:
            futures = [blocked[job]] if job in blocked else job.awaited
            awaited[job] = [future for future in futures if not future.done()]
            if not awaited[job] or any(future._failure() for future in futures):
                return []
        # Futures never go back to pending. If these still are, then all were at one moment.
        if any(future.done() for futures in awaited.values() for future in futures):
            return []
        if self.jobs.copy() != jobs or any(job.blocked_on is not blocked[job] for job in blocked):
            return []
        own = set(jobs.values())
        outside = [job for job in jobs if not own.issuperset(awaited[job])]
        # With nothing outside, the jobs await each other in a ring.
        return [job for job in outside or jobs if job not in blocked]

    def abort(self) -> None:
        """Cancel all that is not running, and end the waits of all that is."""
        self.aborted = self.closing = True
        self.queue.put(Marker.SHUTDOWN)
        self.fail([job for job in self.jobs.copy() if not job.running], cancelled_error(_ABORTED))
        for waiter in self.waiters.copy():
            waiter()
        self.reconsider()

    def join(self) -> None:
        while workers := [worker for worker in _workers() if worker.pool is self]:
            for worker in workers:
                if worker.is_alive():
                    # After Ctrl-C in `join` itself, 3.11 takes the thread for ended.
                    wait_interruptibly(worker.finished.wait)
                    worker.join()


class Worker(threading.Thread):
    def __init__(self, pool: Pool) -> None:
        # A daemon, or exit would wait for it before `_at_exit` could stop it.
        super().__init__(name="statusor-worker", daemon=True)
        self.pool = pool
        self.job: Job | None = None
        self.finished = threading.Event()

    def run(self) -> None:
        this_thread.worker = self
        pool = self.pool
        try:
            while type(entry := pool.queue.get()) is Job:
                if pool.aborted:
                    pool.reconsider(entry)
                else:
                    self.job = entry
                    entry.run()
                    self.job = None
            if entry is Marker.SHUTDOWN:
                pool.queue.put(entry)  # for the next thread
        finally:
            self.finished.set()

    def block(self, future: Any, waiter: Waiter, timeout: float | None) -> Error | None:
        """Wait while a spare thread works. Running other jobs here could bury one they need."""
        pool, job = self.pool, self.job
        if job is None:  # a finalizer, between two jobs
            waiter.wait(timeout)
            return None
        job.blocked_on = future
        pool.waiters.add(waiter)
        try:
            if not pool.aborted:
                try:
                    Worker(pool).start()
                except (RuntimeError, MemoryError) as refusal:
                    return resource_exhausted_error(f"no thread can stand in for a wait: {refusal}")
                pool.reconsider()
                waiter.wait(timeout)
                pool.queue.put(Marker.EMPTY)
        finally:
            pool.waiters.discard(waiter)
            job.blocked_on = None
        return cancelled_error(_ABORTED) if pool.aborted else None


def _workers() -> list[Worker]:
    return [thread for thread in threading.enumerate() if isinstance(thread, Worker)]


@atexit.register
def _at_exit() -> None:
    # A daemon thread that is still inside native code at exit can abort the process.
    while pools := {worker.pool for worker in _workers()}:
        for pool in pools:
            pool.abort()
        for pool in pools:
            pool.join()


def _guard_forks() -> None:
    """A forked child has no workers, so its schedulers refuse work that would never run."""
    pools: set[Pool] = set()

    def close_in_child() -> None:
        for pool in pools:
            pool.aborted = pool.closing = True
        pools.clear()

    os.register_at_fork(
        before=lambda: pools.update(worker.pool for worker in _workers()),
        after_in_parent=pools.clear,
        after_in_child=close_in_child,
    )


if hasattr(os, "register_at_fork"):
    _guard_forks()
