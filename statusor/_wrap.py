"""The wrappers behind every decorator, one for each kind of function.

A traceback keeps its frames alive, with their variables. An error keeps its cause alive, and the
cause's traceback runs through the wrapper. A wrapper that ended with that error in a variable
would so close a cycle, and only the garbage collector could free the tensors in it. That is why
variables are deleted in `finally`, here and wherever else an error is raised or returned.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import AbstractContextManager, aclosing, closing, nullcontext
from functools import partial, update_wrapper
from itertools import islice
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any, TypeAlias

from ._error import Error

__tracebackhide__ = True

Function: TypeAlias = Callable[..., Any]
Manager: TypeAlias = Callable[..., AbstractContextManager[tuple[Any, ...] | None]]


class Signal(Exception):
    """Carries an error, `args[0]`, to one decorator. The others let it pass."""


class Policy:
    """What a decorator does with the calls, the exceptions and the results of its function."""

    # Entered around each call, with its arguments. It may give others.
    manager: Manager | None = None
    # Applied to each result and each item.
    finish: Callable[[Any], Any] | None = None
    exceptions: tuple[type[BaseException], ...] = ()

    def recover(self, exception: BaseException) -> Error | None:
        """Return the error for one of `exceptions`, or None to let it pass."""
        return None

    def unread(self, error: Error) -> None:
        """Raise for the error of a generator that is being closed, or let its exception pass."""


def wrap(function: Function, policy: Policy, like: Function | None = None) -> Any:
    """Return `function` under `policy`, with the kind and the name of `like`, or else its own."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrap(function.__func__, policy))
    if not callable(function):
        raise TypeError(f"only a function can be decorated, not {type(function).__name__}")
    like = function if like is None else like
    if inspect.iscoroutinefunction(like):
        wrapper = _wrap_coroutine(function, policy)
    elif inspect.isgeneratorfunction(like):
        wrapper = _wrap_generator(function, policy)
    elif inspect.isasyncgenfunction(like):
        wrapper = _wrap_async_generator(function, policy)
    else:
        wrapper = _wrap_function(function, policy)
    # The namespace of a class is not the wrapper's to carry.
    updated = () if isinstance(like, type) else ("__dict__",)
    return update_wrapper(wrapper, like, updated=updated)


def is_wrapper(frame: FrameType) -> bool:
    # By name, since cloudpickle gives a wrapper new code and new globals.
    return frame.f_globals.get("__name__") == __name__


def policy_of(frame: FrameType) -> Policy | None:
    """Return the policy that `frame` applies, if it is a wrapper's."""
    return frame.f_locals.get("policy") if is_wrapper(frame) else None


def layers(function: object) -> Iterator[FunctionType]:
    """Yield the Python functions that a call of `function` is declared to pass through."""
    pending = [function]
    for each in islice(pending, sys.getrecursionlimit()):  # `__wrapped__` can form a loop
        if isinstance(each, FunctionType):
            yield each
        elif isinstance(call := getattr(type(each), "__call__", None), FunctionType):  # noqa: B004
            pending.append(call)
        if isinstance(each, partial):
            pending.append(each.func)
        elif inspect.ismethod(each):
            pending.append(each.__func__)
        elif (inner := getattr(each, "__wrapped__", None)) is not None:
            pending.append(inner)


def _wrap_function(function: Function, policy: Policy) -> Function:
    # A plain function can return a coroutine or a generator, whose body has not run yet.
    lazy: dict[type, Callable[[Function, Policy], Function]] = {CoroutineType: _wrap_coroutine}
    for layer in layers(function):
        if inspect.isgeneratorfunction(layer):
            lazy[GeneratorType] = _wrap_generator
        elif inspect.isasyncgenfunction(layer):
            lazy[AsyncGeneratorType] = _wrap_async_generator
    finish, manager = policy.finish, policy.manager

    def managed(*args: Any, **kwargs: Any) -> Any:
        assert manager is not None
        with manager(*args, **kwargs) as replaced:
            return function(*(args if replaced is None else replaced), **kwargs)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            if finish is None:
                result = function(*args, **kwargs)
            else:
                result = finish(function(*args, **kwargs))
        except policy.exceptions as exception:
            try:
                if (result := policy.recover(exception)) is None:
                    raise
                return result
            finally:
                result = None
        if type(result) in lazy:
            return lazy[type(result)](_identity, policy)(result)
        return result

    return wrapper if manager is None else managed


def _wrap_coroutine(function: Function, policy: Policy) -> Function:
    finish, manager = policy.finish or _identity, policy.manager

    async def managed(*args: Any, **kwargs: Any) -> Any:
        assert manager is not None
        with manager(*args, **kwargs) as replaced:
            return await function(*(args if replaced is None else replaced), **kwargs)

    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return finish(await function(*args, **kwargs))
        except policy.exceptions as exception:
            try:
                if (error := policy.recover(exception)) is None:
                    raise
                return error
            finally:
                error = None

    return wrapper if manager is None else managed


def _wrap_generator(function: Function, policy: Policy) -> Function:
    finish, manager = policy.finish, policy.manager or _no_manager

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        item = sent = thrown = None
        with (
            manager(*args, **kwargs) as replaced,
            closing(function(*(args if replaced is None else replaced), **kwargs)) as inner,
        ):
            while True:
                try:
                    item = inner.send(sent) if thrown is None else inner.throw(thrown)
                except StopIteration as stop:
                    return stop.value if finish is None else finish(stop.value)
                except policy.exceptions as exception:
                    if (item := _last_item(policy, exception, thrown)) is None:
                        raise
                    break
                finally:
                    sent = thrown = None
                # `(item, item := None)[0]` reads the variable and clears it. `finally` would
                # clear it only after the pause, and the item may be a large batch.
                if finish is not None:
                    item = finish((item, item := None)[0])
                try:
                    sent = yield (item, item := None)[0]
                except BaseException as exception:
                    thrown = exception
        if item is not None:
            yield (item, item := None)[0]

    return wrapper


def _wrap_async_generator(function: Function, policy: Policy) -> Function:
    finish, manager = policy.finish, policy.manager or _no_manager

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        item = thrown = None
        with manager(*args, **kwargs) as replaced:
            async with aclosing(
                function(*(args if replaced is None else replaced), **kwargs)
            ) as inner:
                step = _first_step(inner)
                while True:
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    except policy.exceptions as exception:
                        if (item := _last_item(policy, exception, thrown)) is None:
                            raise
                        break
                    finally:
                        step = thrown = None
                    if finish is not None:
                        item = finish((item, item := None)[0])
                    try:
                        step = inner.asend((yield (item, item := None)[0]))
                    except BaseException as exception:
                        step, thrown = inner.athrow(exception), exception
        if item is not None:
            yield (item, item := None)[0]

    return wrapper


def _last_item(policy: Policy, exception: BaseException, thrown: object) -> Error | None:
    """Return the error that ends a generator, or None if the exception is to pass."""
    if exception is thrown or (error := policy.recover(exception)) is None:
        return None
    if type(thrown) is GeneratorExit:  # it is being closed, so nobody would read an item
        policy.unread(error)
        return None
    return error


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    # The wrapper closes `inner`. If the event loop knew of it too, both would close it at once.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _no_manager(*args: object, **kwargs: object) -> nullcontext[None]:
    return nullcontext()


def _identity(value: Any) -> Any:
    return value
