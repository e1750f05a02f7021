"""Whole checkpoints: every handle in a nest of objects, in one batch."""

from collections.abc import Hashable
from functools import partial
from typing import Any, Literal

import numpy as np

from statusor import StatusOr, assign_or_return, invalid_argument_error, is_error, propagates

from ._batch import Batch, Converter, batch_of
from ._blueprint import Blueprint
from ._deadline import deadline_after
from ._dynamo import is_being_compiled, uncompiled
from ._paths import Path, is_private, spell
from ._pipeline import converter
from ._reuse import overwrite
from ._sources import Array


@propagates
def transfer_tree(
    tree: Any,
    *,
    to: Literal["numpy", "torch"] = "numpy",
    into: Any = None,
    timeout: float | None = None,
) -> StatusOr[Any]:
    """Return a snapshot of `tree`: a deep copy, with a host array in place of each handle.

    Handles are found in any object, and cross in one batch. Types, ties and cycles are kept, and
    nothing that can change is shared with `tree`. `to="torch"` gives CPU tensors, and `timeout`
    bounds the wait for devices, in seconds.

    `into` is an earlier snapshot that is no longer needed. Its arrays are overwritten and reused
    where the path, the shape and the dtype agree.

    An error names the path. What cannot be copied, an unchecked error, and a module in place of
    its state dict are INVALID_ARGUMENT. A tensor that is modified meanwhile is ABORTED.
    """
    if is_being_compiled():
        return uncompiled(transfer_tree)(tree, to=to, into=into, timeout=timeout)
    convert = assign_or_return(converter(to))
    deadline = assign_or_return(deadline_after(timeout))
    blueprint = assign_or_return(Blueprint.of(tree, "tree"))
    paths = blueprint.paths
    batch = assign_or_return(batch_of(blueprint.handles, partial(_name, paths), to))
    firsts, numbers = _find_ties(batch)
    if len(firsts) < len(paths):  # tied weights cross once
        handles = [batch.handles[index] for index in firsts]
        paths = [paths[index] for index in firsts]
        batch = Batch(handles, partial(_name, paths), batch.lender)
    if convert is not None:
        convert = partial(_convert_sparing_numpy, convert, blueprint)
    if into is None:
        arrays = assign_or_return(batch.gather(deadline))
        results = assign_or_return(batch.converted(arrays, convert))
    else:
        olds = assign_or_return(_at_paths(into, paths))
        results = assign_or_return(overwrite(olds, batch, deadline, convert))
    return assign_or_return(blueprint.build(map(results.__getitem__, numbers)))


def _name(paths: list[Path], index: int) -> str:
    return spell("tree", paths[index])


def _find_ties(batch: Batch) -> tuple[list[int], list[int]]:
    """Return where each distinct array first comes, and which of them each handle is."""
    firsts: list[int] = []
    numbers: list[int] = []
    number_by_key: dict[Hashable, int] = {}
    for key in batch.lender.tie_keys(batch.handles):
        if (number := number_by_key.setdefault(key, len(firsts))) == len(firsts):
            firsts.append(len(numbers))
        numbers.append(number)
    return firsts, numbers


def _convert_sparing_numpy(
    convert: Converter, blueprint: Blueprint, arrays: list[Array], handles: list[Any]
) -> list[Any]:
    """A NumPy array stays one if torch lacks its dtype, or if an object's own code uses it."""
    results = convert(arrays, handles)
    places = zip(blueprint.handles, blueprint.paths, strict=True)
    private = {
        id(each) for each, path in places if isinstance(each, np.ndarray) and is_private(path)
    }
    for index, handle in enumerate(handles):
        if isinstance(handle, np.ndarray) and (is_error(results[index]) or id(handle) in private):
            results[index] = arrays[index]
    return results


@propagates
def _at_paths(into: object, paths: list[Path]) -> StatusOr[list[Any]]:
    """Return the handle at each path of `into`, or None where it has none."""
    earlier = assign_or_return(Blueprint.of(into, "into"))
    try:
        by_path = dict(zip(earlier.paths, earlier.handles, strict=True))
        return list(map(by_path.get, paths))
    except TypeError:  # a mapping of the user's has keys that cannot be hashed
        return invalid_argument_error("into needs a tree whose keys are all hashable")
