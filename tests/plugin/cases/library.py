"""What the other cases import, so that every check crosses a module."""

from typing import overload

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
