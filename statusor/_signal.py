"""How an early return leaves a function from the middle of an expression, a `with` or a `try`."""

from types import CodeType, FrameType, FunctionType
from typing import Any

from ._error import Error
from ._wrap import Policy, layers, policy_of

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

    def codes(self) -> list[CodeType]:
        return [function.__code__ for function in self.functions]

    def claims(self, exception: BaseException) -> bool:
        return bool(_signals_for(self.codes(), exception))

    def recover(self, exception: BaseException) -> Error:
        return _recover(self.codes(), exception)


def claimed_here(exception: Any) -> bool:
    """`Propagate.claims` for a recompiled function, whose frame heads the traceback."""
    code = exception.__traceback__.tb_frame.f_code
    if type(exception) is EarlyReturn:
        return exception.args[1] is code
    return bool(_signals_for([code], exception))


def recover_here(exception: Any) -> Error:
    """`Propagate.recover` for a recompiled function."""
    if type(exception) is EarlyReturn:
        error: Error = exception.args[0]
        return error
    return _recover([exception.__traceback__.tb_frame.f_code], exception)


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
        if isinstance(policy, Propagate) and _is_among(code, policy.codes()):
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


def _recover(codes: list[CodeType], exception: BaseException) -> Error:
    signals = _signals_for(codes, exception)
    if isinstance(exception, BaseExceptionGroup):
        _, siblings = exception.split(lambda member: id(member) in signals)
        if siblings is not None:
            for error in signals.values():
                siblings.add_note(f"The function was also returning {error.format()}")
            raise siblings from siblings.__cause__
    return next(iter(signals.values()))
