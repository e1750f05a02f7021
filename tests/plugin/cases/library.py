"""What the other cases import, so that every check crosses a module."""

from collections.abc import AsyncGenerator, Generator
from typing import NamedTuple, overload

from statusor import OK, Status, StatusOr, assign_or_return, propagates

take = assign_or_return
leaves = propagates


def save() -> Status:
    return OK


def find() -> StatusOr[int]:
    return 1


def user() -> StatusOr[str | None]:
    return None


@propagates
async def fetch() -> int:
    return 1


async def authorize() -> Status:
    return OK


def name() -> StatusOr[str]:
    return "guest"


def write() -> tuple[int, Status]:
    return 1, OK


class Written(NamedTuple):
    size: int
    status: Status


def write_named() -> Written:
    return Written(1, OK)


@propagates
def steps() -> Generator[int]:
    yield 1


@propagates
async def stream() -> AsyncGenerator[int]:
    yield 1


@overload
def read(key: int) -> StatusOr[int]: ...
@overload
def read(key: str) -> str: ...
def read(key: int | str) -> StatusOr[int | str]:
    return key


class Store:
    def put(self) -> Status:
        return OK

    @classmethod
    def open(cls) -> StatusOr["Store"]:
        return cls()
