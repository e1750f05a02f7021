"""The boundary on the way out: errors become exceptions.

A traceback holds its frames, and an error holds its cause. So each function here drops its
reference to the error as it raises, or the exception would keep itself alive in a cycle.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, TypeAlias, TypeVar, cast, overload

from .._cause import Cause
from .._code import Code
from .._error import Error, format_details, rebuild, sites_of
from .._status import Status, has_failed

__tracebackhide__ = True

T = TypeVar("T")
Raises: TypeAlias = Mapping[Code, type[BaseException] | Callable[[Error], BaseException]]

_NOTE_PREFIX = "statusor: "


class StatusError(RuntimeError):
    """An error, raised. Its traceback ends with the error's own trace."""

    def __init__(self, error: Error) -> None:
        if type(error) is not Error:
            raise TypeError(f"StatusError takes an Error, not {type(error).__name__}")
        super().__init__(error)
        self.status = error
        """The error."""
        if error.cause is not None:
            self.__cause__ = error.cause

    @property
    def code(self) -> Code:
        """The error's code."""
        return self.status.code

    @cached_property
    def __notes__(self) -> list[str]:  # type: ignore[override]
        # Lazy, because it reads source files and most exceptions are never printed.
        chained = self.__cause__ is not None and self.__cause__.__traceback__ is not None
        details = "\n".join(format_details(self.status, cause=not chained))
        return [details] if details else []


@overload
def value_or_throw(result: T | Error, /) -> T: ...
@overload
def value_or_throw(result: T | Error, /, raises: Raises | None) -> T: ...
def value_or_throw(result: T | Error, /, raises: Raises | None = None) -> T:
    """Return the value, or raise.

    An error that was captured from an exception raises that same exception. Any other raises
    `StatusError`. `raises` picks another exception by code: a class is called with the message,
    unless the cause is one already, and `StatusError` or any other callable with the error.
    """
    if type(result) is not Error:
        return result
    try:
        _throw(result, raises)
    finally:
        del result


def throw_if_error(status: Status | None, /, raises: Raises | None = None) -> None:
    """Raise as `value_or_throw` does, if `status` is an error."""
    try:
        if has_failed(status, "throw_if_error"):
            _throw(status, raises)
    finally:
        del status


def _throw(error: Error, raises: Raises | None) -> NoReturn:
    exception = _exception_for(error, raises)
    cause = error._facts.cause
    if cause is None or exception is not cause.exception:
        try:
            raise exception
        finally:
            del exception
    _set_note(exception, error if error.message != cause.message else None)
    # `thrown_error` reads this from the frame, and puts the exception back.
    _without_exception = _with_cause(error, cause := replace(cause, exception=None))
    del error
    try:
        raise exception.with_traceback(cause.traceback)
    finally:
        object.__setattr__(exception, "__context__", cause.context)
        del exception


def thrown_error(exception: BaseException) -> Error | None:
    """Return the error that the boundary raised as `exception`, if it did.

    The error is found through the traceback, so that a user's exception gains no attribute.
    """
    if isinstance(exception, StatusError):
        return exception.status
    traceback = exception.__traceback__
    while traceback is not None and traceback.tb_frame.f_code is not _throw.__code__:
        traceback = traceback.tb_next
    if traceback is None:
        return None
    variables = traceback.tb_frame.f_locals
    if (error := variables.get("_without_exception")) is not None:
        return _with_cause(error, replace(variables["cause"], exception=exception))
    return variables.get("error")


def _with_cause(error: Error, cause: Cause) -> Error:
    return rebuild(error._facts._replace(cause=cause), error._text, sites_of(error))


def _exception_for(error: Error, raises: Raises | None) -> BaseException:
    cause = error.cause
    try:
        make = None if raises is None else raises.get(error.code)
        if make is None:
            # Raised inside an iterator, these two would end a loop as if nothing had failed.
            ends_loops = isinstance(cause, StopIteration | StopAsyncIteration)
            if cause is not None and error._facts.reraises and not ends_loops:
                return cause
            return StatusError(error)
        exception: object
        if not isinstance(make, type) or issubclass(make, StatusError):
            exception = make(error)
        elif cause is not None and isinstance(cause, make):
            return cause
        else:
            exception = cast(Any, make)(error.message)
        if not isinstance(exception, BaseException):
            raise TypeError(f"raises[{error.code.name}] made {exception!r}, not an exception")
    except Exception as problem:
        problem.add_note(f"This happened while raising {error.format()}")
        raise
    if cause is not None and exception is not cause:
        object.__setattr__(exception, "__cause__", cause)
    return exception


def _set_note(exception: BaseException, error: Error | None) -> None:
    """Replace the note of an earlier raise, so that a cached error does not pile them up."""
    attributes = vars(exception)
    old_notes = attributes.get("__notes__", [])
    notes = [note for note in old_notes if not str(note).startswith(_NOTE_PREFIX)]
    if error is not None:
        notes.append("\n".join([f"{_NOTE_PREFIX}{error}", *format_details(error, cause=False)]))
    if notes:
        attributes["__notes__"] = notes
    elif old_notes:
        attributes.pop("__notes__", None)
