"""Interceptors that let a handler return or yield an error."""

import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing
from functools import wraps
from typing import Any, final

import grpc

from statusor import Code, Error, StatusError, catches, is_error

from ._proto import to_proto
from ._trailer import DETAILS_KEY, fitted

logger = logging.getLogger("statusor_grpc")

_GRPC_CODES = {code.value[0]: code for code in grpc.StatusCode}
# The server's own faults. Only its log can have their trace and their cause.
_FAULTS = (Code.UNKNOWN, Code.INTERNAL, Code.DATA_LOSS)


@final
class StatusInterceptor(grpc.ServerInterceptor):
    """Ends a call with the error that its handler returns, yields or raises as `StatusError`.

    `trace=True` sends the trace and the cause too. They show paths, so trust the client first.
    """

    def __init__(self, *, trace: bool = False) -> None:
        self._trace = trace

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        return _intercepted(continuation(handler_call_details), self._trace, must_abort=True)


@final
class AsyncStatusInterceptor(grpc.aio.ServerInterceptor):
    """`StatusInterceptor` for a `grpc.aio` server, whose handlers may be async or not."""

    def __init__(self, *, trace: bool = False) -> None:
        self._trace = trace

    async def intercept_service(
        self, continuation: Callable[..., Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        return _intercepted(await continuation(handler_call_details), self._trace, must_abort=False)


def _intercepted(handler: Any, trace: bool, must_abort: bool) -> Any:
    if handler is None:
        return None
    kind = "_".join(
        "stream" if streams else "unary"
        for streams in (handler.request_streaming, handler.response_streaming)
    )
    original = getattr(handler, kind)
    behaviour = catches(StatusError)(original)

    def answer(result: object, context: Any) -> object:
        if not is_error(result):
            return result
        code, message = _set_status(context, result, trace)
        if must_abort and not handler.response_streaming:  # or it would serialize the None
            context.abort(code, message)
        return None

    def unary(request: object, context: Any) -> object:
        context = _with_readable_trailer(context)
        return answer(behaviour(request, context), context)

    async def coroutine(request: object, context: Any) -> object:
        return answer(await behaviour(request, context), context)

    def generator(request: object, context: Any) -> Iterator[object]:
        context = _with_readable_trailer(context)
        responses = behaviour(request, context)
        try:
            for response in [responses] if is_error(responses) else responses:
                if is_error(response):
                    answer(response, context)
                    return
                yield response
        except StatusError as exception:
            answer(exception.status, context)
        finally:
            if inspect.isgenerator(responses):
                responses.close()

    async def async_generator(request: object, context: Any) -> AsyncIterator[object]:
        async with aclosing(behaviour(request, context)) as responses:
            async for response in responses:
                if is_error(response):
                    answer(response, context)
                    return
                yield response

    wrapper: Callable[..., object] = generator if handler.response_streaming else unary
    if inspect.iscoroutinefunction(original):
        wrapper = coroutine
    elif inspect.isasyncgenfunction(original):
        wrapper = async_generator
    make_handler = getattr(grpc, f"{kind}_rpc_method_handler")
    return make_handler(
        wraps(original)(wrapper), handler.request_deserializer, handler.response_serializer
    )


class _RecordingContext:
    """The context of a sync handler on an aio server cannot say what trailer it has been given."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._trailer: tuple[Any, ...] = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def trailing_metadata(self) -> tuple[Any, ...]:
        return self._trailer

    def set_trailing_metadata(self, trailer: Any) -> None:
        self._trailer = tuple(trailer)
        self._context.set_trailing_metadata(self._trailer)


def _with_readable_trailer(context: Any) -> Any:
    return context if hasattr(context, "trailing_metadata") else _RecordingContext(context)


def _set_status(context: Any, error: Error, trace: bool) -> tuple[grpc.StatusCode, str]:
    if error.code in _FAULTS:
        logger.error("A handler failed with %s", error.format())
    others = [
        (key, value) for key, value in context.trailing_metadata() or () if key != DETAILS_KEY
    ]
    proto = fitted(to_proto(error, trace=trace), others)
    context.set_trailing_metadata((*others, (DETAILS_KEY, proto.SerializeToString())))
    context.set_code(_GRPC_CODES[proto.code])
    context.set_details(proto.message)
    return _GRPC_CODES[proto.code], proto.message
