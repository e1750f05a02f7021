import contextlib
import sqlite3

from library import fetch, find, save

from statusor import StatusOr, assign_or_return, is_error, not_found_error, propagates


@propagates
async def transaction(connection: sqlite3.Connection, which: int) -> object:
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
