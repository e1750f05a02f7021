"""A client's stream of requests, which stops at its first error.

gRPC cancels a call whose requests raise, but does not say what they raised. And `grpc.aio` sends
what it cannot serialize as an empty message, so an Error would not even stop it.
"""

from collections.abc import AsyncIterable, Iterable
from typing import Any, Self

from google.protobuf.message import Message

from statusor import Error, StatusError, StatusOr, from_exception, internal_error, is_error


def sendable(request: Any, method: object) -> StatusOr[Any]:
    """Return `request`, or an error if the method takes protobuf messages and it is not one."""
    if not (isinstance(request, Message) or is_error(request)):
        serializer = getattr(method, "_request_serializer", None)  # gRPC has no public name for it
        if getattr(serializer, "__name__", None) == "SerializeToString":
            return internal_error(f"a request must be a message, not {type(request).__name__}")
    return request


class Upload:
    """Passes requests on, and keeps the error that ended them."""

    def __init__(self, method: object) -> None:
        self.error: Error | None = None
        self._method = method

    def _checked(self, request: object) -> object:
        request = sendable(request, self._method)
        if is_error(request):
            self.error = request
            raise StatusError(request)
        return request


class SyncUpload(Upload):
    def __init__(self, requests: Iterable[Any], method: object) -> None:
        super().__init__(method)
        self._requests = iter(requests)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> object:
        try:
            request = next(self._requests)
        except StopIteration as stop:
            if not is_error(request := stop.value):  # a generator can return an error
                raise
        except BaseException as exception:  # SystemExit would end gRPC's thread, and hang the call
            request = from_exception(exception)
        return self._checked(request)


class AsyncUpload(Upload):
    def __init__(self, requests: AsyncIterable[Any], method: object) -> None:
        super().__init__(method)
        self._requests = aiter(requests)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> object:
        try:
            request = await anext(self._requests)
        except StopAsyncIteration:
            raise
        except Exception as exception:
            request = from_exception(exception)
        return self._checked(request)
