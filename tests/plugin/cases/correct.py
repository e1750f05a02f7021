"""Ordinary correct code. Nothing here may be reported."""

# ruff: noqa: RUF059, UP031

import asyncio
import collections
import contextlib
import enum
import functools
import logging
import pickle
import queue
import sys
import threading
import time
import unittest
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, as_completed, wait
from typing import Any, NoReturn, assert_never, cast

from library import authorize, fetch, find, name, save, steps, user, write, write_named

from statusor import (
    OK,
    Code,
    Error,
    OkStatus,
    Status,
    StatusError,
    StatusOr,
    aio,
    assign_or_return,
    collect,
    first_error,
    from_exception,
    ignore_error,
    internal_error,
    is_error,
    partition,
    propagates,
    return_error,
    return_if_error,
    throw_if_error,
    unavailable_error,
    value_or,
    value_or_throw,
)
from statusor.runtime import Op, Promise, Scheduler
from statusor.testing import assert_ok

logger = logging.getLogger(__name__)


def retries() -> StatusOr[int]:
    for attempt in range(3):
        result = find()
        if not is_error(result) or result.code is not Code.UNAVAILABLE:
            break
        time.sleep(attempt)
    return result


def retries_and_keeps_the_last() -> StatusOr[int]:
    last = None
    for _ in range(3):
        result = find()
        if not is_error(result):
            return result
        last = result
    return last if last is not None else internal_error("no attempt")


def retries_from_the_top(attempts: int) -> Status:
    status = save()
    while is_error(status) and attempts:
        attempts -= 1
        status = save()
    return status


def retries_and_gives_up() -> StatusOr[int]:
    result = find()
    for _ in range(3):
        if not is_error(result):
            return result
        result = find()
    return unavailable_error("gave up")


def retries_for_ever(deadline: float) -> Status:
    while True:
        status = save()
        if time.time() > deadline or status.ok:
            return status


def matches() -> int:
    match find():
        case Error(code=Code.NOT_FOUND):
            return 0
        case Error() as error:
            raise StatusError(error)
        case size:
            return size


def matches_two() -> int:
    width, height = find(), find()
    match width:
        case Error():
            return 0
    match width, height:
        case int(), int():
            return 1
    return 2


class Mode(enum.Enum):
    FAST = 1
    SAFE = 2


def every_case_checks(mode: Mode) -> None:
    status = save()
    match mode:
        case Mode.FAST:
            ignore_error(status)
        case Mode.SAFE:
            throw_if_error(status)


def every_branch_checks(mode: Mode) -> None:
    status = save()
    if mode is Mode.FAST:
        ignore_error(status)
    elif mode is Mode.SAFE:
        throw_if_error(status)
    else:
        assert_never(mode)


@propagates
def walrus() -> Status:
    if is_error(status := save()):
        return status
    while (line := user()) is not None:
        print(assign_or_return(line))
    print([size for _ in "ab" if not is_error(size := find())])
    return OK if (last := save()).ok else last


def first_of_many(names: list[str]) -> Status:
    status: Status = OK
    for _ in names:
        status = first_error(status, save())
    return status


def cleans_up() -> Status:
    status = save()
    try:
        return OK
    finally:
        logger.info("saved: %s", status)


def combines_with_cleanup() -> Status:
    try:
        status = save()
    except OSError as exception:
        status = from_exception(exception)
    finally:
        closed = save()
    return first_error(status, closed)


@propagates
def checks_each_in_turn() -> int:
    first, second, size = save(), save(), find()
    return_if_error(first)
    if is_error(second):
        return_error(second)
    return assign_or_return(size)


def one_error_is_enough(flag: bool) -> Status:
    first, second = save(), save()
    if flag:
        return internal_error("never mind them")
    if not first.ok:
        return first
    return second


def the_first_of_two() -> Status:
    first, second = save(), save()
    return first if is_error(first) else second


