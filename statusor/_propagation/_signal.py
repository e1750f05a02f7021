"""How an early return leaves a function from the middle of an expression, a `with` or a `try`."""

import sys
from types import CodeType, FrameType, FunctionType
from typing import Any

from .._error import Error
from .._wrap import Policy, layers, policy_of

__tracebackhide__ = True

_COMPREHENSIONS = frozenset(["<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"])


class EarlyReturn(Exception):
    """Carries `(error, code)` to the decorator of the function that has that code.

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
    _code: CodeType | None = None

    def __init__(self, message: str, status: Error) -> None:
        super().__init__(message)
        self.status = status
        """The error that could not be returned."""

    def __reduce__(self) -> tuple[Any, ...]:
        return PropagationError, (self.args[0], self.status)


SIGNALS = (EarlyReturn, BaseExceptionGroup, PropagationError)


class Propagate(Policy):
    exceptions = SIGNALS

    def __init__(self, function: object) -> None:
        self.functions: tuple[FunctionType, ...] = tuple(layers(function))

    def owns(self, code: CodeType) -> bool:
        for function in self.functions:  # noqa: SIM110  # a generator would cost more than the test
            if function.__code__ is code:
                return True
        return False

    def recover(self, exception: BaseException) -> Error | None:
        if type(exception) is EarlyReturn and self.owns(exception.args[1]):
            error: Error = exception.args[0]
            return error
        return _recover([function.__code__ for function in self.functions], exception)


def recover_here() -> list[Error]:
    """Return the error that is being raised to the recompiled caller, for it to pop, if any."""
    exception: Any = sys.exception()
    code = exception.__traceback__.tb_frame.f_code
    if type(exception) is EarlyReturn:
        error, target = exception.args
        return [error] if target is code else []
    error = _recover([code], exception)
    return [] if error is None else [error]


def is_recompiled(code: CodeType) -> bool:
    constants = code.co_consts
    return constants[-1] is EarlyReturn if constants else False


def leaving_frame(frame: FrameType) -> FrameType:
    """Return the innermost running call of the function that a comprehension stands in."""
    if frame.f_code.co_name not in _COMPREHENSIONS:
        return frame
    caller = frame.f_back
    while caller is not None:
        if caller.f_code.co_name not in _COMPREHENSIONS and _contains(caller.f_code, frame.f_code):
            return caller
        caller = caller.f_back
    return frame


def signal_for(error: Error, frame: FrameType) -> Exception:
    """Return the exception that takes `error` out of `frame`, or says why nothing can."""
    code = frame.f_code
    if is_recompiled(code):
        return EarlyReturn(error, code)
    caller = frame.f_back
    while caller is not None and caller.f_code is not code:
        policy = policy_of(caller)
        if isinstance(policy, Propagate) and policy.owns(code):
            return EarlyReturn(error, code)
        caller = caller.f_back
    place = error.trace[-1]
    problem = PropagationError(
        f"cannot return early from {place.function} ({place.filename}:{place.lineno}): it is not "
        f"a running @propagates function. Decorate it, or use value_or_throw. The error: {error}",
        error,
    )
    if caller is None:  # a decorator under @propagates may have moved the call to another task
        problem._code = code
    return problem


def _contains(outer: CodeType, comprehension: CodeType) -> bool:
    return any(
        inner is comprehension or _contains(inner, comprehension)
        for inner in outer.co_consts
        if isinstance(inner, CodeType) and inner.co_name in _COMPREHENSIONS
    )


def _is_among(code: CodeType | None, codes: list[CodeType]) -> bool:
    return id(code) in map(id, codes)  # equal code objects can be different functions


def _signals_for(codes: list[CodeType], exception: BaseException) -> dict[int, Error]:
    """Return the errors that `exception` carries to these functions, by their signal's id."""
    if isinstance(exception, EarlyReturn) and _is_among(exception.args[1], codes):
        return {id(exception): exception.args[0]}
    if isinstance(exception, PropagationError) and _is_among(exception._code, codes):
        return {id(exception): exception.status}
    found: dict[int, Error] = {}
    if isinstance(exception, BaseExceptionGroup):
        for member in exception.exceptions:
            found |= _signals_for(codes, member)
    return found


def _recover(codes: list[CodeType], exception: BaseException) -> Error | None:
    signals = _signals_for(codes, exception)
    if signals and isinstance(exception, BaseExceptionGroup):
        _, siblings = exception.split(lambda member: id(member) in signals)
        if siblings is not None:
            for error in signals.values():
                siblings.add_note(f"The function was also returning {error.format()}")
            raise siblings from siblings.__cause__
    return next(iter(signals.values()), None)
