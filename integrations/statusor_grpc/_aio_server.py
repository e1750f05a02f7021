"""The interceptor for `grpc.aio.server`.

Such a server ends the requests of a cancelled call as usual, and cancels the call's task a moment
later. By then a handler has stored half an upload. So at the end of the requests we wait for that
moment to pass.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, final

import grpc

from statusor import StatusError, cancelled_error, is_error, raised_error

from ._answer import set_status
from ._handlers import Handlers, behaviour_of, is_async, managed, with_behaviour

# How long a handler in a thread waits for a cancellation. It has no read to queue behind one.
_CANCELLATION_SECONDS = 0.01


@final
class AsyncStatusInterceptor(grpc.aio.ServerInterceptor):
    """`StatusInterceptor` for a `grpc.aio` server, whose handlers may be async or not.

    A handler may also end its call with `await context.write(error)`.
    """

    def __init__(self, *, trace: bool = False) -> None:
        self._handlers = Handlers(partial(_wrap, trace))

    async def intercept_service(
        self, continuation: Callable[..., Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        method = handler_call_details.method
        try:
            handler = self._handlers.wrapped(method, await continuation(handler_call_details))
        except BaseException as exception:
            return self._handlers.failed(exception)
        if handler and handler.request_streaming and not is_async(run := behaviour_of(handler)):
            task = asyncio.current_task()
            return with_behaviour(
                handler, lambda requests, context: run(_whole_in_thread(requests, task), context)
            )
        return handler


def _wrap(trace: bool, handler: Any) -> Any:
    if is_async(behaviour_of(handler)):
        adapt = partial(_for_async_handler, handler.request_streaming, handler.response_streaming)
        return managed(handler, partial(_serving, trace, adapt), returns_iterator=False)
    manager = partial(_serving, trace, _for_sync_handler)
    return managed(handler, manager, returns_iterator=handler.response_streaming)


@contextmanager
def _serving(
    trace: bool, adapt: Callable[..., tuple[Any, Any]], request: Any, context: Any
) -> Iterator[tuple[Any, Any]]:
    request, context = adapt(request, context)
    try:
        yield request, context
    except (Exception, asyncio.CancelledError) as exception:
        if raised_error(exception) is None and _is_over(exception, context):
            raise
        set_status(context, exception, trace)


def _is_over(exception: BaseException, context: Any) -> bool:
    """Whether gRPC itself raised `exception`, because the call has ended."""
    if isinstance(exception, asyncio.CancelledError):  # it may come from a task that was awaited
        task = None if isinstance(context, _RecordingContext) else asyncio.current_task()
        return task is not None and task.cancelling() > 0
    # A read or write that fails raises a subclass of InternalError, which has no public name.
    is_subclass = type(exception) is not grpc.aio.InternalError
    return is_subclass and isinstance(exception, grpc.aio.AbortError | grpc.aio.InternalError)


def _for_async_handler(uploads: bool, streams: bool, request: Any, context: Any) -> tuple[Any, Any]:
    if not (uploads or streams):
        return request, context
    context = _StreamingContext(context)
    return (_whole(request, context) if uploads else request), context


def _for_sync_handler(request: Any, context: Any) -> tuple[Any, Any]:
    return request, _RecordingContext(context)


class _StreamingContext:
    """A context whose `read` waits out a cancellation, and whose `write` raises an error."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._task: Any = asyncio.current_task()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    async def read(self) -> Any:
        request = await self._context.read()
        if request is grpc.aio.EOF:
            await self.raise_if_cancelled()
        return request

    async def write(self, response: object) -> None:
        if is_error(response):
            raise StatusError(response)
        await self._context.write(response)

    async def raise_if_cancelled(self) -> None:
        await self._context.read()  # one more read queues up behind the cancellation
        if self._task.cancelling():  # which a task that the handler started would not get
            raise asyncio.CancelledError


async def _whole(requests: AsyncIterable[object], context: _StreamingContext) -> AsyncIterator[Any]:
    async for request in requests:
        yield request
    await context.raise_if_cancelled()


def _whole_in_thread(requests: Iterator[object], task: Any) -> Iterator[object]:
    yield from requests
    waiting = asyncio.wait([task], timeout=_CANCELLATION_SECONDS)
    asyncio.run_coroutine_threadsafe(waiting, task.get_loop()).result()
    if task.cancelling():
        raise StatusError(cancelled_error("the call was cancelled"))


class _RecordingContext:
    """The context of a handler in a thread cannot say what it has been given, and this can."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._trailer: tuple[Any, ...] = ()
        self._code: grpc.StatusCode | None = None
        self._details = ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def trailing_metadata(self) -> tuple[Any, ...]:
        return self._trailer

    def set_trailing_metadata(self, trailer: Any) -> None:
        self._trailer = tuple(trailer)
        self._context.set_trailing_metadata(self._trailer)

    def code(self) -> grpc.StatusCode | None:
        return self._code

    def set_code(self, code: grpc.StatusCode) -> None:
        self._code = code
        self._context.set_code(code)

    def details(self) -> str:
        return self._details

    def set_details(self, details: str) -> None:
        self._details = details
        self._context.set_details(details)