def no_value_without_both() -> int | None:
    width, height, depth = find(), find(), find()
    if is_error(width) or is_error(height):
        return None
    return None if isinstance(depth, Error) else width * height * depth


def die() -> NoReturn:
    raise SystemExit


def raising_paths(which: int) -> Status:
    status = save()
    if which == 0:
        raise ValueError
    if which == 1:
        die()
    if which == 2:
        sys.exit(1)
    if which == 3:
        assert False
    if sys.platform == "emscripten":
        return OK
    return status


def makes_an_error_ahead(flag: bool) -> Status:
    refusal = internal_error("no")
    return refusal if flag else OK


def shows(case: unittest.TestCase, log: Any) -> Status:
    size = find()
    print(size, [size, 1], repr(size), f"{size!r} {size=}", "%r" % size, type(size))
    print("%s is %r" % ("size", size), "{} is {!r}".format("size", size))
    logger.warning("size %s", size, extra={"size": size})
    logger.warning(f"size {size}")
    logging.info("size " + str(size))
    log.info("found", size=size)
    assert size == 1, f"got {size}"
    assert size and size is not None
    case.assertEqual(size, 1)
    pickle.dumps(size)
    print(getattr(save(), "cause", None))
    if size == internal_error() or size == find() or save() == OK or save() is not OK:
        raise RuntimeError(f"got {size}")
    print(save() in (OK, internal_error()), f"{save()}", str(save()), isinstance(save(), OkStatus))
    return internal_error(f"got {size}")


@propagates
def checked_by_leaving(given: StatusOr[int]) -> str:
    who = name()
    assign_or_return(who, f"got {who}")
    value_or_throw(given)
    size = find()
    assert_ok(size)
    return f"{who} {given}" if size == 1 else ""


def passes_the_error_on() -> StatusOr[str]:
    who = user()
    if who is None:
        return "nobody"
    return who


def optional(problem: Error | None, status: Status | None) -> bool:
    return problem is None or status is not None


@propagates
def containers(names: list[str], given: list[Status], by_name: dict[str, Status]) -> int:
    results = []
    for _ in names:
        results.append(find())
    if not results:
        return 0
    values, errors = partition(results)
    if errors:
        logger.error("%d failed", len(errors))
    for status in given:
        values.append(1)
    for key, status in by_name.items():
        if key.startswith("."):
            continue
        return_if_error(status)
    cached = by_name.get("a")
    if names and cached is not None:
        return_if_error(cached)
    size, _ = write()
    pair, named = write(), write_named()
    return_if_error(pair[1])
    return_if_error(named.status)
    return sum(values) + pair[0] + named.size + len(assign_or_return(collect(steps())))


def checks_all_then_some(names: list[str]) -> Status:
    statuses = [save() for _ in names]
    if is_error(status := first_error(*statuses)):
        return status
    for name_, status in zip(names, statuses):
        print(name_)
    return OK


def fills_a_callers_list(statuses: list[Status]) -> list[Status]:
    statuses.append(save())
    mine: list[Status] = []

    def report() -> None:
        print(mine)

    mine.append(save())
    report()
    return [OK]


def makes_empty_containers() -> None:
    later: queue.Queue[Status] = queue.Queue()
    recent: collections.deque[Status] = collections.deque()
    nothing: list[Status] = []
    fine: StatusOr[int] = 1
    later.put(save())
    later.get()


async def groups(flag: bool) -> StatusOr[int]:
    async with asyncio.TaskGroup() as group:
        size = group.create_task(fetch())
        allowed = group.create_task(authorize())
    if is_error(status := allowed.result()):
        return status
    return size.result()


async def races() -> Status:
    done, pending = await asyncio.wait([asyncio.create_task(authorize())], timeout=1)
    return first_error(*(task.result() for task in done))


async def cancels() -> StatusOr[list[int]]:
    beat = asyncio.create_task(authorize())
    try:
        return await aio.gather(fetch(), fetch())
    finally:
        beat.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await beat


