"""Whole checkpoints: every handle in a nest of objects, in one batch."""

from typing import Any, Literal

import numpy as np

from statusor import (
    OK,
    Status,
    StatusOr,
    assign_or_return,
    catches,
    is_error,
    propagates,
    return_if_error,
)

from ._batch import Batch, batch_of
from ._blueprint import Blueprint
from ._clients import DTENSOR, is_a
from ._deadline import deadline_after
from ._paths import Mark, Path, steps_of
from ._pipeline import Converter, converter
from ._reuse import reusable
from ._sources import Array, Loan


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
    if into is None:
        arrays = assign_or_return(batch.gather(deadline))
        results = assign_or_return(_results(blueprint, arrays, convert))
    else:
        olds = assign_or_return(_at_paths(into, blueprint.paths))
        results = assign_or_return(_overwrite(olds, blueprint, batch, deadline, convert))
    return assign_or_return(blueprint.build(results))


@propagates
def _results(
    blueprint: Blueprint, arrays: list[Array], convert: Converter | None
) -> StatusOr[list[Any]]:
    if convert is None:
        return arrays
    results: list[Any] = []
    for array, handle, path in zip(arrays, blueprint.handles, blueprint.paths, strict=True):
        result = convert(array, handle)
        # A NumPy array stays one if torch lacks its dtype, or if an object's own code uses it.
        if isinstance(handle, np.ndarray) and (is_error(result) or _is_private(path)):
            result = array
        result = assign_or_return(result, lambda: blueprint.name(len(results)))
        results.append(result)
    return results


def _is_private(path: Path) -> bool:
    return any(step is Mark.PRIVATE for step in steps_of(path))


@propagates
def _at_paths(into: object, paths: list[Path]) -> StatusOr[list[Any]]:
    """Return the handle at each path of `into`, or None where it has none."""
    earlier = assign_or_return(Blueprint.of(into, "into"))
    by_path = dict(zip(earlier.paths, earlier.handles, strict=True))
    by_path.update((path, earlier.handles[index]) for path, index in earlier.ties)
    return list(map(by_path.get, paths))


@propagates
def _overwrite(
    olds: list[Any],
    blueprint: Blueprint,
    batch: Batch,
    deadline: float | None,
    convert: Converter | None,
) -> StatusOr[list[Any]]:
    """Transfer into `olds` where they fit. All else that can fail is done before that."""
    loans: list[Loan] = assign_or_return(batch.gather(deadline, lambda loan: loan))
    reused = reusable(olds, loans)
    arrays = []
    for index, (loan, out) in enumerate(zip(loans, reused, strict=True)):
        array = _new_copy(loan) if out is None else out
        if is_error(array):
            return array.with_context(batch.name(index))
        arrays.append(array)
    results = assign_or_return(_results(blueprint, arrays, convert))

    for index, (loan, out) in enumerate(zip(loans, reused, strict=True)):
        if out is not None:
            if is_error(status := _write(loan, out)):
                return status.with_context(batch.name(index))
            # A DTensor is made anew, since its placements may have changed.
            if type(results[index]) is type(old := olds[index]) and not is_a(old, DTENSOR):
                results[index] = old
    return_if_error(batch.check_unchanged())
    return results


@catches(Exception)
def _new_copy(loan: Loan) -> Array:
    return loan.copy()


@catches(Exception)
def _write(loan: Loan, out: Array) -> Status:
    if isinstance(loan, np.ndarray):
        out[...] = loan
    else:
        loan.copy_to(out)
    return OK
