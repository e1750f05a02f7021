"""How a thread sleeps."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from ._calls import catch_up

# Sleeping threads wake this often, or less in a crowd, since there may be unfinished calls to make.
# And without the GIL, a dropped promise is finalized only once the thread that made it runs.
NAP_SECONDS = 1.0
# Python misses a Ctrl-C that lands just as a wait begins, so the main thread wakes more often.
MAIN_NAP_SECONDS = 0.1


class Waiter:
    """Lets one thread sleep. Waking it never blocks."""

    def __init__(self) -> None:
        self._wakes: SimpleQueue[None] = SimpleQueue()

    def wake(self, *_: object) -> None:
        if self._wakes.empty():
            self._wakes.put(None)

    def sleep_until(self, ready: Callable[[], object], timeout: float | None) -> None:
        """Ask `ready` at each wake, until it says yes or the time is up."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        nap = MAIN_NAP_SECONDS if on_main_thread() else NAP_SECONDS + threading.active_count() / 100
        catch_up()
        while not ready() and (left := deadline - time.monotonic()) > 0:
            with suppress(Empty):
                self._wakes.get(timeout=min(left, nap))
            catch_up()


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and math.isnan(timeout):
        raise ValueError("timeout must be a number of seconds or None, not NaN")
