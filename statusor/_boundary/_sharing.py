"""Reads from a traceback whether other code has the same exception object too.

A future raises its one exception for each of its readers, and so does a mock or a module that keeps
one. The error that one request leaves on such an exception must not reach the next.
"""

import dis
import inspect
import os
from collections.abc import Iterator
from types import TracebackType

from .._wrap import is_wrapper

_RAISE = dis.opmap["RAISE_VARARGS"]
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_POOLS = os.path.join("concurrent", "futures", "")


def may_be_kept(captured: TracebackType | None) -> bool:
    """Tell whether the exception may have come from something that will hand it out again."""
    follows_wrapper = False
    for entry in _entries(captured):
        frame, inner = entry.tb_frame, entry.tb_next
        if is_wrapper(frame):
            follows_wrapper = True
            continue
        if inner is not None and inner.tb_frame is not frame and _is_raise(entry):
            return True  # it was raised elsewhere before, and stored in between
        # A traceback does not tell the `await` of a coroutine from that of a shared task.
        if frame.f_code.co_flags & _ASYNC and not (follows_wrapper and _is_raise(entry)):
            return True
        if _POOLS in frame.f_code.co_filename:
            return True
        follows_wrapper = False
    return False


def was_raised_anew(now: TracebackType | None, captured: TracebackType | None, ours: str) -> bool:
    """Tell whether an exception that was raised in the file `ours` has been raised afresh since."""
    for entry in _entries(now):
        if entry.tb_frame.f_code.co_filename == ours:
            return False
        if _is_raise(entry) and _place(entry) in map(_place, _entries(captured)):
            return True
    return now is not None  # `assertRaises` clears the traceback, which is no new raise


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def _is_raise(entry: TracebackType) -> bool:
    return _RAISE in entry.tb_frame.f_code.co_code[entry.tb_lasti : entry.tb_lasti + 1]


def _place(entry: TracebackType) -> tuple[str, int]:
    return entry.tb_frame.f_code.co_filename, entry.tb_lineno
