"""`intercept`: the way for an integration to wrap any kind of function."""

from collections.abc import Callable
from typing import Any

from ._wrap import Manager, Policy, wrap


def intercept(function: Callable[..., Any], manager: Manager, /) -> Callable[..., Any]:
    """Return a function of the same kind, whose every call runs inside a context manager.

    `manager(*args, **kwargs)` is entered before the body starts. It is left when a plain function
    returns, a coroutine finishes, or a generator of either kind ends or is closed. If it gives a
    tuple, that replaces the positional arguments. If it suppresses an exception, the call returns
    None or the generator ends. For it to see errors as exceptions, pass `throws(function)`.
    """
    if not callable(manager):
        raise TypeError(f"manager must be callable, not {type(manager).__name__}")
    policy = Policy()
    policy.manager = manager
    return wrap(function, policy)  # type: ignore[no-any-return]
