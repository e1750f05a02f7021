"""`OK`, the two unions, and the functions that inspect and combine them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Final, Literal, NoReturn, TypeAlias, TypeVar, final, overload

from typing_extensions import TypeIs

from ._code import Code, error_code
from ._error import Error
from ._facts import NO_PAYLOADS

T = TypeVar("T")
D = TypeVar("D")


@final
class OkStatus:
    """The type of `OK`, the one status that reports success."""

    __slots__ = ()

    def __new__(cls) -> "OkStatus":
        return OK

    def __init_subclass__(cls) -> NoReturn:
        raise TypeError("OkStatus is final")

    @property
    def ok(self) -> Literal[True]:
        """True."""
        return True

    @property
    def code(self) -> Code:
        """`Code.OK`."""
        return Code.OK

    @property
    def message(self) -> str:
        """The empty string."""
        return ""

    @property
    def payloads(self) -> Mapping[str, bytes]:
        """An empty mapping."""
        return NO_PAYLOADS

    def __repr__(self) -> str:
        return "OK"

    def __reduce__(self) -> tuple[object, ...]:
        return OkStatus, ()

    if not TYPE_CHECKING:  # hidden for the same reason as Error.__bool__

        def __bool__(self):
            raise TypeError("OK is neither true nor false; write is_error(status) or status.ok")


OK: Final = object.__new__(OkStatus)
"""Success, for a function that has no value to return."""

Status: TypeAlias = OkStatus | Error
"""`OK` or an error."""

StatusOr: TypeAlias = T | Error
"""The union `T | Error`: a value, with no box around it, or an error."""


def is_error(result: object, /) -> TypeIs[Error]:
    """Return whether `result` is an error, narrowing its type in both branches."""
    return type(result) is Error


@overload
def value_or(result: T | Error, /, default: D) -> T | D: ...
@overload
def value_or(
    result: T | Error, /, default: D, *, on: Code | tuple[Code, ...] | None
) -> T | D | Error: ...
def value_or(
    result: T | Error, /, default: D, *, on: Code | tuple[Code, ...] | None = None
) -> T | D | Error:
    """Return the value, or `default` for an error.

    With `on`, a code or a tuple of codes, an error with any other code is returned as it is.
    """
    if type(result) is not Error:
        return result
    if on is None or result.code in map(error_code, on if isinstance(on, tuple) else (on,)):
        return default
    return result


def ignore_error(result: object, /) -> None:
    """Drop a result on purpose, in a way that a reader can search for."""


def first_error(*statuses: Status | None) -> Status:
    """Return the first error among `statuses`, or `OK`.

    Anything but `OK`, None or an error is a TypeError, even after an error.
    """
    errors = [status for status in statuses if has_failed(status, "first_error")]
    return errors[0] if errors else OK


def collect(results: Iterable[T | Error], /) -> list[T] | Error:
    """Return all the values, or the first error. Nothing is read past that error."""
    values: list[T] = []
    for result in results:
        if type(result) is Error:
            return result
        values.append(result)
    return values


def partition(results: Iterable[T | Error], /) -> tuple[list[T], list[Error]]:
    """Return the values and the errors, each in order."""
    values: list[T] = []
    errors: list[Error] = []
    for result in results:
        if isinstance(result, Error):
            errors.append(result)
        else:
            values.append(result)
    return values, errors


def has_failed(status: Status | None, caller: str) -> TypeIs[Error]:
    """Like `is_error`, but a list of statuses or a forgotten `await` cannot pass for success."""
    if status is OK or status is None:
        return False
    if type(status) is Error:
        return True
    raise TypeError(
        f"{caller} takes OK, an Error or None, not {type(status).__name__}. Await a coroutine, "
        "unpack a list into first_error, and use assign_or_return or value_or_throw for a value"
    )
