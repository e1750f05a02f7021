"""The interceptor for `grpc.server`."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, final

import grpc

from statusor import Code, is_error

from ._answer import code_set_on, set_status
from ._handlers import Handlers, behaviour_of, managed


@final
class StatusInterceptor(grpc.ServerInterceptor):
    """Ends a call with the error that its handler returns, yields or raises.

    The client gets what `statusor.service.for_client` allows, and the rest is logged to
    `statusor_grpc`. A handler never sees a cancelled upload end as if it were whole. Put this
    first among the server's interceptors, so that it answers for the others too.

    Args:
        trace: Send everything, with the trace and the cause. Only for clients that you trust.
    """

    def __init__(self, *, trace: bool = False) -> None:
        self._handlers = Handlers(partial(_wrap, trace))

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        method = handler_call_details.method
        try:
            return self._handlers.wrapped(method, continuation(handler_call_details))
        except BaseException as exception:
            return self._handlers.failed(exception)


def _wrap(trace: bool, handler: Any) -> Any:
    # A non-blocking handler returns at once, and gives its responses to a third argument.
    blocks = not getattr(behaviour_of(handler), "experimental_non_blocking", False)
    manager = partial(_serving, trace, handler.request_streaming)
    return managed(handler, manager, returns_iterator=handler.response_streaming and blocks)


@contextmanager
def _serving(
    trace: bool, uploads: bool, request: Any, context: Any, send: Any = None
) -> Iterator[tuple[Any, ...]]:
    arguments = (_whole(request, context) if uploads else request, context)
    try:
        yield arguments if send is None else (*arguments, partial(_send, trace, context, send))
    except (Exception, asyncio.CancelledError) as exception:  # gRPC would never answer the second
        if _is_grpcs_own(exception, context):
            raise
        context.abort(*set_status(context, exception, trace))


def _send(trace: bool, context: Any, send: Callable[[object], None], response: object) -> None:
    if is_error(response):
        set_status(context, response, trace)
        response = None  # ends the call
    send(response)


def _whole(requests: Iterator[object], context: Any) -> Iterator[object]:
    """Yield the requests, and raise at their end if the client gave up.

    gRPC ends the requests of a cancelled call as usual, and learns of the cancellation a moment
    later. One more read queues up behind that news.
    """
    yield from requests
    next(requests, None)
    if not context.is_active():
        raise grpc.RpcError


def _is_grpcs_own(exception: BaseException, context: Any) -> bool:
    """`context.abort` raises a bare Exception, and a call that is over a bare RpcError."""
    if type(exception) is Exception and not exception.args:
        return code_set_on(context) is not Code.OK
    return type(exception) is grpc.RpcError and not context.is_active()
