"""A scheduler's threads."""

import atexit
import threading
from queue import Empty
from typing import Any

from .. import Error, resource_exhausted_error, unknown_error
from ._calls import catch_up, this_thread
from ._job import Job
from ._outcome import Failure
from ._pool import Pool
from ._queue import Marker
from ._waiting import MAIN_NAP_SECONDS, NAP_SECONDS, Waiter


class Worker(threading.Thread):
    def __init__(self, pool: Pool) -> None:
        # A daemon, or exit would wait for it before `_at_exit` could stop it.
        super().__init__(name="statusor-worker", daemon=True)
        self.pool = pool
        self.job: Job | None = None
        self.finished = threading.Event()

    def run(self) -> None:
        this_thread.worker, pool = self, self.pool
        try:
            # A task that forks may return in the child too, where this thread is no worker.
            while this_thread.worker is self:
                try:
                    entry: Any = pool.queue.get(NAP_SECONDS)
                except Empty:
                    entry = None
                if type(entry) is Marker:
                    if entry is Marker.SHUTDOWN:
                        pool.queue.put(entry)  # for the next thread
                    return
                self.job = entry
                try:
                    catch_up() if entry is None else pool.run(entry)
                except BaseException as exception:  # even describing a task's exception can raise
                    name = type(exception.__context__ or exception).__name__
                    if entry is not None:
                        pool.end(entry, Failure(unknown_error(f"{name}: <not printable>")))
                self.job = None
        finally:
            self.finished.set()

    def block(self, future: Any, waiter: Waiter, timeout: float | None) -> Error | None:
        """Wait while a spare thread works. Running other jobs here could bury one they need."""
        if self.job is None:  # a finalizer, between two jobs
            waiter.sleep_until(future.done, timeout)
            return None
        try:
            if not self.pool.aborted:  # which ends the wait at once
                Worker(self.pool).start()
        except (RuntimeError, MemoryError) as refusal:
            return resource_exhausted_error(f"no thread can stand in for a wait: {refusal}")
        try:
            return self.pool.block(self.job, future, waiter, timeout)
        finally:
            self.pool.queue.put(Marker.EMPTY)


def join(pool: Pool) -> None:
    """Wait for the threads of `pool` to end."""
    while workers := [worker for worker in _workers() if worker.pool is pool]:
        for worker in filter(Worker.is_alive, workers):
            # Not `join` alone: after Ctrl-C in it, Python 3.11 takes the thread for ended.
            while not worker.finished.wait(MAIN_NAP_SECONDS):
                pass
            worker.join()


def _workers() -> list[Worker]:
    others = {*threading.enumerate()} - {threading.current_thread()}
    return [thread for thread in others if isinstance(thread, Worker)]


@atexit.register
def _at_exit() -> None:
    # A daemon thread that is still inside native code at exit can abort the process.
    while pools := {worker.pool for worker in _workers()}:
        for pool in pools:
            pool.abort()
        for pool in pools:
            join(pool)
