"""Fan-out for asyncio, whose own tools take a returned Error for success."""

import asyncio
import inspect
from collections.abc import Awaitable, Collection
from typing import Any, TypeVar

from ._error import Error
from ._exceptions import add_note, copy_or_same
from ._factories import cancelled_error, deadline_exceeded_error

__all__ = ["gather"]

T = TypeVar("T")


async def gather(
    *awaitables: Awaitable[T | Error], timeout: float | None = None
) -> list[T] | Error:
    """Run `awaitables` together, and return their values in order or the first error.

    An error, an exception, the timeout or a cancellation cancels the rest, and all of them have
    ended when this returns. An exception, even one from that cleanup, is raised. After `timeout`
    seconds the error is DEADLINE_EXCEEDED, and for a task that was cancelled it is CANCELLED.
    """
    tasks: dict[int, asyncio.Future[Any]] = {}  # by id, since one awaitable may be given twice
    finished: asyncio.Queue[asyncio.Future[Any]] = asyncio.Queue()
    ended: list[asyncio.Future[Any]] = []
    try:
        for awaitable in awaitables:
            if id(awaitable) not in tasks:
                task: asyncio.Future[Any] = asyncio.ensure_future(awaitable)
                tasks[id(awaitable)] = task
                task.add_done_callback(finished.put_nowait)
                task.add_done_callback(ended.append)
        error = await _first_error(finished, len(tasks), timeout)
    finally:
        for awaitable in awaitables:
            if id(awaitable) not in tasks and inspect.iscoroutine(awaitable):
                awaitable.close()
        await _cancel_and_wait(tasks.values())
    # Exceptions after the first stay unread, so asyncio logs them.
    for task in [*ended, *tasks.values()]:
        if not task.cancelled() and (exception := task.exception()) is not None:
            if error is not None:
                # Other requests may have awaited the same future, so the note goes on a copy.
                exception = copy_or_same(exception)
                add_note(exception, f"gather was also returning {error.format()}")
            raise exception
    return [tasks[id(each)].result() for each in awaitables] if error is None else error


async def _first_error(
    finished: asyncio.Queue[asyncio.Future[Any]], count: int, timeout: float | None
) -> Error | None:
    """Wait until every task has succeeded, or one has not."""
    try:
        async with asyncio.timeout(timeout):
            for _ in range(count):
                task = await finished.get()
                if task.cancelled():
                    return cancelled_error("a gathered task was cancelled")
                if task.exception() is not None:
                    break
                if isinstance(result := task.result(), Error):
                    return result
    except TimeoutError:
        return deadline_exceeded_error(f"gather did not finish in {timeout} s")
    return None


async def _cancel_and_wait(tasks: Collection[asyncio.Future[Any]]) -> None:
    interrupted = None
    while pending := [task for task in tasks if not task.done()]:
        for task in pending:
            task.cancel()
        try:
            await asyncio.wait(pending)
        except asyncio.CancelledError as cancellation:
            interrupted = cancellation
    if interrupted is not None:
        raise interrupted
