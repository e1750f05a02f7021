"""Handles in, arrays out. Each step returns a status, and none of them raises."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from statusor import (
    Code,
    Error,
    StatusOr,
    assign_or_return,
    from_exception,
    invalid_argument_error,
    propagates,
)

from ._batch import Converter, batch_of
from ._cast import caster, target_dtype
from ._clients import get_client, lender_of
from ._deadline import deadline_after
from ._dynamo import is_being_compiled, uncompiled
from ._sources import Array

if TYPE_CHECKING:
    import torch

_BY_POSITION = "handle {}".format


@propagates
def transfer_from_device(
    handles: Iterable[object], timeout: float | None = None
) -> StatusOr[list[Array]]:
    """Copy `handles` to new NumPy arrays, in order, all or nothing.

    `timeout` bounds the wait for devices, in seconds. An error names the handle that failed.
    A tensor that is modified before the transfer ends is ABORTED.
    """
    return assign_or_return(data_to_tensors(handles, timeout=timeout))


@overload
def data_to_tensors(
    handles: Iterable[object],
    dtypes: Iterable[object] | None = None,
    *,
    to: Literal["numpy"] = "numpy",
    timeout: float | None = None,
) -> StatusOr[list[Array]]: ...
@overload
def data_to_tensors(
    handles: Iterable[object],
    dtypes: Iterable[object] | None = None,
    *,
    to: Literal["torch"],
    timeout: float | None = None,
) -> StatusOr[list[torch.Tensor]]: ...
@propagates
def data_to_tensors(
    handles: Iterable[object],
    dtypes: Iterable[object] | None = None,
    *,
    to: Literal["numpy", "torch"] = "numpy",
    timeout: float | None = None,
) -> StatusOr[list[Any]]:
    """Do as `transfer_from_device` does, and cast each array to its entry in `dtypes`, if not None.

    A cast may round a float. One that changes a value in any other way is OUT_OF_RANGE.
    `to="torch"` gives CPU tensors in place of NumPy arrays.
    """
    if is_being_compiled():
        return uncompiled(data_to_tensors)(handles, dtypes, to=to, timeout=timeout)
    values = assign_or_return(_as_list(handles, "handles"))
    convert = assign_or_return(converter(to))
    deadline = assign_or_return(deadline_after(timeout))
    finish = None
    if dtypes is not None:
        targets = assign_or_return(_target_dtypes(dtypes, len(values)))
        finish = caster(targets)
    batch = assign_or_return(batch_of(values, _BY_POSITION, to))
    arrays = assign_or_return(batch.gather(deadline, finish))
    return arrays if convert is None else assign_or_return(batch.converted(arrays, convert))


@propagates
def converter(to: str) -> StatusOr[Converter | None]:
    """Return what turns arrays into the results that `to` names, or None if they already are."""
    if not isinstance(to, str) or to not in ("numpy", "torch"):
        return invalid_argument_error(f"to must be 'numpy' or 'torch', not {to!r}")
    if to == "numpy":
        return None
    client: Any = assign_or_return(get_client("torch"))
    convert: Converter = client.as_results
    return convert


def _as_list(values: Iterable[object], name: str) -> StatusOr[list[Any]]:
    if type(values) is list:
        return values.copy()
    if isinstance(values, Error):
        return values.with_code(Code.INVALID_ARGUMENT).with_context(f"{name} is an error")
    # An array would pass for a list of its rows, and a set has no order.
    refused = (str, bytes, Mapping, Set, np.ndarray)
    if not isinstance(values, Iterable) or isinstance(values, refused) or lender_of(values):
        return invalid_argument_error(f"{name} must be a list, not {type(values).__name__}")
    try:
        return list(values)
    except Exception as exception:
        return from_exception(exception).with_context(f"reading {name}")


@propagates
def _target_dtypes(dtypes: Iterable[object], count: int) -> StatusOr[list[np.dtype | None]]:
    entries = assign_or_return(_as_list(dtypes, "dtypes"))
    if len(entries) != count:
        return invalid_argument_error(f"dtypes has {len(entries)} entries for {count} handles")
    known: dict[int, np.dtype | None] = {id(None): None}  # a list mostly repeats a few entries
    for index, entry in enumerate(entries):
        if id(entry) not in known:
            known[id(entry)] = assign_or_return(target_dtype(entry), f"dtypes[{index}]")
    return [known[id(entry)] for entry in entries]
