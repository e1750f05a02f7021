"""`@propagates`: recompile the function where that is provably safe, else wrap it."""

import inspect
import os
from functools import update_wrapper
from types import FunctionType
from typing import Any

from .._signatures import widens
from .._wrap import wrap
from ._inline import inlined_code
from ._signal import Propagate, is_recompiled

# Only a wrapper can tell that a generator is being closed.
_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


@widens
def propagates(function: Any, /) -> Any:
    """Let `assign_or_return`, `return_if_error` and `return_error` leave this function.

    The return type gains `| Error`. A generator yields the error as its last item.
    """
    if isinstance(function, staticmethod | classmethod):
        return type(function)(propagates(function.__func__))
    if type(function) is FunctionType and is_recompiled(function.__code__):
        return function
    code = inlined_code(function) if _may_recompile(function) else None
    if code is None:
        return wrap(function, Propagate(function))
    recompiled = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    recompiled.__kwdefaults__ = function.__kwdefaults__
    return update_wrapper(recompiled, function)


def _may_recompile(function: object) -> bool:
    return (
        type(function) is FunctionType
        and not hasattr(function, "__wrapped__")
        and not function.__code__.co_flags & _GENERATOR_FLAGS
        and os.environ.get("STATUSOR_INLINE") != "0"
    )
