"""Calls that return statuses."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Iterator,
)
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError
from google.rpc import status_pb2

from statusor import (
    OK,
    Code,
    Error,
    Status,
    StatusOr,
    assign_or_return,
    cancelled_error,
    from_exception,
    internal_error,
    is_error,
    propagates,
    return_error,
    return_if_error,
)

from ._proto import from_proto
from ._trailer import DETAILS_KEY
from ._upload import AsyncUpload, SyncUpload, Upload, sendable

T = TypeVar("T")

# For each helper, its class of method that takes one request, and the class that takes a stream.
_METHODS = {
    "call": (grpc.UnaryUnaryMultiCallable, grpc.StreamUnaryMultiCallable),
    "stream": (grpc.UnaryStreamMultiCallable, grpc.StreamStreamMultiCallable),
    "acall": (grpc.aio.UnaryUnaryMultiCallable, grpc.aio.StreamUnaryMultiCallable),
    "astream": (grpc.aio.UnaryStreamMultiCallable, grpc.aio.StreamStreamMultiCallable),
}
# Where a response does not decode, grpc.aio logs that and gives None.
_UNDECODABLE = "the response does not decode"


def from_rpc_error(exception: grpc.RpcError) -> Error:
    """Return the error of a failed call. All that is in it counts as another service's.

    Details that are junk, or that give another code, are left out. It never raises.
    """
    failed: Any = exception
    try:
        code = failed.code().value[0] or Code.UNKNOWN.value
        plain = status_pb2.Status(code=code, message=failed.details() or "")
        trailer = list(failed.trailing_metadata() or ())
    except Exception:  # an RpcError need not be a call
        return from_exception(exception)
    for key, value in trailer:
        if key == DETAILS_KEY:
            with suppress(DecodeError, TypeError):
                if (rich := status_pb2.Status.FromString(value)).code == code:
                    plain.details.extend(rich.details)
            break
    error = from_proto(plain)
    assert is_error(error)
    return error


@propagates
def call(method: Callable[..., T], request: object, /, **options: Any) -> StatusOr[T]:
    """Call a stub's method that has one response.

    Args:
        method: A method of a stub, such as `stub.Get`.
        request: The request, or an iterable of them if the method takes a stream. If that gives an
            error, returns one or raises, the call is cancelled and that error is the result.
        options: gRPC's own, such as `timeout` and `metadata`.

    Returns:
        The response, or the call's error. On a closed channel that is CANCELLED.

    Raises:
        TypeError: The method is of the kind that `acall`, `stream` or `astream` is for.
    """
    request = assign_or_return(_prepared("call", method, request))
    try:
        response = method(request, **options)
    except Exception as exception:
        if (error := _failure(exception, request)) is None:
            raise
        return_error(error)
    return_if_error(_status_of(request))
    return response


@propagates
async def acall(
    method: Callable[..., Awaitable[T]], request: object, /, **options: Any
) -> StatusOr[T]:
    """Do as `call` does, on a `grpc.aio` stub. A stream of requests may be async or not."""
    request = assign_or_return(_prepared("acall", method, request))
    try:
        response = await method(request, **options)
    except (Exception, asyncio.CancelledError) as exception:
        if (error := _failure(exception, request)) is None:
            raise
        return_error(error)
    return_if_error(_status_of(request))
    return internal_error(_UNDECODABLE) if response is None else response


@propagates
def stream(
    method: Callable[..., Iterable[T]], request: object, /, **options: Any
) -> Generator[T, None, None]:
    """Do as `call` does, for a method that has many responses. Yield them, and last any error.

    The call starts at the first `next`. Closing the generator cancels it.
    """
    request = assign_or_return(_prepared("stream", method, request))
    responses: Any = None
    try:
        responses = method(request, **options)
        yield from responses
    except Exception as exception:
        if (error := _failure(exception, request)) is None:
            raise
        return_error(error)
    finally:
        if isinstance(responses, grpc.RpcContext):
            responses.cancel()
    return_if_error(_status_of(request))


@propagates
async def astream(
    method: Callable[..., AsyncIterable[T]], request: object, /, **options: Any
) -> AsyncGenerator[T, None]:
    """Do as `stream` does, on a `grpc.aio` stub."""
    request = assign_or_return(_prepared("astream", method, request))
    responses: Any = None
    try:
        responses = method(request, **options)
        async for response in responses:
            if response is None:
                return_error(internal_error(_UNDECODABLE))
            yield response
    except (Exception, asyncio.CancelledError) as exception:
        if (error := _failure(exception, request)) is None:
            raise
        return_error(error)
    finally:
        if responses is not None:
            responses.cancel()
    return_if_error(_status_of(request))


def _prepared(helper: str, method: object, request: Any) -> StatusOr[Any]:
    """Return what to give to gRPC: the request, or an `Upload` of the requests."""
    cls: type = type(method)
    right_helper, uploads = _kind_of(cls)
    if right_helper is None:  # a wrapper of the user's, or `stub.Put.with_call`
        uploads = isinstance(request, Iterator | AsyncIterable)
    elif right_helper != helper:  # its failure could be missed
        raise TypeError(
            f"use {right_helper} for a {cls.__name__}: call or acall is for one response, "
            "stream or astream for many, and the second of each for grpc.aio"
        )
    if not uploads or is_error(request):
        return sendable(request, method)
    if helper in ("acall", "astream") and isinstance(request, AsyncIterable):
        return AsyncUpload(request, method)
    return SyncUpload(request, method)


@lru_cache(maxsize=64)
def _kind_of(method: type) -> tuple[str | None, bool]:
    """Return the helper for a class of method, and whether it takes a stream of requests."""
    for helper, (takes_one, takes_many) in _METHODS.items():
        if issubclass(method, takes_one | takes_many):
            return helper, issubclass(method, takes_many)
    return None, False


def _status_of(request: object) -> Status:
    return request.error if isinstance(request, Upload) and request.error is not None else OK


def _failure(exception: BaseException, request: object) -> Error | None:
    """Return the error of a call that raised, or None if the exception is the caller's to see."""
    cancelled = isinstance(exception, asyncio.CancelledError)
    if cancelled and (task := asyncio.current_task()) is not None and task.cancelling():
        return None
    if is_error(status := _status_of(request)):
        return status
    if isinstance(exception, grpc.RpcError):
        return from_rpc_error(exception)
    if cancelled:  # the call was, and not its caller, as when the channel is closed meanwhile
        return cancelled_error("the call was cancelled")
    if isinstance(exception, ValueError | grpc.aio.UsageError) and "closed" in str(exception):
        return cancelled_error("the channel is closed")
    return None
