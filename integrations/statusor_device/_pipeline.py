"""Handles in, arrays out. Each step returns a status, and none of them raises."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from statusor import (
    OK,
    Code,
    Error,
    Status,
    StatusOr,
    assign_or_return,
    internal_error,
    invalid_argument_error,
    propagates,
    return_if_error,
)

from ._cast import cast, reporting_overflow, target_dtype
from ._clients import Array, Client, get_client, owner_of
from ._deadline import deadline_after
from ._failures import device_error

if TYPE_CHECKING:
    import torch


class Batch(list[Any]):
    """Handles, and what an error calls each of them."""

    name: Callable[[int], str] = "handle {}".format


@propagates
def transfer_from_device(
    handles: Iterable[object], timeout: float | None = None
) -> StatusOr[list[Array]]:
    """Copy `handles` to new NumPy arrays, in order, all or nothing.

    `timeout` bounds the wait for devices, in seconds. An error names the handle that failed.
    """
    batch = assign_or_return(_as_batch(handles, "handles"))
    deadline = assign_or_return(deadline_after(timeout))
    results = assign_or_return(_start_transfers(batch, deadline))
    arrays: list[Array] = []
    for result in islice(results, len(batch)):
        array = assign_or_return(result, lambda: batch.name(len(arrays)))
        arrays.append(array)
    return arrays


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
    """Transfer `handles`, then cast each to its entry in `dtypes`, where that is not None.

    A cast may round a float. One that changes a value in any other way is OUT_OF_RANGE.
    """
    batch = assign_or_return(_as_batch(handles, "handles"))
    targets = assign_or_return(_target_dtypes(dtypes, len(batch)))
    convert = assign_or_return(_converter(to))
    arrays = assign_or_return(transfer_from_device(batch, timeout))
    if targets:
        with reporting_overflow():
            return_if_error(_replace_each(arrays, lambda i: cast(arrays[i], targets[i]), batch))
    if convert is not None:
        return_if_error(_replace_each(arrays, lambda i: convert(arrays[i]), batch))
    return arrays


@propagates
def _replace_each(arrays: list[Any], make: Callable[[int], object], batch: Batch) -> Status:
    """Work in place, so that each old array is freed as soon as its new one exists."""
    for index in range(len(arrays)):
        arrays[index] = assign_or_return(make(index), lambda: batch.name(index))  # noqa: B023
    return OK


def _as_batch(values: Iterable[object], name: str) -> StatusOr[Batch]:
    if type(values) is Batch:
        return values
    if type(values) is not list:
        if isinstance(values, Error):
            return values.with_code(Code.INVALID_ARGUMENT).with_context(f"{name} is an error")
        # An array would pass for a list of its rows, and a set has no order.
        refused = (str, bytes, Mapping, Set, np.ndarray)
        if not isinstance(values, Iterable) or isinstance(values, refused) or owner_of(values):
            return invalid_argument_error(f"{name} must be a list, not {type(values).__name__}")
    try:
        return Batch(values)
    except Exception as exception:
        return device_error(exception).with_context(f"reading {name}")


@propagates
def _target_dtypes(dtypes: Iterable[object] | None, count: int) -> StatusOr[list[np.dtype | None]]:
    if dtypes is None:
        return []
    entries = assign_or_return(_as_batch(dtypes, "dtypes"))
    if len(entries) != count:
        return invalid_argument_error(f"dtypes has {len(entries)} entries for {count} handles")
    known: dict[int, np.dtype | None] = {id(None): None}  # a list mostly repeats a few entries
    for index, entry in enumerate(entries):
        if id(entry) not in known:
            known[id(entry)] = assign_or_return(target_dtype(entry), f"dtypes[{index}]")
    return [known[id(entry)] for entry in entries]


@propagates
def _converter(to: str) -> StatusOr[Callable[[Array], Any] | None]:
    if not isinstance(to, str) or to not in ("numpy", "torch"):
        return invalid_argument_error(f"to must be 'numpy' or 'torch', not {to!r}")
    if to == "numpy":
        return None
    assign_or_return(get_client("torch"))
    from ._torch import as_tensor

    return as_tensor


@propagates
def _start_transfers(batch: Batch, deadline: float | None) -> StatusOr[Iterator[StatusOr[Array]]]:
    """Start every client's copies before any is waited for. The results are in batch order."""
    kinds = list(map(type, batch))
    owners = {}
    for kind in dict.fromkeys(kinds):
        index = kinds.index(kind)
        owners[kind] = assign_or_return(_owner(batch[index]), lambda: batch.name(index))  # noqa: B023
    names = set(owners.values())
    streams = {}
    for name in names:
        client = assign_or_return(get_client(name))
        if len(names) == 1:
            return _start(client, batch, deadline)
        streams[name] = _start(client, [h for h in batch if owners[type(h)] == name], deadline)
    return (next(streams[owners[kind]]) for kind in kinds)


def _owner(handle: object) -> StatusOr[str]:
    if isinstance(handle, Error):
        return handle.with_code(Code.INVALID_ARGUMENT).with_context("an error is not a handle")
    return owner_of(handle) or invalid_argument_error(
        f"{type(handle).__name__} is not a handle (a Buffer, a torch.Tensor or a jax.Array)"
    )


def _start(client: Client, handles: list[Any], deadline: float | None) -> Iterator[StatusOr[Array]]:
    try:
        return _never_raising(client.start_transfer(handles, deadline))
    except Exception as exception:
        return iter([device_error(exception)])


def _never_raising(results: Iterable[StatusOr[Array]]) -> Iterator[StatusOr[Array]]:
    try:
        yield from results
    except Exception as exception:
        yield device_error(exception)
    yield internal_error("its client gave no result")
