"""Reads from a traceback whether other code raises the same exception object too.

A future does that for each of its readers, and so does a mock or a module that keeps one exception.
The error that one request leaves on such an exception must not reach the next.
"""

import dis
import os
from collections.abc import Iterator
from types import TracebackType

_RAISE = dis.opmap["RAISE_VARARGS"]
_FUTURES = os.path.join("concurrent", "futures", "_base.py")


def came_from_a_future(traceback: TracebackType | None) -> bool:
    """Such a future adds to the old traceback, so its later raises would look like our own."""
    return any(
        entry.tb_frame.f_code.co_name == "result" and _filename(entry).endswith(_FUTURES)
        for entry in _entries(traceback)
    )


def was_raised_anew(now: TracebackType | None, captured: TracebackType | None, ours: str) -> bool:
    """Tell whether an exception that was raised in the file `ours` has been raised afresh since."""
    first_raise = [(_filename(entry), entry.tb_lineno) for entry in _entries(captured)][-1:]
    for entry in _entries(now):
        if _filename(entry) == ours:
            return False
        is_raise = _RAISE in entry.tb_frame.f_code.co_code[entry.tb_lasti :][:1]
        if is_raise and (_filename(entry), entry.tb_lineno) in first_raise:
            return True
    # An asyncio future puts the first traceback back. `assertRaises` clears it, which is no raise.
    return now is not None


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def _filename(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename
