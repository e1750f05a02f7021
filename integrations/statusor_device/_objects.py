"""Taking any object apart and putting it together again, by the protocol of `copy` and `pickle`."""

import copy
import copyreg
import dataclasses
import operator
import sys
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from functools import WRAPPER_ASSIGNMENTS, cache, lru_cache, partial
from types import CellType, FunctionType, MappingProxyType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from statusor import Code, Error, StatusOr, invalid_argument_error

from ._clients import is_a, is_proxy
from ._paths import Label
from ._shared import holds_arrays, is_constant, is_global, is_jax_wrapper, is_only_code

_HAVE_STATE_DICTS = (
    "torch.nn.Module",
    "torch.optim.Optimizer",
    "torch.optim.lr_scheduler.LRScheduler",
)
_CONTAINERS = (Mapping, Sequence, Set, SimpleNamespace)


class Parts(NamedTuple):
    """An object taken apart. `make(*arguments)` starts a copy, and `restore` completes it."""

    make: Callable[..., Any]
    arguments: Sequence[Any]
    # What a path calls each argument.
    labels: Sequence[Label]
    # As `__reduce__` gives them: the state, the items to append, and the keys and values to set.
    state: Any = None
    items: Sequence[Any] = ()
    pairs: Sequence[tuple[Any, Any]] = ()
    # Whether it has code that uses what it holds. If so, a NumPy array in it must stay one.
    is_private: bool = False


def splitter_for(value: object) -> Callable[[Any], StatusOr[Parts | None]]:
    """Return a function that takes apart any object of `value`'s class.

    That function gives the parts, or None if a snapshot may share the object, or a refusal.
    """
    if (split := _SPLITTERS.get(type(value))) is not None:
        return split
    if is_proxy(value):  # the next of its class may stand for something else
        return partial(_split, is_private=True)
    if any(is_a(value, path) for path in _HAVE_STATE_DICTS):
        return _refuse_module
    if is_constant(value):
        return _keep
    if is_a(value, "torch.Generator"):  # its state must stay a tensor
        return lambda generator: Parts(partial(copy.copy, copy.deepcopy(generator)), [], [])
    if _is_jax_node(value):
        # Layers mostly have the same static data, so each is searched once in a tree.
        return partial(_split_jax_node, holds_arrays=cache(holds_arrays))
    if is_jax_wrapper(value):
        return _keep_wrapper
    is_container = isinstance(value, _CONTAINERS) or dataclasses.is_dataclass(value)
    return partial(_split, is_private=not is_container)


def _keep(value: object) -> None:
    return None


def _keep_wrapper(wrapper: object) -> Error | None:
    """A function under `jit` or `functools.cache` cannot be copied, so it must hold no weights."""
    if is_global(wrapper) or not holds_arrays(getattr(wrapper, "__wrapped__", None)):
        return None
    return invalid_argument_error("it cannot be copied, and what it wraps holds arrays")


def _refuse_weak(proxy: object) -> Error:
    return invalid_argument_error("it cannot be copied: it is a weak reference")


def _refuse_error(error: Error) -> Error:
    return error.with_code(Code.INVALID_ARGUMENT).with_context("it is an unchecked error")


def _refuse_module(module: object) -> Error:
    return invalid_argument_error(f"pass the state_dict() of this {type(module).__name__}")


def _split(value: Any, is_private: bool) -> StatusOr[Parts | None]:
    reduce = copyreg.dispatch_table.get(type(value))
    reduced: Any = value.__reduce_ex__(4) if reduce is None else reduce(value)
    if isinstance(reduced, str):  # the name of a global, or of the function that it wraps
        return _keep_wrapper(value)
    make, arguments = reduced[:2]
    state, items, pairs = (*reduced[2:], None, None, None)[:3]
    if not (isinstance(make, type) or is_global(make)):  # it can hold state too
        make, arguments = operator.call, (make, *arguments)
    cls: type = type(value)
    labels = _labels(cls, len(arguments))
    return Parts(make, arguments, labels, state, [*(items or ())], [*(pairs or ())], is_private)


def _split_function(function: FunctionType) -> Parts | None:
    """The copy has the same code and globals, and its own closure, defaults and attributes."""
    if is_only_code(function):
        return None

    def make(*cells: CellType) -> FunctionType:
        new = FunctionType(function.__code__, function.__globals__, closure=cells)
        for name in WRAPPER_ASSIGNMENTS:  # its names, docstring and annotations
            setattr(new, name, getattr(function, name))
        return new

    labels = [Label(f"<closure {variable}>") for variable in function.__code__.co_freevars]
    defaults = {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}
    state = vars(function), defaults
    return Parts(make, function.__closure__ or (), labels, state, is_private=True)


