"""What a snapshot may share with its source: constants, and code that holds no weights."""

import gc
import sys
from enum import Enum
from functools import reduce
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ._clients import is_a, is_proxy, lender_of

IMMUTABLE = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONSTANTS = (type, ModuleType, Enum, np.dtype, np.number, np.bool)
# These name devices. They never change, and they cannot be copied.
_PLACES = (
    "jax.Device",
    "jax.sharding.Mesh",
    "jax.sharding.Sharding",
    "torch.distributed.device_mesh.DeviceMesh",
)


def is_constant(value: object) -> bool:
    if type(value) is object:  # a sentinel, which has nothing but its identity
        return True
    return isinstance(value, _CONSTANTS) or any(is_a(value, path) for path in _PLACES)


def is_jax_wrapper(value: object) -> bool:
    """Return whether `value` is a function under `jit`, `custom_jvp` or their like."""
    return callable(value) and type(value).__module__.startswith(("jax.", "jaxlib."))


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
    """Return whether `root` leads to an array that can be written, other than through a global.

    It asks the garbage collector what each object refers to, which works where `pickle` does not.
    """
    pending = [root]
    seen: dict[int, object] = {}  # held, so that no id is used twice
    while pending:
        value = pending.pop()
        if type(value) in IMMUTABLE or id(value) in seen:
            continue
        seen[id(value)] = value
        if type(value) is tuple or is_proxy(value):
            pending += gc.get_referents(value)
        elif is_constant(value) or (callable(value) and is_global(value)):
            continue
        elif type(value) is FunctionType:
            pending += _state_of(value)
        elif is_jax_wrapper(value) and hasattr(value, "__wrapped__"):
            pending.append(value.__wrapped__)  # and not its caches
        elif lender_of(value) is None:
            pending += gc.get_referents(value)
        elif not is_a(value, "jax.Array"):
            return True
    return False
