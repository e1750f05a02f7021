"""One time limit across many waits."""

import math
import threading
import time
from collections.abc import Callable
from numbers import Real

from statusor import OK, Error, Status, StatusOr, deadline_exceeded_error, invalid_argument_error

_LONGEST_PAUSE = 0.002


def deadline_after(timeout: float | None) -> StatusOr[float | None]:
    if timeout is None:
        return None
    if not isinstance(timeout, Real | float) or math.isnan(timeout):
        return invalid_argument_error(f"timeout must be seconds or None, not {timeout!r}")
    return time.monotonic() + float(timeout)


def time_left(deadline: float | None) -> float | None:
    if deadline is None:
        return None
    return min(max(0.0, deadline - time.monotonic()), threading.TIMEOUT_MAX)


def too_late() -> Error:
    return deadline_exceeded_error("the device did not finish in time")


def poll(is_ready: Callable[[], bool], deadline: float) -> Status:
    """For devices whose own wait has no timeout."""
    pause = 1e-5
    while not is_ready():
        if time.monotonic() >= deadline:
            return too_late()
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    return OK
