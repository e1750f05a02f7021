"""`@propagates`: recompile the function where that is provably safe, else wrap it."""

import os
from functools import update_wrapper
from types import FunctionType
from typing import Any

from .._signatures import widens
from .._wrap import wrap
from ._inline import inlined_code
from ._nodes import HELPERS
from ._signal import Propagate


@widens
def propagates(function: Any, /) -> Any:
    """Let `assign_or_return`, `return_if_error` and `return_error` leave this function.

    It takes a function, a method, a coroutine or a generator. The return type gains `| Error`, and
    a generator yields the error as its last item. What cannot be called is a TypeError.
    """
    if isinstance(function, staticmethod | classmethod):
        return type(function)(propagates(function.__func__))
    code = inlined_code(function) if _may_recompile(function) else None
    if code is None:
        return wrap(function, Propagate(function))
    function.__globals__.update(HELPERS)
    recompiled = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    recompiled.__kwdefaults__ = function.__kwdefaults__
    return update_wrapper(recompiled, function)


def _may_recompile(function: object) -> bool:
    return (
        type(function) is FunctionType
        and not hasattr(function, "__wrapped__")
        and os.environ.get("STATUSOR_INLINE") != "0"
    )
