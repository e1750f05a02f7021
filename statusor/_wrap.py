"""The wrappers behind `@propagates`, `@catches` and `@throws`, one for each kind of function."""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import aclosing, closing
from functools import partial, update_wrapper
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any, TypeAlias

from ._boundary._throw import value_or_throw
from ._error import Error

__tracebackhide__ = True

Function: TypeAlias = Callable[..., Any]


class Policy:
    """What a decorator does with the exceptions and the results of its function."""

    exceptions: tuple[type[BaseException], ...] = ()
    # Applied to each result and each item.
    finish: Callable[[Any], Any] | None = None

    def recover(self, exception: BaseException) -> Error | None:
        """Return the error for one of `exceptions`, or None to let it pass."""
        return None


def wrap(function: Function, policy: Policy) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrap(function.__func__, policy))
    if not callable(function):
        raise TypeError(f"only a function can be decorated, not {type(function).__name__}")
    if inspect.iscoroutinefunction(function):
        wrapper = _wrap_coroutine(function, policy)
    elif inspect.isgeneratorfunction(function):
        wrapper = _wrap_generator(function, policy)
    elif inspect.isasyncgenfunction(function):
        wrapper = _wrap_async_generator(function, policy)
    else:
        wrapper = _wrap_function(function, policy)
    # The namespace of a class is not the wrapper's to carry.
    updated = () if isinstance(function, type) else ("__dict__",)
    return update_wrapper(wrapper, function, updated=updated)


def policy_of(frame: FrameType) -> Policy | None:
    """Return the policy that `frame` applies, if it is a wrapper's."""
    # By name, since cloudpickle gives a wrapper new code and new globals.
    return frame.f_locals.get("policy") if frame.f_globals.get("__name__") == __name__ else None


def layers(function: object) -> Iterator[FunctionType]:
    """Yield the Python functions that a call of `function` is declared to pass through."""
    for _ in range(sys.getrecursionlimit()):  # `__wrapped__` can form a loop
        if isinstance(function, FunctionType):
            yield function
        elif isinstance(call := getattr(type(function), "__call__", None), FunctionType):  # noqa: B004
            yield call
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif (function := getattr(function, "__wrapped__", None)) is None:
            return


def _wrap_function(function: Function, policy: Policy) -> Function:
    # Behind a plain wrapper, the body that can fail has not run yet when the call returns.
    deferred: dict[type, Callable[[Function, Policy], Function]] = {CoroutineType: _wrap_coroutine}
    for layer in layers(function):
        if inspect.isgeneratorfunction(layer):
            deferred[GeneratorType] = _wrap_generator
        elif inspect.isasyncgenfunction(layer):
            deferred[AsyncGeneratorType] = _wrap_async_generator
    finish = policy.finish

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            if finish is None:
                result = function(*args, **kwargs)
            else:
                result = finish(function(*args, **kwargs))
        except policy.exceptions as exception:
            if not (errors := _errors_for(policy, exception)):
                raise
            return errors.pop()
        if type(result) in deferred:
            return deferred[type(result)](_identity, policy)(result)
        return result

    return wrapper


def _wrap_coroutine(function: Function, policy: Policy) -> Function:
    finish = policy.finish or _identity

    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return finish(await function(*args, **kwargs))
        except policy.exceptions as exception:
            if not (errors := _errors_for(policy, exception)):
                raise
            return errors.pop()

    return wrapper


def _wrap_generator(function: Function, policy: Policy) -> Function:
    finish = policy.finish or _identity

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        sent = thrown = None
        with closing(function(*args, **kwargs)) as inner:
            while True:
                try:
                    # Items are popped from a list, so that the suspended wrapper holds none.
                    items = [inner.send(sent) if thrown is None else inner.throw(thrown)]
                except StopIteration as stop:
                    return finish(stop.value)
                except policy.exceptions as exception:
                    if not (items := _errors_for(policy, exception, thrown)):
                        raise
                    break
                finally:
                    sent = thrown = None
                items = [finish(items.pop())]
                try:
                    sent = yield items.pop()
                except BaseException as exception:
                    thrown = exception
        yield items.pop()

    return wrapper


def _wrap_async_generator(function: Function, policy: Policy) -> Function:
    finish = policy.finish or _identity

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        async with aclosing(function(*args, **kwargs)) as inner:
            step, thrown = _first_step(inner), None
            while True:
                try:
                    items = [await step]
                except StopAsyncIteration:
                    return
                except policy.exceptions as exception:
                    if not (items := _errors_for(policy, exception, thrown)):
                        raise
                    break
                finally:
                    thrown = None
                    del step
                items = [finish(items.pop())]
                try:
                    step = inner.asend((yield items.pop()))
                except BaseException as exception:
                    step, thrown = inner.athrow(exception), exception
        yield items.pop()

    return wrapper


def _errors_for(policy: Policy, exception: BaseException, thrown: object = None) -> list[Error]:
    """Return the error for `exception`, or nothing if it is to pass.

    In a list for the wrapper to pop: the error's cause holds the wrapper's frame.
    """
    if exception is thrown or (error := policy.recover(exception)) is None:
        return []
    if type(thrown) is GeneratorExit:  # it is being closed, so nobody would read an item
        value_or_throw(error)
    return [error]


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    # The wrapper closes `inner`. If the event loop knew of it too, both would close it at once.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _identity(value: Any) -> Any:
    return value
