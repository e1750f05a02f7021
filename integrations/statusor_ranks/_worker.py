"""A thread for calls that may never return.

A store's calls cannot be interrupted, and have no limit when its machine stops answering. With the
call on another thread, the caller can give up, and Ctrl-C works.
"""

import threading
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar

from statusor import Code, Error, StatusOr, from_exception, unavailable_error

T = TypeVar("T")
Jobs: TypeAlias = "SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Any]] | None]"


class Worker:
    """Runs calls in order. Its thread ends when it is dropped."""

    def __init__(self) -> None:
        self._jobs: Jobs = SimpleQueue()
        # A daemon, unlike the threads of an executor, so that a stuck call cannot block the exit.
        self._thread = threading.Thread(
            target=_serve, args=[self._jobs], name="statusor-agree", daemon=True
        )
        self._thread.start()
        weakref.finalize(self, _stop, self._thread, self._jobs)

    def run(self, function: Callable[[], T], seconds: float) -> StatusOr[T]:
        """Return what `function` does, or UNAVAILABLE if it raises or takes over `seconds`."""
        if not self._thread.is_alive():
            return unavailable_error("this process has forked, or is exiting")
        results: SimpleQueue[T | Error] = SimpleQueue()
        self._jobs.put((function, results))
        try:
            return results.get(timeout=seconds)
        except Empty:
            return unavailable_error("it does not answer")


def _serve(jobs: Jobs) -> None:
    for function, results in iter(jobs.get, None):
        try:
            results.put(function())
        except Exception as exception:
            results.put(from_exception(exception, Code.UNAVAILABLE))
        del function, results  # an idle thread must not keep the store open


def _stop(thread: threading.Thread, jobs: Jobs) -> None:
    jobs.put(None)
    # If a thread is left when Python exits, torch does not remove a file store's file.
    if thread is not threading.current_thread():
        thread.join(1)
