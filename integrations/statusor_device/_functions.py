"""Functions in a tree. One that was made at run time can hold weights, as an object can."""

import gc
import sys
from functools import reduce
from types import FunctionType, ModuleType
from typing import Any

from ._clients import is_a, lender_of


def is_global(function: Any) -> bool:
    """Return whether `function` is found under its own name, so is a part of the program."""
    try:
        module = sys.modules[function.__module__]
        return reduce(getattr, function.__qualname__.split("."), module) is function
    except (AttributeError, KeyError):
        return False


def is_only_code(function: Any) -> bool:
    """Return whether a Python function has no state that a snapshot must copy."""
    return not any(_state_of(function)) or is_global(function)


def _state_of(function: FunctionType) -> list[Any]:
    return [function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)]


def holds_arrays(root: object) -> bool:
    """Return whether an array that can be written is in reach of `root`, other than by a global.

    This is for what a snapshot would share. It asks the garbage collector what each object refers
    to, which works where `pickle` does not.
    """
    pending = [root]
    seen: dict[int, object] = {}  # held, so that no id is used twice
    while pending:
        value = pending.pop()
        if id(value) in seen or issubclass(type(value), type | ModuleType):
            continue
        seen[id(value)] = value
        if callable(value) and is_global(value):
            continue
        if type(value) is FunctionType:
            pending += _state_of(value)
        elif lender_of(value) is None:
            pending += gc.get_referents(value)
        elif not is_a(value, "jax.Array"):
            return True
    return False
