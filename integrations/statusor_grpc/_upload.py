"""A client's stream of requests, which stops at its first error.

gRPC cancels a call whose requests raise, but does not say what they raised. And `grpc.aio` sends
what it cannot serialize as an empty message, so an Error would not even stop it.
"""

from collections.abc import AsyncIterable, Iterable
from typing import Any, Self

from statusor import Error, StatusError, from_exception, is_error


class Upload:
    """Passes requests on, and keeps the error that ended them."""

    error: Error | None = None

    def _checked(self, request: object) -> object:
        if is_error(request):
            self.error = request
            raise StatusError(request)
        return request


class SyncUpload(Upload):
    def __init__(self, requests: Iterable[Any]) -> None:
        self._requests = iter(requests)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> object:
        try:
            request = next(self._requests)
        except StopIteration as stop:
            self._checked(stop.value)  # a generator can return an error
            raise
        except BaseException as exception:  # SystemExit would end gRPC's thread, and hang the call
            request = from_exception(exception)
        return self._checked(request)


class AsyncUpload(Upload):
    def __init__(self, requests: AsyncIterable[Any]) -> None:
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
