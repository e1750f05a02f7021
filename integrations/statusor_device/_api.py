"""The raising API: nothing but a boundary around the pipeline."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, overload

from statusor import Code, StatusError, value_or_throw

from ._pipeline import data_to_tensors
from ._sources import Array

if TYPE_CHECKING:
    import torch

# Not the device's own exception, so that one `except RuntimeError` covers every device.
_ALWAYS_STATUS_ERROR = dict.fromkeys(Code, StatusError)


@overload
def to_tensors(
    handles: Iterable[object],
    dtypes: Iterable[object] | None = None,
    *,
    to: Literal["numpy"] = "numpy",
    timeout: float | None = None,
) -> list[Array]: ...
@overload
def to_tensors(
    handles: Iterable[object],
    dtypes: Iterable[object] | None = None,
    *,
    to: Literal["torch"],
    timeout: float | None = None,
) -> list[torch.Tensor]: ...
def to_tensors(
    handles: Any, dtypes: Any = None, *, to: Any = "numpy", timeout: float | None = None
) -> list[Any]:
    """Return host copies of `handles`, with the arguments and the checks of `data_to_tensors`.

    Every failure raises `StatusError`, whose cause is the device's own exception if there was one.
    """
    return value_or_throw(
        data_to_tensors(handles, dtypes, to=to, timeout=timeout), _ALWAYS_STATUS_ERROR
    )


@overload
def to_tensor(
    handle: object,
    dtype: object = None,
    *,
    to: Literal["numpy"] = "numpy",
    timeout: float | None = None,
) -> Array: ...
@overload
def to_tensor(
    handle: object, dtype: object = None, *, to: Literal["torch"], timeout: float | None = None
) -> torch.Tensor: ...
def to_tensor(
    handle: object, dtype: object = None, *, to: Any = "numpy", timeout: float | None = None
) -> Any:
    """Return a host copy of one handle, cast to any `dtype`. A failure raises `StatusError`."""
    results = data_to_tensors([handle], None if dtype is None else [dtype], to=to, timeout=timeout)
    return value_or_throw(results, _ALWAYS_STATUS_ERROR)[0]
