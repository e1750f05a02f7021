"""Calls that return statuses."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError
from google.rpc import status_pb2

from statusor import Code, Error, StatusOr, from_exception, is_error, propagates, return_error

from ._proto import from_proto
from ._trailer import DETAILS_KEY

T = TypeVar("T")

_STREAMING = (
    grpc.UnaryStreamMultiCallable,
    grpc.StreamStreamMultiCallable,
    grpc.aio.UnaryStreamMultiCallable,
    grpc.aio.StreamStreamMultiCallable,
)
_ASYNC = (grpc.aio.UnaryUnaryMultiCallable, grpc.aio.StreamUnaryMultiCallable)


def from_rpc_error(exception: grpc.RpcError) -> Error:
    """Return the error of a failed call. Details that are junk, or that give another code, are
    left out. It never raises."""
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
    """Call a stub's method that has one response. `options` are gRPC's, such as `timeout`."""
    _refuse(method, _STREAMING + _ASYNC)
    try:
        return method(request, **options)
    except grpc.RpcError as exception:
        return_error(from_rpc_error(exception))


@propagates
async def acall(
    method: Callable[..., Awaitable[T]], request: object, /, **options: Any
) -> StatusOr[T]:
    """Do as `call` does, on a `grpc.aio` stub."""
    _refuse(method, _STREAMING)
    try:
        return await method(request, **options)
    except grpc.RpcError as exception:
        return_error(from_rpc_error(exception))


@propagates
def stream(
    method: Callable[..., Iterable[T]], request: object, /, **options: Any
) -> Generator[T, None, None]:
    """Yield the responses of a streaming method, and last its error. Closing cancels the call."""
    responses: Any = None
    try:
        responses = method(request, **options)
        yield from responses
    except grpc.RpcError as exception:
        return_error(from_rpc_error(exception))
    finally:
        if isinstance(responses, grpc.RpcContext):
            responses.cancel()


@propagates
async def astream(
    method: Callable[..., AsyncIterable[T]], request: object, /, **options: Any
) -> AsyncGenerator[T, None]:
    """Do as `stream` does, on a `grpc.aio` stub."""
    responses: Any = method(request, **options)
    try:
        async for response in responses:
            yield response
    except grpc.RpcError as exception:
        return_error(from_rpc_error(exception))
    finally:
        responses.cancel()


def _refuse(method: object, kinds: tuple[type, ...]) -> None:
    # Such a method returns at once, and its failure would be missed.
    if isinstance(method, kinds):
        raise TypeError(
            f"wrong helper for a {type(method).__name__}: use call or acall for one response, "
            "stream or astream for many, and the second of each for grpc.aio"
        )
