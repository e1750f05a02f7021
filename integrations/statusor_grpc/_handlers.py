"""Wraps the method handlers of both kinds of server."""

import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, TypeAlias

import grpc

from statusor import OK, Error, intercept, internal_error, is_error, raised_error
from statusor.service import raising

Behaviour: TypeAlias = Callable[..., Any]

# gRPC reads these from a handler. The stock health service sets both.
_OPTIONS = ("experimental_non_blocking", "experimental_thread_pool")
# A generic handler may accept any name that a client sends.
_MOST_METHODS = 4096


class Handlers:
    """Keeps the wrapped handler of each method, since wrapping takes as long as a small call."""

    def __init__(self, wrap: Callable[[Any], Any]) -> None:
        self._wrap = wrap
        self._by_method: dict[str, tuple[Any, Any]] = {}

    def wrapped(self, method: str, handler: Any) -> Any:
        """`handler` is what the later interceptors gave: a handler, None, or an error."""
        if handler is None:
            return None
        if is_error(handler):
            return self._wrap(_failing_with(handler))
        known = self._by_method.get(method)
        if known is None or known[0] != handler:
            if len(self._by_method) >= _MOST_METHODS:
                self._by_method.clear()
            known = self._by_method[method] = (handler, self._wrap(handler))
        return known[1]

    def failed(self, exception: BaseException) -> Any:
        """Return a handler for what a later interceptor raised, or raise a true interruption."""
        if (error := raised_error(exception)) is not None:
            return self._wrap(_failing_with(error))
        if not isinstance(exception, Exception):
            raise exception
        return self._wrap(_failing_with(exception))


def behaviour_of(handler: Any) -> Behaviour:
    behaviour: Behaviour = getattr(handler, _arity(handler))
    return behaviour


def with_behaviour(handler: Any, behaviour: Behaviour) -> Any:
    make = getattr(grpc, f"{_arity(handler)}_rpc_method_handler")
    return make(behaviour, handler.request_deserializer, handler.response_serializer)


def is_async(behaviour: Behaviour) -> bool:
    return inspect.iscoroutinefunction(behaviour) or inspect.isasyncgenfunction(behaviour)


def managed(
    handler: Any, manager: Callable[..., AbstractContextManager[Any]], *, returns_iterator: bool
) -> Any:
    """Return a handler that runs inside `manager`, which sees each error as an exception."""
    original = behaviour_of(handler)
    behaviour = _as_generator(original) if returns_iterator else original
    behaviour = intercept(raising(behaviour), manager)
    for name in _OPTIONS:
        if hasattr(original, name):
            setattr(behaviour, name, getattr(original, name))
    return with_behaviour(handler, behaviour)


def _as_generator(behaviour: Behaviour) -> Behaviour:
    """Any iterator will do for gRPC, but only a generator function is watched to its end."""

    @wraps(behaviour, updated=())
    def responses(request: object, context: object) -> Generator[object, None, object]:
        result = behaviour(request, context)
        if is_error(result):
            return result
        items = iter(result)
        try:
            # `raising` would turn OK into None, which gRPC takes for the end of the stream.
            while (item := next(items)) is not OK:
                yield item
        except StopIteration as stop:
            return stop.value
        finally:
            if inspect.isgenerator(items):
                items.close()
        return internal_error("the handler yielded OK, which is not a response")

    return responses


def _failing_with(failure: Error | Exception) -> Any:
    def fail(requests: object, context: object) -> Any:
        if isinstance(failure, Exception):
            raise failure
        return failure

    return grpc.stream_stream_rpc_method_handler(fail)  # this arity can answer any call


def _arity(handler: Any) -> str:
    request = "stream" if handler.request_streaming else "unary"
    return f"{request}_stream" if handler.response_streaming else f"{request}_unary"
