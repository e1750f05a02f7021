import asyncio
import contextlib
from collections.abc import Callable, Generator
from concurrent.futures import Executor
from typing import Any, AnyStr

import library
from library import Store, fetch, find, read, save

import statusor as so
from statusor import Code, Status, StatusOr, ignore_error, is_error
from statusor.runtime import Scheduler
from statusor.testing import assert_error

save()  # error: unused-status
at_module_level = save()


@so.propagates
def items() -> Generator[int]:
    yield 1


def bare(store: Store, callback: Callable[[], Status], flag: bool, anything: Any) -> None:
    library.save()  # error: unused-status
    store.put()  # error: unused-status
    Store.open()  # error: unused-status
    callback()  # error: unused-status
    read(1)  # error: unused-status
    read("no error in this overload")
    read(anything)
    so.not_found_error("the return was forgotten")  # error: unused-status
    so.catches(OSError)(save)()  # error: unused-status
    [callback][0]()  # error: unused-status
    items()  # error: unused-status
    next(items())  # error: unused-status
    flag and save()  # error: unused-status
    save() if flag else None  # error: unused-status
    [save() for _ in "ab"]  # error: unused-status
    {key: save() for key in "ab"}  # error: unused-status
    save()  # type: ignore[unused-status]
    read(1)  # type: ignore[unused-status]


async def awaited(scheduler: Scheduler, pool: Executor, limit: float) -> None:
    await fetch()  # error: unused-status
    await asyncio.gather(fetch(), fetch())  # error: unused-status
    await asyncio.gather(*[fetch() for _ in "ab"])  # error: unused-status
    await asyncio.wait_for(fetch(), limit)  # error: unused-status
    print(limit)
    asyncio.create_task(fetch())  # error: unused-status
    pool.submit(save)  # error: unused-status
    async with asyncio.TaskGroup() as group:
        group.create_task(fetch())  # error: unused-status
    task = asyncio.create_task(fetch())
    await task  # error: unused-status
    await scheduler.submit(int)  # error: unused-status
    scheduler.submit(int).result()  # error: unused-status
    scheduler.submit(save)


async def only_waiting() -> list[StatusOr[int]]:
    first = asyncio.create_task(fetch())
    await first
    tasks = [first, asyncio.create_task(fetch())]
    await asyncio.wait(tasks)
    await asyncio.gather(*tasks)
    return [task.result() for task in tasks]


def bound(flag: bool) -> Status:
    never_read = save()  # error: unused-status
    statuses = [save() for _ in "ab"]  # error: unused-status
    status = save()  # error: unused-status
    status = save()
    ignore_error(status)
    if flag:
        status = save()  # error: unused-status
    status = save()
    ignore_error(status)
    for _ in "ab":
        status = save()  # error: unused-status
    return status


def uses(store: Store, results: list[Status], by_name: dict[str, Status], flag: bool) -> Status:
    _ = save()
    ignore_error(save())
    results.append(save())
    results.pop()
    by_name["a"] = save()
    by_name.setdefault("b", save())
    assert_error(save(), Code.INTERNAL)
    print(lambda: save(), (kept := save()), kept)
    first, second = save(), find()
    print(first, second)
    status = save()
    status = so.first_error(status, save())
    if flag and not is_error(status):
        status = save()
    return status


def used_on_some_path(flag: bool) -> Status:
    previous: Status = so.OK
    while flag:
        if is_error(previous):
            break
        previous = save()
    ignore_error(previous)
    if flag:
        status = save()
    else:
        status = save()
    ignore_error(status)
    for _ in "ab":
        status = save()
        if not is_error(status):
            break
    try:
        last = save()
        return status
    finally:
        print(last)


def seen_from_elsewhere() -> Callable[[], Status]:
    status = save()

    def change() -> None:
        nonlocal status
        status = save()

    def get() -> Status:
        return status

    return get


def read_by_name() -> str:
    with contextlib.nullcontext():
        status = save()
    return "{status}".format(**locals())


def checked_once_for_each_type(text: AnyStr) -> AnyStr:
    save()  # error: unused-status
    status = save()  # error: unused-status
    if text:
        ignore_error(status)
    return text


class Holder:
    status = save()

    def __init__(self, callback: Callable[[], Status]) -> None:
        self.callback = callback
        self.last = save()

    @property
    def value(self) -> int:
        self.callback()  # error: unused-status
        return 1

    @value.setter
    def value(self, value: int) -> None:
        save()  # error: unused-status
