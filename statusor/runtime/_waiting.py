"""How a thread sleeps."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from ._calls import catch_up, process

# Python misses a Ctrl-C that lands just as a wait begins, so the main thread waits in slices.
SLICE_SECONDS = 0.1


class Waiter:
    """Lets one thread sleep. Waking it takes no lock, so even a finalizer may."""

    def __init__(self) -> None:
        self._wakes: SimpleQueue[None] = SimpleQueue()

    def wake(self, *_: object) -> None:
        if self._wakes.empty():
            self._wakes.put(None)

    def sleep_until(
        self, ready: Callable[[], object], timeout: float | None, in_slices: bool = False
    ) -> None:
        """Ask `ready` at each wake, until it says yes or the time is up.

        Sleeping in slices also finds the calls that another thread's interrupt leaves behind.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        longest = SLICE_SECONDS if in_slices or on_main_thread() else threading.TIMEOUT_MAX
        try:
            process.sleepers.add(self.wake)
            catch_up()
            while not ready() and (left := deadline - time.monotonic()) > 0:
                with suppress(Empty):
                    self._wakes.get(timeout=min(left, longest))
                catch_up()
        finally:
            process.sleepers.discard(self.wake)


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and math.isnan(timeout):
        raise ValueError("timeout must be a number of seconds or None, not NaN")
