"""A tree taken apart: its handles, and the steps that build a copy of it around other arrays.

`copy.deepcopy` cannot do this. It would have to read each object a second time, after the
transfer, and it cannot say where in the tree it failed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from statusor import (
    Code,
    Error,
    StatusOr,
    from_exception,
    invalid_argument_error,
)

from ._clients import is_a, lender_of
from ._dlpack import holds_objects
from ._objects import Parts, restore, split_jax_key, splitter_for
from ._paths import Label, Mark, Path, spell
from ._shared import IMMUTABLE

# Each value of the new tree has a number, since many do not exist until the transfer has ended.
_Slot: TypeAlias = int
# A step that puts a slot's value in a new list or dict, under a key.
_Fill: TypeAlias = tuple[Any, Any, _Slot]
_Reader: TypeAlias = Callable[["Blueprint", Any, Path], _Slot]


class _Call(NamedTuple):
    """A step that calls a function, with arguments that earlier steps have filled in."""

    slot: _Slot | None  # for what it returns
    function: Callable[..., Any]
    arguments: list[Any]
    path: Path


class _Refused(Exception):
    """Ends the reading of a tree, with an error."""

    def __init__(self, error: Error) -> None:
        self.error = error


class Blueprint:
    """The `handles` of a tree, and their `paths`. A tied one is there once for each place."""

    def __init__(self, root: str) -> None:
        self.handles: list[Any] = []
        self.paths: list[Path] = []
        self._root = root
        self._handle_slots: list[_Slot] = []
        self._values: list[Any] = []
        self._steps: list[_Fill | _Call] = []
        self._slot_by_id: dict[int, _Slot] = {}
        self._originals: list[object] = []  # held, so that no id is used twice
        self._readers: dict[type, _Reader] = dict(_BUILT_IN_READERS)
        self._top: list[Any] = []

    @staticmethod
    def of(tree: object, root: str) -> StatusOr[Blueprint]:
        """Read `tree`, which errors call `root`. Nothing in it is read again, but its handles."""
        blueprint = Blueprint(root)
        try:
            blueprint._top = blueprint._new_list([tree], [None])
        except _Refused as refusal:
            return refusal.error
        except RecursionError:
            return invalid_argument_error(
                f"{root} is nested too deeply, or an object in it is made from itself"
            )
        return blueprint

    def build(self, results: Iterable[Any]) -> StatusOr[Any]:
        """Return the new tree, with one of `results` in place of each handle. Call it once."""
        values = self._values
        for slot, result in zip(self._handle_slots, results, strict=True):
            values[slot] = result
        for step in self._steps:
            if not isinstance(step, _Call):
                container, key, slot = step
                container[key] = values[slot]
                continue
            try:
                value = step.function(*step.arguments)
            except Exception as exception:
                return self._cannot_copy(exception, step.path)
            if step.slot is not None:
                values[step.slot] = value
        return self._top[0]

    def _cannot_copy(self, exception: Exception, path: Path) -> Error:
        error = from_exception(exception)
        if error.code is Code.UNKNOWN:
            error = error.with_code(Code.INVALID_ARGUMENT)
        return error.with_context(f"{spell(self._root, path)}: it cannot be copied")

    def _read(self, node: object, path: Path) -> _Slot:
        if (slot := self._slot_by_id.get(id(node))) is not None:
            return slot
        try:
            if (reader := self._readers.get(type(node))) is None:
                reader = self._readers[type(node)] = _reader_for(node)
            return reader(self, node, path)
        except (_Refused, RecursionError):
            raise
        except Exception as exception:  # from the object's own code
            raise _Refused(self._cannot_copy(exception, path)) from None

    def _new_slot(self, original: object, value: object = None) -> _Slot:
        slot = self._slot_by_id[id(original)] = len(self._values)
        self._values.append(value)
        self._originals.append(original)
        return slot

    def _new_list(self, children: Iterable[Any], paths: Iterable[Path]) -> list[Any]:
        """Return a list that will hold a copy of each child."""
        new = list(children)
        for index, path in enumerate(paths):
            if type(new[index]) not in IMMUTABLE:
                self._steps.append((new, index, self._read(new[index], path)))
        return new

    def _call(self, node: object, path: Path, function: Any, arguments: list[Any]) -> _Slot:
        # In a cycle, reading the arguments has reached `node` again, and has added this step.
        if (slot := self._slot_by_id.get(id(node))) is None:
            slot = self._new_slot(node)
            self._steps.append(_Call(slot, function, arguments, path))
        return slot

    def _read_handle(self, node: Any, path: Path) -> _Slot:
        self.handles.append(node)
        self.paths.append(path)
        self._handle_slots.append(slot := len(self._values))
        self._values.append(None)
        return slot

    def _read_list_or_dict(self, node: list[Any] | dict[Any, Any], path: Path) -> _Slot:
        new = node.copy()
        if isinstance(new, dict) and not IMMUTABLE.issuperset(map(type, new)):
            return self._read_object(node, path, splitter_for(node))  # which copies keys too
        slot = self._new_slot(node, new)
        for key, child in new.items() if isinstance(new, dict) else enumerate(new):
            if type(child) not in IMMUTABLE:
                self._steps.append((new, key, self._read(child, (path, key))))
                new[key] = None  # in a cycle, an object's code can see it before it is filled
        return slot

    def _read_tuple(self, node: tuple[Any, ...], path: Path) -> _Slot:
        if IMMUTABLE.issuperset(map(type, node)):
            return self._new_slot(node, node)
        return self._call(node, path, tuple, [self._new_list(node, _indexed(path, node))])

    def _read_object(
        self, node: object, path: Path, split: Callable[[Any], StatusOr[Parts | None]]
    ) -> _Slot:
        parts = split(node)
        if isinstance(parts, Error):
            raise _Refused(parts.with_context(spell(self._root, path)))
        if parts is None:
            return self._new_slot(node, node)
        inside = (path, Mark.PRIVATE) if parts.is_private else path
        arguments = self._new_list(parts.arguments, [(inside, label) for label in parts.labels])
        was_made = id(node) in self._slot_by_id
        slot = self._call(node, path, parts.make, arguments)
        if not was_made and (parts.state is not None or parts.items or parts.pairs):
            self._read_contents(node, parts, path, inside)
        return slot

    def _read_contents(self, node: object, parts: Parts, path: Path, inside: Path) -> None:
        """Add the step that gives a new object its state and its items. They may refer to it."""
        # If the tree holds the object's `__dict__` itself, the copy of that dict may still be
        # incomplete when this step runs. So the new object adopts it, and does not read it.
        shares_dict = id(parts.state) in self._slot_by_id and (
            parts.state is getattr(node, "__dict__", None)
        )
        arguments = self._new_list([node, parts.state], [path, (inside, Mark.STATE)])
        if parts.items or parts.pairs:
            keys = [key for key, _ in parts.pairs]
            arguments += [
                self._new_list(parts.items, _indexed(inside, parts.items)),
                self._new_list(keys, [(inside, Label("<a key>"))] * len(keys)),
                self._new_list([v for _, v in parts.pairs], [(inside, key) for key in keys]),
            ]
        self._steps.append(_Call(None, partial(restore, node, shares_dict), arguments, path))


def _indexed(path: Path, children: Sequence[object]) -> Iterable[Path]:
    return ((path, index) for index in range(len(children)))


def _reader_for(node: object) -> _Reader:
    """Return how to read objects of this class."""
    if lender_of(node) is None:
        split = splitter_for(node)
        return lambda blueprint, node, path: blueprint._read_object(node, path, split)
    if type(node) is np.ndarray:
        return _read_array
    if is_a(node, "jax.Array") and not isinstance(node.dtype, np.dtype):  # type: ignore[attr-defined]
        return lambda blueprint, node, path: blueprint._read_object(node, path, split_jax_key)
    return Blueprint._read_handle


def _read_array(blueprint: Blueprint, array: np.ndarray, path: Path) -> _Slot:
    if holds_objects(array):
        return blueprint._read_object(array, path, splitter_for(array))
    return blueprint._read_handle(array, path)


_BUILT_IN_READERS: dict[type, _Reader] = {
    dict: Blueprint._read_list_or_dict,
    list: Blueprint._read_list_or_dict,
    tuple: Blueprint._read_tuple,
}
