"""`sees_errors`: lets a decorator that watches for exceptions see returned errors."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from .._error import Error
from .._exceptions import sole_member
from .._wrap import Policy, Signal, wrap
from ._status_error import StatusError

__tracebackhide__ = True

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "_early_return"


def sees_errors(decorator: Callable[[Any], Any], /) -> Callable[[F], F]:
    """Adapt a decorator that watches for exceptions: a cache, a transaction, a retry or a span.

    Inside `decorator`, an error that the function returns or yields is raised as `StatusError`.
    Outside it, the same error is returned, also if the decorator raised another exception `from`
    it. Exceptions that the function itself raises stay exceptions. The result has the function's
    type, and the decorator's public attributes, such as `cache_clear`.
    """
    if not callable(decorator):
        raise TypeError(f"sees_errors takes a decorator, not {type(decorator).__name__}")

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        decorated = decorator(wrap(function, _Raise()))
        wrapper = wrap(decorated, _Return(), like=function)
        for name in dir(decorated):
            if not name.startswith("_"):
                setattr(wrapper, name, getattr(decorated, name, None))
        return wrapper

    return decorate


def _raise_if_error(result: object) -> object:
    if type(result) is not Error:
        return result
    raise _marked(StatusError(result), None)


def _marked(exception: StatusError, signal: BaseException | None) -> StatusError:
    """Set it apart from a StatusError that the function raised."""
    vars(exception)[_MARK] = signal
    return exception


class _Raise(Policy):
    finish = staticmethod(_raise_if_error)
    exceptions = (Signal,)  # an early return, on its way to a `@propagates` further out

    def recover(self, exception: BaseException) -> NoReturn:
        raise _marked(StatusError(exception.args[0]), exception)


class _Return(Policy):
    exceptions = (Exception,)

    def recover(self, exception: BaseException) -> Error | None:
        exception = sole_member(exception)
        for candidate in exception, exception.__cause__:  # tenacity raises RetryError from it
            if isinstance(candidate, StatusError) and _MARK in vars(candidate):
                if vars(candidate)[_MARK] is not None:
                    raise vars(candidate).pop(_MARK)
                return candidate.status
        return None