def _split_cell(cell: CellType) -> Parts:
    """A cell is one variable of a closure. Several functions can share it."""
    try:
        return Parts(CellType, [], [], (None, {"cell_contents": cell.cell_contents}))
    except ValueError:  # it has not been assigned
        return Parts(CellType, [], [])


def _split_method(method: MethodType) -> Parts:
    # `pickle` looks it up by name, which misses one that was attached to an instance.
    labels = [Label(".__func__"), Label(".__self__")]
    return Parts(MethodType, [method.__func__, method.__self__], labels, is_private=True)


_SPLITTERS: dict[type, Callable[[Any], StatusOr[Parts | None]]] = {
    object: _keep,
    Error: _refuse_error,
    weakref.ProxyType: _refuse_weak,
    weakref.CallableProxyType: _refuse_weak,
    FunctionType: _split_function,
    CellType: _split_cell,
    MethodType: _split_method,
    MappingProxyType: lambda proxy: Parts(MappingProxyType, [dict(proxy)], [Label()]),
}


@lru_cache
def _labels(cls: type, count: int) -> list[Label]:
    """Name a constructor's arguments. Those of a named tuple or a dataclass end with its fields."""
    fields = getattr(cls, "_fields", ()) if issubclass(cls, tuple) else ()
    if dataclasses.is_dataclass(cls) and count > 1:
        fields = [field.name for field in dataclasses.fields(cls)]
    named = [Label(f".{field}") for field in fields] if len(fields) <= count else []
    return [Label(f"<argument {index}>") for index in range(count - len(named))] + named


def restore(
    original: Any,
    shares_dict: bool,
    new: Any,
    state: Any,
    items: Sequence[Any] = (),
    keys: Sequence[Any] = (),
    values: Sequence[Any] = (),
) -> None:
    """Complete `new`, a copy of `original`. With `shares_dict`, `state` becomes its `__dict__`."""
    if getattr(new, "__dict__", new) is getattr(original, "__dict__", original):
        raise TypeError("its class has one instance, or one state for all instances")
    if shares_dict:
        object.__setattr__(new, "__dict__", state)
    elif state is not None:
        _set_state(new, state)
    for item in items:
        new.append(item)
    for key, value in zip(keys, values, strict=True):
        new[key] = value
    if isinstance(new, dict) and dict.__len__(new) < len(keys):
        raise ValueError("two of its keys become one, as tied tensors do")


def _set_state(new: Any, state: Any) -> None:
    if hasattr(type(new), "__setstate__"):
        new.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        vars(new).update(attributes)
    for name, value in (slots or {}).items():
        object.__setattr__(new, name, value)


def split_jax_key(key: Any) -> Parts:
    """A typed random key stays one. Its data goes in the batch, which finds a failure safely."""
    jax = sys.modules["jax"]
    impl = jax.random.key_impl(key)

    def make(data: Any) -> Any:
        return jax.device_get(jax.random.wrap_key_data(np.asarray(data), impl=impl))

    return Parts(make, [jax.random.key_data(key)], [Label()])


def _is_jax_node(value: object) -> bool:
    # JAX knows these three too, but would drop their attributes or sort their keys.
    if "jax" not in sys.modules or isinstance(value, tuple | OrderedDict | defaultdict):
        return False
    return type(value) is not dict and _jax_children(value)[1].node_data() is not None


def _jax_children(node: object) -> Any:
    """Flatten one level. JAX asks about `node` first, and is told that all else is a leaf."""
    is_leaf = iter([False])
    return sys.modules["jax"].tree.flatten_with_path(node, lambda _: next(is_leaf, True))


def _split_jax_node(node: object, holds_arrays: Callable[[Any], bool]) -> StatusOr[Parts | None]:
    """Keep a node's static data unless it can change, since JAX tells structures apart by it."""
    children, structure = _jax_children(node)
    try:
        hash(static := structure.node_data())
    except TypeError:
        return _split(node, is_private=False)
    if holds_arrays(static):  # a closure or a plain object has a hash, whatever it holds
        return _split(node, is_private=False)
    labels = [Label(sys.modules["jax"].tree_util.keystr(path)) for path, _ in children]
    return Parts(lambda *leaves: structure.unflatten(leaves), [c for _, c in children], labels)
