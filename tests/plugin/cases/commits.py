import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from typing import TypeVar

from library import fetch, find, save

from statusor import (
    Status,
    StatusOr,
    assign_or_return,
    first_error,
    is_error,
    not_found_error,
    propagates,
    return_if_error,
)


@propagates
async def transaction(connection: sqlite3.Connection, which: int) -> StatusOr[object]:
    with open("file"), connection:
        if which == 0:
            return save()  # error: error-commits
        if which == 1:
            return not_found_error("no row")  # error: error-commits
        if which == 2:
            return await fetch()  # error: error-commits
        if which == 3:
            result = find()
            return result  # error: error-commits
        if which == 4:
            return save()  # type: ignore[error-commits]
        size = find()
        if is_error(size):
            return size  # error: error-commits
        if which == 5:
            return size
        return assign_or_return(find())


def rolled_back(connection: sqlite3.Connection) -> StatusOr[int]:
    with connection:
        size = find()
        if is_error(size):
            connection.rollback()
            return size
    with contextlib.closing(connection), open("file"):
        return find()


@contextlib.contextmanager
def begin() -> Iterator[sqlite3.Connection]:
    with sqlite3.connect(":memory:") as connection:
        yield connection


def under_a_context_manager() -> Status:
    with begin():
        return save()  # error: error-commits


@begin()  # error: error-unseen
def under_it_as_a_decorator() -> Status:
    return save()


@propagates
def pending_at_the_end(connection: sqlite3.Connection, names: list[str]) -> Status:
    with connection:
        status = save()  # error: error-commits
    if is_error(status):
        print(status)
    with connection:
        statuses = [save() for _ in names]  # error: error-commits
    return_if_error(first_error(*statuses))
    with connection:
        for _ in names:
            last = save()  # error: error-commits
            if is_error(last):
                break
    return last


def rolled_back_on_another_path(connection: sqlite3.Connection) -> Status:
    with connection:
        if is_error(status := save()):
            connection.rollback()
            return status
        return save()  # error: error-commits


@propagates
def settled_in_time(connection: sqlite3.Connection, flag: bool) -> Status:
    with connection:
        status = save()
        return_if_error(status)
        if flag:
            return status
    with connection:
        other = save()
        if is_error(other):
            connection.rollback()
    with connection:
        size = find()
        if is_error(size):
            print("making it")
    print(is_error(size))
    return first_error(status, other)


def records_a_failure(connection: sqlite3.Connection) -> Status:
    status = save()
    with connection:
        connection.execute("insert into outcomes values (?)", [status.code])
        return status


T = TypeVar("T")


async def later(function: Callable[[], T]) -> T:
    return function()


async def generic_calls_make_no_error(
    connection: sqlite3.Connection, counts: dict[str, int]
) -> StatusOr[int]:
    with connection:
        if counts:
            return counts.get("a", 0)
        return await later(int)


def returns_it_in_a_pair(connection: sqlite3.Connection) -> tuple[int, Status]:
    with connection:
        return 1, save()  # error: error-commits