def pools(pool: Executor, names: list[str]) -> Status:
    futures = {pool.submit(save): each for each in names}
    wait(futures)
    for future in as_completed(futures):
        if is_error(status := future.result()):
            return status.with_context(futures[future])
    return OK


def schedules(scheduler: Scheduler, promise: Promise[int], flag: bool) -> None:
    future = scheduler.submit(save)
    futures = [scheduler.submit(find) for _ in "ab"]
    promise.set(find())
    print(Op(save), partition([find()])[0])
    if flag:
        ignore_error(future.status())


def fails_through_a_promise(promise: Promise[int], flag: bool) -> None:
    size = find()
    if flag:
        promise.set(internal_error("bad flag"))
    else:
        promise.set(size)


def runs_any_function(function: Callable[..., object], anything: Any) -> bool:
    result = anything
    result = find()
    return is_error(function()) or is_error(result) or runs_any_function(save, None)


def report(status: Status) -> None:
    logger.info("%s", status)


def hands_it_on(callbacks: Iterable[Callable[[Status], None]], sink: Any) -> None:
    threading.Thread(target=report, args=(save(),))
    functools.partial(report, save())()
    status = save()
    if is_error(status):
        sink.send(status)
    sink.send(status)
    print(cast(int, find()), value_or(find(), 0) == 1)


def ignores_its_argument(status: Status) -> None: ...


@propagates
def returns_anything() -> Any:
    return find()


@propagates
def stops_at_an_error() -> Generator[int]:
    for step in steps():
        yield assign_or_return(step)


def returns_the_error_on_purpose(anything: Any) -> object:
    return anything if is_error(anything) else anything.value


def unannotated():  # type: ignore[no-untyped-def]
    return find()


async def plain() -> int:
    return 1


async def gets_its_type_from_the_context(flag: bool) -> StatusOr[int]:
    size: StatusOr[int] = await asyncio.wait_for(plain(), 1)
    if flag:
        size = find()
    return size


def keeps_the_first_error(names: list[str]) -> Status:
    status: Status = OK
    first: Error | None = None
    for _ in names:
        closed, flushed = save(), save()
        if status.ok:
            status = closed
        if first is None and is_error(flushed):
            first = flushed
    return first_error(status, first)


def tests_for_the_value() -> StatusOr[int]:
    size, who = find(), user()
    if not isinstance(who, str):
        return internal_error("no name")
    match name():
        case "root":
            pass
        case _:
            return internal_error("not root")
    match user():
        case str() | None:
            pass
        case _:
            print("it failed")
    return size if isinstance(size, int) else 0


def keep(who: StatusOr[str]) -> None: ...


def compares_and_hands_on(sink: Any) -> Status:
    who = user()
    if who is not None:
        keep(who)
    status = save()
    sink.send(status)
    return status


async def waits_in_a_closure(background: set[asyncio.Task[Any]]) -> StatusOr[int]:
    task = asyncio.create_task(fetch())
    background.add(task)

    async def wait() -> None:
        await task

    await wait()
    return task.result()


def leaves_a_generator_unstarted(flag: bool) -> StatusOr[list[int]]:
    items = steps()
    return collect(items) if flag else []


def run_and_log(action: Callable[[], Status]) -> None:
    report(action())


def passes_a_function_to_a_callback(stack: contextlib.ExitStack, case: unittest.TestCase) -> None:
    stack.callback(run_and_log, save)
    with case.assertRaises(TypeError):
        save()


def takes_any_decorator(decorate: Any) -> None:
    @decorate  # type: ignore
    def size() -> int:
        return assign_or_return(find())


def tests_one_flag_twice(dry_run: bool) -> Status:
    if not dry_run:
        status = save()
    print(len([each for each in steps() if is_error(each)]), len(partition(steps())[1]))
    if dry_run:
        return OK
    return status
