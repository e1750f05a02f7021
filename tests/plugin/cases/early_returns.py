import contextlib
import functools
from collections.abc import Callable, Generator, Iterator

import library
from library import find, save

import statusor as so
from statusor import Status, StatusOr, from_exception, propagates, return_error, return_if_error
from statusor import assign_or_return as take

take(find())  # error: missing-propagates


def undecorated() -> StatusOr[int]:
    return_if_error(save())  # error: missing-propagates
    library.take(find())  # error: missing-propagates
    take(find())  # type: ignore[missing-propagates]
    return so.assign_or_return(find())  # error: missing-propagates


@so.sees_errors(functools.cache)
@so.catches(OSError)
def other_decorators() -> int:
    return_error(so.internal_error())  # error: missing-propagates


@propagates
def nested() -> Iterator[int]:
    def helper(default: int = take(find())) -> int:
        return take(find())  # error: missing-propagates

    print(lambda: take(find()))  # error: missing-propagates
    print([take(find()) for _ in "ab"], sum(take(find()) for _ in "ab"))
    return (take(find()) for _ in "ab")  # error: missing-propagates


@contextlib.contextmanager
@propagates
def manager() -> Generator[int]:
    yield take(find())  # error: missing-propagates


def endpoint(function: Callable[[], int]) -> Callable[[], StatusOr[int]]:
    return propagates(function)


@endpoint
def under_a_users_decorator() -> int:
    return take(find())


@library.leaves
def under_an_alias() -> int:
    return take(find())


def decorated_later() -> int:
    return take(find())


later = propagates(decorated_later)
inline = propagates(lambda: take(find()))


class Methods:
    @classmethod
    @so.propagates
    async def good(cls) -> int:
        return take(find())

    def bad(self) -> int:
        return take(find())  # error: missing-propagates


@propagates
def swallowing() -> Status:
    try:
        take(find())  # error: swallowed-status
        take(find())  # type: ignore[swallowed-status]
        try:
            return_if_error(save())  # error: swallowed-status
        except Exception:
            raise
    except (OSError, Exception):
        take(find())
    else:
        take(find())
    with contextlib.suppress(OSError, Exception):
        take(find())  # error: swallowed-status
    return so.OK


@propagates
def not_swallowing() -> Status:
    with contextlib.suppress(OSError):
        try:
            take(find())
        except ValueError:
            pass
        except BaseException:
            print("rolling back")
            raise
    try:
        take(find())
    except Exception as exception:
        return from_exception(exception)
    return so.OK
