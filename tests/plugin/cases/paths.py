"""Errors that are lost on some paths only."""

# ruff: noqa: C417, RUF059

import asyncio
from collections.abc import Awaitable, Iterator
from concurrent.futures import Executor, Future, as_completed
from contextlib import contextmanager

from library import authorize, fetch, find, save, steps, stream, user, write, write_named

from statusor import (
    OK,
    Status,
    StatusOr,
    assign_or_return,
    first_error,
    invalid_argument_error,
    is_error,
    partition,
    propagates,
    return_if_error,
)


def leaves_early(flag: bool) -> Status:
    status = save()  # error: unused-status
    if flag:
        return OK
    return status


def chooses(flag: bool) -> Status:
    status = save()  # error: unused-status
    return status if flag else OK


def short_circuits(verbose: bool) -> Status:
    status = save()  # error: unused-status
    if verbose and is_error(status):
        return status
    return OK


def overwrites_in_a_branch(flag: bool) -> Status:
    status = save()  # error: unused-status
    if flag:
        status = save()
    return status


def overwrites_with_success(flag: bool) -> Status:
    status = save()  # error: unused-status
    if flag:
        status = OK
    return status


def keeps_only_the_last(names: list[str]) -> Status:
    status: Status = OK
    for name in names:
        if name:
            status = save()  # error: unused-status
    return status


@propagates
def skips_the_check(names: list[str]) -> None:
    for name in names:
        status = save()  # error: unused-status
        if name.startswith("."):
            continue
        return_if_error(status)


@propagates
def breaks_before_the_check(limit: int) -> None:
    while True:
        status = save()  # error: unused-status
        if (limit := limit - 1) < 0:
            break
        return_if_error(status)


@propagates
def checks_in_a_loop_that_may_not_run(names: list[str]) -> None:
    size = find()  # error: unused-status
    for name in names:
        print(name, assign_or_return(size))


@propagates
def checks_the_wrong_one() -> None:
    first = save()
    return_if_error(first)
    second = save()  # error: unused-status
    return_if_error(first)


def tests_the_wrong_one() -> Status:
    first = save()
    if is_error(first):
        return first
    second = save()  # error: unused-status
    if is_error(first):
        return second
    return OK


def falls_back_past_a_failed_action() -> StatusOr[int]:
    status = save()  # error: unused-status
    size = find()
    if is_error(size):
        return 0
    return status if is_error(status) else size


def cleanup_overwrites() -> Status:
    try:
        status = save()  # error: unused-status
    finally:
        status = save()
    return status


def cleanup_is_dropped() -> Status:
    try:
        return save()
    finally:
        closed = save()  # error: unused-status


def raises_without_a_look() -> None:
    status = save()  # error: unused-status
    raise RuntimeError


def a_case_forgets(mode: str) -> Status:
    status = save()  # error: unused-status
    match mode:
        case "strict":
            return status
    return OK


def moves_it(flag: bool) -> Status:
    status = save()
    last = status  # error: unused-status
    return last if flag else OK


def drops_the_answer() -> None:
    is_error(save())  # error: unused-status
    status = save()
    if is_error(status):
        status.with_context("saving")  # error: unused-status
    first_error(save(), save())  # error: unused-status
    (unread := save())  # error: unused-status


def deletes() -> None:
    status = save()  # error: unused-status
    del status


def unpacks() -> Status:
    size, status = write()  # error: unused-status
    size, status = write()
    first, second = save(), save()  # error: unused-status
    values, errors = partition([find()])  # error: unused-status
    head, *rest = [save(), save()]  # error: unused-status
    return first_error(status, first, head)


def takes_half() -> int:
    pair = write()  # error: unused-status
    named = write_named()  # error: unused-status
    size = write()[0]  # error: unused-status
    return pair[0] + named.size + size + write_named().size  # error: unused-status


async def loops(names: list[str], lazy: Iterator[Status]) -> int:
    done = 0
    for step in steps():  # error: unused-status
        done += 1
    for _ in steps():  # error: unused-status
        done += 1
    for done, step in enumerate(steps()):  # error: unused-status
        pass
    async for item in stream():  # error: unused-status
        done += 1
    for status in lazy:  # error: unused-status
        done += 1
    list(steps())  # error: unused-status
    list(map(lambda _: save(), names))  # error: unused-status
    return done + sum(1 for _ in steps())  # error: unused-status


def only_counts(names: list[str]) -> int:
    built = [save() for _ in names]  # error: unused-status
    grown = []
    by_name = {}
    for name in names:
        grown.append(save())  # error: unused-status
        by_name[name] = save()  # error: unused-status
    return len(built) + len(grown) + len(by_name)


class Worker:
    task: asyncio.Task[Status]

    async def stop(self, job: Awaitable[Status]) -> None:
        await self.task  # error: unused-status
        await job  # error: unused-status


async def tasks(flag: bool) -> Status:
    async with asyncio.TaskGroup() as group:
        unread = group.create_task(authorize())  # error: unused-status
    waited = [asyncio.create_task(authorize()) for _ in "ab"]
    await asyncio.wait(waited)  # error: unused-status
    each = [asyncio.create_task(authorize()) for _ in "ab"]
    for task in each:
        await task  # error: unused-status
    gathered = []
    for _ in "ab":
        gathered.append(authorize())
    await asyncio.gather(*gathered)  # error: unused-status
    first, second = await asyncio.gather(authorize(), fetch())  # error: unused-status
    for finished in asyncio.as_completed([authorize()]):
        await finished  # error: unused-status
    return first


def threads(pool: Executor, names: list[str]) -> None:
    futures = {pool.submit(save): name for name in names}
    for future in as_completed(futures):
        future.result()  # error: unused-status
        print(futures[future])
    pool.map(lambda _: save(), names)  # error: unused-status
    asyncio.run(authorize())  # error: unused-status


def forgets_to_return_in_a_guard(size: int) -> Status:
    if not isinstance(size, int):
        invalid_argument_error("not a number")  # error: unused-status
    return OK


def reads_only_the_keys(names: list[str]) -> list[str]:
    by_name = {name: save() for name in names}  # error: unused-status
    return sorted(by_name) if "a" in by_name else []


def fetches_and_forgets(task: asyncio.Task[Status], seen: set[asyncio.Task[Status]]) -> None:
    status = task.result()  # error: unused-status
    seen.add(task)


def takes_an_error_for_another_kind_of_value() -> list[str]:
    found = []
    for _ in "ab":
        who = user()  # error: unused-status
        if isinstance(who, str):
            found.append(who)
    return found


def skips_an_item(future: Future[Status]) -> list[StatusOr[int]]:
    items = steps()
    next(items)  # error: unused-status
    items.send(None)  # error: unused-status
    try:
        future.result(timeout=1)  # error: unused-status
    finally:
        future.cancel()
    return list(items)


class Lease:
    async def __aenter__(self) -> Status:
        return save()

    async def __aexit__(self, *_: object) -> None: ...


@contextmanager
def lease() -> Iterator[Status]:
    yield save()


async def enters() -> int:
    with lease(), open("file"):  # error: unused-status
        save().ok  # error: unused-status
    async with Lease():  # error: unused-status
        pass
    with lease() as status:  # error: unused-status
        pass
    done, pending = await asyncio.wait([asyncio.create_task(fetch())])  # error: unused-status
    return len(done)


def tests_another_flag(dry_run: bool, verbose: bool) -> Status:
    print(len(list(steps())))  # error: unused-status
    if not dry_run:
        status = save()  # error: unused-status
    if verbose:
        return status
    return OK
