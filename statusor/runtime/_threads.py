"""What a thread does with callbacks, and how it blocks."""

import _thread
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeAlias

from .. import Error
from ._outcome import logger

Call: TypeAlias = tuple[Callable[[Any], object], Any]

_SIGNAL_CHECK_SECONDS = 0.1


class Waiter:
    """Blocks one thread. Waking it never blocks, so even a finalizer may."""

    __slots__ = ("_lock",)

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def __call__(self, future: object = None) -> None:
        with suppress(RuntimeError):  # woken twice
            self._lock.release()

    def wait(self, timeout: float | None) -> None:
        wait_interruptibly(partial(self._lock.acquire, True), timeout)


def wait_interruptibly(wait: Callable[[float], bool], timeout: float | None = None) -> None:
    """Call `wait(seconds)` until it succeeds or the time is up.

    The main thread waits in slices: Python misses a Ctrl-C that lands just as a wait begins.
    """
    is_main = threading.get_ident() == threading.main_thread().ident
    longest = _SIGNAL_CHECK_SECONDS if is_main else threading.TIMEOUT_MAX
    left = math.inf if timeout is None else timeout
    deadline = time.monotonic() + left
    while left > 0 and not wait(min(left, longest)):
        left = deadline - time.monotonic()


class Dependent:
    """A callback that, for a success, runs no other code and so needs no queue."""

    __slots__ = ()


class Blocker(Protocol):
    def block(self, future: Any, waiter: Waiter, timeout: float | None) -> Error | None:
        """Wait on `waiter`, or return why this thread cannot."""


class _ThreadState(threading.local):
    # Set while this thread runs callbacks. Nested ones join the queue, and not the stack.
    calls: deque[Call] | None = None
    # Set on a scheduler's threads, which must be replaced while they wait.
    worker: Blocker | None = None


this_thread = _ThreadState()


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and math.isnan(timeout):
        raise ValueError("timeout must be a number of seconds or None, not NaN")


def run_callbacks(calls: Iterable[Call]) -> None:
    if this_thread.calls is not None:
        this_thread.calls.extend(calls)
        return
    try:
        this_thread.calls = deque(calls)
        run_queued_callbacks()
    finally:
        this_thread.calls = None


def run_queued_callbacks() -> None:
    """Also called before blocking, since the wait may be for one of these very callbacks."""
    calls = this_thread.calls
    interrupt = None
    while calls:
        try:
            callback, future = calls.popleft()
            callback(future)
        except BaseException as exception:
            if isinstance(exception, Exception) or this_thread.worker is not None:
                logger.exception("A future's callback raised")
            else:  # Ctrl-C goes on, but only after the callbacks that others are waiting for
                interrupt = exception
    if interrupt is not None:
        raise interrupt


_elsewhere: deque[Call] = deque()
_elsewhere_running = threading.Lock()


def run_callbacks_elsewhere(calls: Iterable[Call]) -> None:
    """For finalizers, which can run in the middle of any code and under any lock."""
    _elsewhere.extend(calls)
    if _elsewhere and _elsewhere_running.acquire(blocking=False):
        try:
            _thread.start_new_thread(_start_thread, ())  # Thread.start takes a lock
        except RuntimeError:  # out of threads, or exiting: the next finalizer tries again
            _elsewhere_running.release()


def _start_thread() -> None:
    try:  # a raw thread that logs would stay in `threading.enumerate()` for good
        threading.Thread(target=_run_elsewhere, name="statusor-callbacks", daemon=True).start()
    except RuntimeError:
        _run_elsewhere()


def _run_elsewhere() -> None:
    this_thread.calls = _elsewhere
    try:
        run_queued_callbacks()
    finally:
        _elsewhere_running.release()
        run_callbacks_elsewhere(())
