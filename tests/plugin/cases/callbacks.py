"""Functions whose returned errors nobody would see."""

import asyncio
import atexit
import contextlib
import functools
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from library import Store, authorize, find, save, steps

import statusor
from statusor import (
    OK,
    Status,
    StatusOr,
    assign_or_return,
    catches,
    propagates,
    return_if_error,
    sees_errors,
    throw_if_error,
    throws,
    value_or_throw,
)


def on_exit(callback: Callable[[], object]) -> None: ...
def attempt(action: Callable[[], Status]) -> None: ...
def inspect(function: Callable[..., Any]) -> None: ...


async def given_away(store: Store, stack: contextlib.AsyncExitStack, pool: Executor) -> Status:
    threading.Thread(target=save)  # error: error-unseen
    threading.Thread(target=store.put)  # error: error-unseen
    threading.Thread(target=partial(save))  # error: error-unseen
    threading.Timer(1, lambda: save())  # error: error-unseen
    stack.callback(save)  # error: error-unseen
    stack.push_async_callback(authorize)  # error: error-unseen
    atexit.register(save)  # error: error-unseen
    asyncio.get_running_loop().call_soon(save)  # error: error-unseen
    on_exit(save)  # error: error-unseen
    print(*filter(lambda _: save(), "ab"))  # error: error-unseen
    cache(find)  # error: error-unseen
    functools.lru_cache(maxsize=1)(find)  # error: error-unseen

    threading.Thread(target=throws(save))
    stack.callback(lambda: throw_if_error(save()))
    stack.callback(lambda: statusor.ignore_error(save()))
    attempt(save)
    inspect(save)
    print(save, callable(save), sees_errors(cache)(find))
    return statusor.first_error(pool.submit(save).result(), await asyncio.to_thread(save))


@cache  # error: error-unseen
def cached() -> StatusOr[int]:
    return find()


@cache  # error: error-unseen
@catches(OSError)
def cached_after_catching() -> int:
    return 1


@sees_errors(cache)
def cached_rightly() -> StatusOr[int]:
    return find()


@cache
@throws
def cached_after_throwing() -> StatusOr[int]:
    return find()


@catches(OSError)
@cache
def cached_before_catching() -> int:
    return value_or_throw(find())


@propagates
@cache
def leaves_the_cache_by_raising() -> Status:
    return_if_error(save())
    return OK


def raising(function: Callable[[], StatusOr[int]]) -> Callable[[], int]:
    return throws(function)


@cache
@raising
def cached_after_a_users_throws() -> StatusOr[int]:
    return find()


@dataclass
class Settings:
    @propagates
    def __post_init__(self) -> None:  # error: error-unseen
        return_if_error(save())

    def __setitem__(self, key: str, value: int) -> Status:  # error: error-unseen
        return save()

    @functools.cached_property  # error: error-unseen
    def size(self) -> StatusOr[int]:
        return find()

    @staticmethod
    @cache  # error: error-unseen
    @propagates
    def limit() -> int:
        return assign_or_return(find())


@propagates  # error: missing-propagates
def hides_its_items() -> Iterator[int]:
    yield assign_or_return(find())


@throws
@propagates
def raises_instead() -> Iterator[int]:
    yield assign_or_return(find())


@propagates
def runs_on(flag: bool) -> Generator[StatusOr[int]]:
    yield from steps()  # error: swallowed-status
    for _ in "ab":
        yield from steps()  # error: swallowed-status
    yield from [find(), find()]
    if flag:
        yield from steps()
        return
    try:
        yield from steps()
    finally:
        print("cleaning up")
