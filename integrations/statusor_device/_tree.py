"""Whole checkpoints: every handle in a nest of containers, in one batch."""

import copy
import sys
from collections import OrderedDict, UserDict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar

import optree

from statusor import Code, StatusOr, assign_or_return, propagates

from ._clients import owner_of
from ._failures import device_error
from ._pipeline import Batch, data_to_tensors

T = TypeVar("T")

# Makes a part of the new tree from the transferred arrays.
_Build: TypeAlias = Callable[[Sequence[Any]], Any]
# Key paths are spelled out only for an error.
_Path: TypeAlias = Callable[[], str]
# A flattened part of the tree. A leaf's place is that part's number and a position in it.
_Part: TypeAlias = tuple[_Path, optree.PyTreeSpec]
_Place: TypeAlias = tuple[int, int]


@propagates
def transfer_tree(
    tree: Any, *, to: Literal["numpy", "torch"] = "numpy", timeout: float | None = None
) -> StatusOr[Any]:
    """Return `tree` with an array in place of each handle. An error names the key path.

    Other leaves and the types of containers are kept. Tied weights stay tied.
    """
    finder = _Finder()
    build = assign_or_return(_attempt(finder.find, tree, lambda: "tree"), "reading the tree")
    arrays = assign_or_return(data_to_tensors(finder.batch, to=to, timeout=timeout))
    return assign_or_return(_attempt(build, arrays), "rebuilding the tree")


def _attempt(step: Callable[..., T], *args: object) -> StatusOr[T]:
    try:
        return step(*args)
    except Exception as exception:  # a cycle, or a node class that fails
        return device_error(exception, default=Code.INVALID_ARGUMENT)


class _Finder:
    def __init__(self) -> None:
        self._parts: list[_Part] = []
        self._places: list[_Place] = []
        self._indices: dict[Hashable, int] = {}
        self._tie_keys: dict[type, Callable[[Any], Hashable] | None] = {}
        self.batch = Batch()
        self.batch.name = partial(_name, self._parts, self._places)

    def find(self, tree: Any, path: _Path) -> _Build:
        """Add the handles in `tree` to the batch."""
        leaves, spec = optree.tree_flatten(tree, _has_attributes)
        part = len(self._parts)
        self._parts.append((path, spec))
        handles: dict[int, int] = {}
        nodes: dict[int, _Build] = {}
        for position, leaf in enumerate(leaves):
            if type(leaf) not in self._tie_keys:
                self._tie_keys[type(leaf)] = _tie_key_for(leaf)
            place = (part, position)
            if (tie_key := self._tie_keys[type(leaf)]) is not None:
                handles[position] = self._add(leaf, tie_key(leaf), place)
            elif (node := self._open(leaf, place)) is not None:
                nodes[position] = node

        def build(arrays: Sequence[Any]) -> Any:
            for position, index in handles.items():
                leaves[position] = arrays[index]
            for position, node in nodes.items():
                leaves[position] = node(arrays)
            return spec.unflatten(leaves)

        return build

    def _add(self, handle: object, key: Hashable, place: _Place) -> int:
        index = self._indices.setdefault(key, len(self.batch))
        if index == len(self.batch):
            self.batch.append(handle)
            self._places.append(place)
        return index

    def _open(self, node: Any, place: _Place) -> _Build | None:
        """Look inside the containers that optree takes for leaves."""
        jax, path = sys.modules.get("jax"), partial(_path, *self._parts[place[0]], place[1])
        if jax and isinstance(node, jax.Array):
            # A typed random key stays one. Its data goes in the batch, to find a failure safely.
            data = jax.random.key_data(node)
            self._add(data, id(data), place)
            return lambda _: jax.device_get(node)
        if jax and type(node) is not OrderedDict and jax.tree_util.is_tree_node(type(node)):
            first = iter([False])  # only the root is no leaf
            pairs, spec = jax.tree.flatten_with_path(node, lambda _: next(first, True))
            builds = [
                self.find(child, partial(_join, path, jax.tree_util.keystr(keys)))
                for keys, child in pairs
            ]
            return lambda arrays: spec.unflatten([build(arrays) for build in builds])
        if isinstance(node, dict | UserDict):
            return partial(_refilled, node, self.find(dict(node), path))
        if isinstance(node, list):
            return partial(_refilled, node, self.find(dict(enumerate(node)), path))
        return None


def _tie_key_for(leaf: Any) -> Callable[[Any], Hashable] | None:
    """Return how to tell handles of this class apart, or None if `leaf` is not to be copied."""
    owner = owner_of(leaf)
    if owner == "torch":
        from ._torch import tie_key

        return tie_key
    if owner == "jax":
        from ._jax import is_key

        return None if is_key(leaf) else id
    return None if owner is None else id


def _has_attributes(node: object) -> bool:
    # A state dict has `_metadata`, which `load_state_dict` reads and optree would drop.
    return type(node) is OrderedDict and bool(vars(node))


def _refilled(container: Any, build_items: _Build, arrays: Sequence[Any]) -> Any:
    result = copy.copy(container)
    for key, value in build_items(arrays).items():
        if value is not container[key]:
            result[key] = value
    return result


def _name(parts: list[_Part], places: list[_Place], index: int) -> str:
    part, position = places[index]
    return _path(*parts[part], position)


def _path(parent: _Path, spec: optree.PyTreeSpec, position: int) -> str:
    return spec.accessors()[position].codify(parent())


def _join(parent: _Path, key: str) -> str:
    return parent() + key
