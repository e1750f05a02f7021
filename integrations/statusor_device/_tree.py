"""Whole checkpoints: every handle in a nest of objects, in one batch."""

from typing import Any, Literal

import numpy as np

from statusor import StatusOr, assign_or_return, is_error, propagates

from ._batch import Converter, batch_of
from ._blueprint import Blueprint
from ._deadline import deadline_after
from ._paths import Path, is_private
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
    convert = assign_or_return(converter(to))
    deadline = assign_or_return(deadline_after(timeout))
    blueprint = assign_or_return(Blueprint.of(tree, "tree"))
    batch = assign_or_return(batch_of(blueprint.handles, blueprint.name, to))
    if convert is not None:
        convert = _sparing_numpy(convert, blueprint)
    if into is None:
        arrays = assign_or_return(batch.gather(deadline))
        results = assign_or_return(batch.converted(arrays, convert))
    else:
        olds = assign_or_return(_at_paths(into, blueprint.paths))
        results = assign_or_return(overwrite(olds, batch, deadline, convert))
    return assign_or_return(blueprint.build(results))


def _sparing_numpy(convert: Converter, blueprint: Blueprint) -> Converter:
    """A NumPy array stays one if an object's own code uses it, or if torch lacks its dtype."""
    private = {
        id(handle): is_private(path)
        for handle, path in zip(blueprint.handles, blueprint.paths, strict=True)
        if isinstance(handle, np.ndarray)
    }

    def convert_or_keep(array: Array, handle: object) -> StatusOr[Any]:
        if id(handle) not in private:
            return convert(array, handle)
        return (
            array if private[id(handle)] or is_error(tensor := convert(array, handle)) else tensor
        )

    return convert_or_keep if private else convert


@propagates
def _at_paths(into: object, paths: list[Path]) -> StatusOr[list[Any]]:
    """Return the handle at each path of `into`, or None where it has none."""
    earlier = assign_or_return(Blueprint.of(into, "into"))
    by_path = dict(zip(earlier.paths, earlier.handles, strict=True))
    by_path.update((path, earlier.handles[index]) for path, index in earlier.ties)
    return list(map(by_path.get, paths))
