"""The static types of the decorators.

A function that returns Any matches every overload, and could pass for a coroutine. The first
overloads of each protocol are there to catch it.
"""

# mypy: disable-error-code="overload-overlap, overload-cannot-match"

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Mapping
from typing import Any, Never, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

from ._code import Code
from ._error import Error
from ._status import Status

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")
R = TypeVar("R")
_Coroutine: TypeAlias = Coroutine[Any, Any, T]
Raises: TypeAlias = Mapping[Code, type[BaseException] | Callable[[Error], BaseException]]


class Widens(Protocol):
    """A decorator that adds `| Error` to what a function returns or yields."""

    @overload
    def __call__(self, function: Callable[P, Never], /) -> Callable[P, Any | Error]: ...
    @overload  # mypy falls back to this one, and so still checks the arguments
    def __call__(self, function: Callable[P, Never], /) -> Callable[P, Any]: ...
    @overload
    def __call__(
        self, function: Callable[P, _Coroutine[T]], /
    ) -> Callable[P, _Coroutine[T | Error]]: ...
    @overload
    def __call__(
        self, function: Callable[P, Generator[T, S, R]], /
    ) -> Callable[P, Generator[T | Error, S, R]]: ...
    @overload
    def __call__(
        self, function: Callable[P, AsyncGenerator[T, S]], /
    ) -> Callable[P, AsyncGenerator[T | Error, S]]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> Callable[P, T | Error]: ...


class Narrows(Protocol):
    """A decorator that takes `| Error` away, and turns `Status` into None."""

    # Each `| Error` after a lazy type makes mypy see that it and the last overload agree.
    @overload
    def __call__(self, *, raises: Raises | None = None) -> "Narrows": ...
    @overload
    def __call__(self, function: Callable[P, Error], /) -> Callable[P, Any]: ...
    @overload
    def __call__(self, function: Callable[P, Status], /) -> Callable[P, None]: ...
    @overload
    def __call__(
        self, function: Callable[P, _Coroutine[Error] | Error], /
    ) -> Callable[P, _Coroutine[Any]]: ...
    @overload
    def __call__(
        self, function: Callable[P, _Coroutine[Status] | Error], /
    ) -> Callable[P, _Coroutine[None]]: ...
    @overload
    def __call__(
        self, function: Callable[P, _Coroutine[T | Error] | Error], /
    ) -> Callable[P, _Coroutine[T]]: ...
    @overload
    def __call__(
        self, function: Callable[P, Generator[Status, S, R] | Error], /
    ) -> Callable[P, Generator[None, S, R]]: ...
    @overload
    def __call__(
        self, function: Callable[P, Generator[T | Error, S, R] | Error], /
    ) -> Callable[P, Generator[T, S, R]]: ...
    @overload
    def __call__(
        self, function: Callable[P, AsyncGenerator[Status, S] | Error], /
    ) -> Callable[P, AsyncGenerator[Any, S]]: ...  # not None: mypy weighs at most seven results
    @overload
    def __call__(
        self, function: Callable[P, AsyncGenerator[T | Error, S] | Error], /
    ) -> Callable[P, AsyncGenerator[T, S]]: ...
    @overload
    def __call__(self, function: Callable[P, T | Error], /) -> Callable[P, T]: ...


def widens(decorator: Callable[..., Any]) -> Widens:
    return cast(Widens, decorator)


def narrows(decorator: Callable[..., Any]) -> Narrows:
    return cast(Narrows, decorator)
