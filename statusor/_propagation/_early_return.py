"""The three early returns. Where it can, `@propagates` replaces their calls."""

from collections.abc import Callable
from sys import _getframe
from typing import NoReturn, TypeAlias, TypeVar

from .._code import Code
from .._error import Error, link
from .._status import Status, has_failed
from .._trace import Site, reads_its_caller
from ._signal import EarlyReturn, leaving_frame, signal_for

__tracebackhide__ = True

T = TypeVar("T")
Context: TypeAlias = str | Callable[[], str] | None


def assign_or_return(
    result: T | Error, /, context: Context = None, *, code: Code | None = None
) -> T:
    """Give the value, or leave the `@propagates` function with the error.

    The error gains a frame. `context` goes in front of its message; a callable is called only on
    failure. `code` replaces its code. In any other function, an error is a `PropagationError`.
    """
    if type(result) is not Error:
        return result
    raise _leave(result, context, code)


def return_if_error(
    status: Status | None, /, context: Context = None, *, code: Code | None = None
) -> None:
    """Leave the `@propagates` function if `status` is an error, as `assign_or_return` does.

    Anything but `OK`, None or an error is a TypeError.
    """
    if has_failed(status, "return_if_error"):
        raise _leave(status, context, code)


def return_error(error: Error, /, context: Context = None, *, code: Code | None = None) -> NoReturn:
    """Leave the `@propagates` function with `error`, as `assign_or_return` does.

    Unlike `return`, it rolls back a `with`. Anything but an error is a TypeError.
    """
    if type(error) is not Error:
        raise TypeError(f"return_error takes an Error, not {type(error).__name__}")
    raise _leave(error, context, code)


def hop(error: Error, site: Site, context: Context = None, code: Code | None = None) -> Error:
    """Return `error` as it leaves through `site`."""
    text = error._text
    try:
        if context is not None:
            context = context() if callable(context) else context
            if not isinstance(context, str):
                raise TypeError(f"context must be or return a str, not {type(context).__name__}")
            text = (context, text)
        result = link(error._facts, text, error, site)
        return result if code is None else result.with_code(code)
    except Exception as problem:
        problem.add_note(f"This happened while returning {error.format()}")
        raise


def assign_at(
    site: Site,
    owner: str,
    result: T | Error,
    /,
    context: Context = None,
    *,
    code: Code | None = None,
) -> T:
    """`assign_or_return` for a recompiled function, which knows its own place."""
    if type(result) is not Error:
        return result
    if context is None and code is None:
        raise EarlyReturn(link(result._facts, result._text, result, site), owner)
    raise EarlyReturn(hop(result, site, context, code), owner)


@reads_its_caller
def _leave(error: Error, context: Context, code: Code | None) -> Exception:
    caller = _getframe(2)
    frame = leaving_frame(caller)
    site = (caller.f_code.co_filename, caller.f_lineno, frame.f_code.co_name)
    return signal_for(hop(error, site, context, code), frame)
