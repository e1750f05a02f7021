"""Makes FastAPI raise the errors that endpoints and dependencies return.

FastAPI takes any result for success, and has no hook that sees one. Wrapping an app's routes would
miss those that are added later or built on demand, and all overrides, and each miss lets a caller
in. But every request hands its endpoint and dependencies to `solve_dependencies` before any of them
runs. So we wrap that function, and wrap them there the first time that they come by.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from functools import cache, partial, update_wrapper, wraps
from typing import Any, Self

from fastapi import routing
from fastapi.dependencies.models import Dependant

from statusor.service import raising


@cache
def raise_returned_errors() -> None:
    solve = vars(routing)["solve_dependencies"]

    @wraps(solve)
    async def solve_dependencies(
        *, dependant: Dependant, dependency_overrides_provider: Any = None, **options: Any
    ) -> Any:
        _wrap_all(dependant)
        provider = dependency_overrides_provider
        if provider and provider.dependency_overrides:
            provider = _Overrides(provider.dependency_overrides)
        return await solve(dependant=dependant, dependency_overrides_provider=provider, **options)

    vars(routing)["solve_dependencies"] = solve_dependencies


def _wrap_all(dependant: Dependant) -> None:
    if type(dependant.call) is not _Raising:
        for dependency in dependant.dependencies:
            _wrap_all(dependency)
        if dependant.call is not None:  # last, since it says that the rest is done
            dependant.call = _Raising(dependant.call)


class _Raising(partial[Any]):
    """A callable under `@throws`, which FastAPI cannot tell from the original.

    FastAPI looks through a partial to decide whether to await a call. If it got that wrong, an
    async check would never run. It also finds cached results and overrides by equality.
    """

    __wrapped__: Callable[..., Any]
    _throwing: Callable[..., Any]
    _yields: bool
    _is_async: bool

    def __new__(cls, call: Callable[..., Any]) -> Self:
        if isinstance(call, cls):
            return call
        self = super().__new__(cls, call)
        # Tracers mark the functions that they have wrapped, and would otherwise wrap this again.
        update_wrapper(self, call, updated=("__dict__",) if inspect.isfunction(call) else ())
        inner = _innermost(call)
        self._yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        self._is_async = inspect.iscoroutinefunction(inner)
        # `raising` watches a generator only if it can see that the function makes one.
        declared = wraps(inner)(lambda *a, **k: call(*a, **k)) if self._yields else call
        self._throwing = raising(declared)
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._throwing(*args, **kwargs)
        # FastAPI also waits for what a decorator may give in place of a coroutine or a generator.
        if self._is_async and not inspect.iscoroutine(result) and inspect.isawaitable(result):
            return _awaited(result)
        if self._yields:
            if isinstance(result, AbstractAsyncContextManager):
                return _entered_async(result)
            if isinstance(result, AbstractContextManager):
                return _entered(result)
        return result

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ == (other.__wrapped__ if isinstance(other, _Raising) else other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


def _innermost(call: Any) -> Callable[..., Any]:
    """Look through decorators, partials and callable objects, as FastAPI does."""
    call = inspect.unwrap(call)
    if isinstance(call, partial):
        return _innermost(call.func)
    return call if inspect.isroutine(call) or inspect.isclass(call) else _innermost(call.__call__)


@raising
async def _awaited(future: Awaitable[Any]) -> Any:
    return await future


@contextmanager
@raising
def _entered(manager: AbstractContextManager[Any]) -> Iterator[Any]:
    with manager as value:
        yield value


@asynccontextmanager
@raising
async def _entered_async(manager: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    async with manager as value:
        yield value


class _Overrides:
    """While an app has any override, FastAPI finds each dependency anew, through this `get`."""

    def __init__(self, overrides: Mapping[Any, Callable[..., Any]]) -> None:
        self._overrides = overrides

    @property
    def dependency_overrides(self) -> Self:
        return self

    def get(self, call: Callable[..., Any], default: Callable[..., Any]) -> _Raising:
        return _Raising(self._overrides.get(call, default))
