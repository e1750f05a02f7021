"""How an early return leaves a function where a real `return` cannot: by an exception."""

from collections.abc import Collection
from types import CodeType, FrameType, FunctionType
from typing import Any

from .._boundary._throw import value_or_throw
from .._error import Error
from .._trace import RESUMED
from .._wrap import Policy, Signal, layers, policy_of

__tracebackhide__ = True

_COMPREHENSIONS = frozenset(["<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"])
# How the name of each owner starts.
OWNER = "@propagates "


class EarlyReturn(Signal):
    """Carries `(error, owner)` to the decorator of the function that `owner` names.

    It is an Exception, and no narrower, so that `with` and `except Exception` roll back.
    """

    def __str__(self) -> str:
        return str(self.args[0])

    def __repr__(self) -> str:
        return repr(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return EarlyReturn, (self.args[0], None)


class PropagationError(RuntimeError):
    """An early return met an error outside the body of a `@propagates` function."""

    # Set when a wrapper on another stack may still be waiting for this function.
    _owner: object = None

    def __init__(self, message: str, status: Error) -> None:
        super().__init__(message)
        self.status = status
        """The error that could not be returned."""

    def __reduce__(self) -> tuple[Any, ...]:
        return PropagationError, (self.args[0], self.status)


class Propagate(Policy):
    """The wrapper's part, for a function that is not recompiled."""

    exceptions = (EarlyReturn, BaseExceptionGroup, PropagationError)

    def __init__(self, function: object) -> None:
        self.functions: tuple[FunctionType, ...] = tuple(layers(function))

    def owns(self, owner: object) -> bool:
        for function in self.functions:  # noqa: SIM110  # a generator would cost more than the test
            if _place_of(function.__code__) == owner:
                return True
        return False

    def recover(self, exception: BaseException) -> Error | None:
        if type(exception) is EarlyReturn and self.owns(exception.args[1]):
            error: Error = exception.args[0]
            return error
        return recover(exception, [_place_of(function.__code__) for function in self.functions])

    def unread(self, error: Error) -> None:
        value_or_throw(error)


def _place_of(code: CodeType) -> tuple[int, str, str]:
    """Name a wrapped function. Its code object will not do, since `torch.compile` runs a copy."""
    return code.co_firstlineno, code.co_qualname, code.co_filename


def catcher_of(code: CodeType) -> str | None:
    """Return the owner whose signals `code` catches, if it was recompiled with a handler."""
    last = code.co_consts[-1] if code.co_consts else None
    return last if type(last) is str and last.startswith(OWNER) else None


def leaving_frame(frame: FrameType) -> FrameType:
    """Return the running call of the function that `frame` is only a part of."""
    if frame.f_code.co_name in _COMPREHENSIONS:
        caller = frame.f_back
        while caller is not None and not _stands_in(caller.f_code, frame.f_code):
            caller = caller.f_back
        frame = caller or frame
    while frame.f_code.co_name.startswith(RESUMED) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def _stands_in(function: CodeType, comprehension: CodeType) -> bool:
    return function.co_name not in _COMPREHENSIONS and _contains(function, comprehension)


def _contains(outer: CodeType, comprehension: CodeType) -> bool:
    return any(
        _place_of(inner) == _place_of(comprehension) or _contains(inner, comprehension)
        for inner in outer.co_consts
        if isinstance(inner, CodeType) and inner.co_name in _COMPREHENSIONS
    )


def signal_for(error: Error, frame: FrameType) -> Exception:
    """Return the exception that takes `error` out of `frame`, or says why nothing can."""
    code = frame.f_code
    if (catcher := catcher_of(code)) is not None:
        return EarlyReturn(error, catcher)
    owner = _place_of(code)
    caller = frame.f_back
    while caller is not None and caller.f_code is not code:
        policy = policy_of(caller)
        if isinstance(policy, Propagate) and policy.owns(owner):
            return EarlyReturn(error, owner)
        caller = caller.f_back
    place = error.trace[-1]
    reason = "it is not a running @propagates function. Decorate it, or use value_or_throw"
    if any(name.startswith("_@") for name in code.co_names):
        reason = "@propagates could not see this early return. Call it by its own name"
    problem = PropagationError(
        f"cannot return early from {place.function} ({place.filename}:{place.lineno}): {reason}. "
        f"The error: {error}",
        error,
    )
    if caller is None:  # a decorator under @propagates may have moved the call to another task
        problem._owner = owner
    return problem


def signals_in(exception: BaseException, owners: Collection[object]) -> dict[int, Error]:
    """Return the errors that `exception` carries to these owners, by their signal's id."""
    if isinstance(exception, EarlyReturn) and exception.args[1] in owners:
        return {id(exception): exception.args[0]}
    if isinstance(exception, PropagationError) and exception._owner in owners:
        return {id(exception): exception.status}
    found: dict[int, Error] = {}
    if isinstance(exception, BaseExceptionGroup):
        for member in exception.exceptions:
            found |= signals_in(member, owners)
    return found


def recover(exception: BaseException, owners: Collection[object]) -> Error | None:
    """Return the error that `exception` carries to these owners. Its siblings in a group win."""
    signals = signals_in(exception, owners)
    if signals and isinstance(exception, BaseExceptionGroup):
        _, siblings = exception.split(lambda member: id(member) in signals)
        if siblings is not None:
            for error in signals.values():
                siblings.add_note(f"The function was also returning {error.format()}")
            raise siblings from siblings.__cause__
    return next(iter(signals.values()), None)
