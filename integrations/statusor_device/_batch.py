"""One transfer's handles, shared out among their back ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import ne
from typing import Any, TypeAlias

from statusor import (
    OK,
    Code,
    Error,
    Status,
    StatusOr,
    aborted_error,
    from_exception,
    invalid_argument_error,
    unimplemented_error,
)

from ._clients import lender_of
from ._sources import Array, Lender, Loan, grouped, merged

# Makes the results from the arrays, and from their handles. Each result may be an error.
Converter: TypeAlias = Callable[[list[Array], list[Any]], list[Any]]


class Batch:
    """Handles that all have a back end. `name` says what an error calls the one at an index."""

    __slots__ = ("_groups", "_owners", "_versions", "handles", "lenders", "name")

    def __init__(
        self, handles: list[Any], name: Callable[[int], str], lenders: dict[type, Lender]
    ) -> None:
        self.handles = handles
        self.name = name
        self.lenders = lenders
        self._versions: list[tuple[Lender, list[Any], list[int]]] = []
        if len(lenders) == 1:  # the usual case, which needs no sorting out
            [lender] = lenders.values()
            self._owners, self._groups = None, {lender: handles}
        else:
            self._owners = [lenders[type(handle)] for handle in handles]
            self._groups = grouped(handles, self._owners)

    def gather(
        self, deadline: float | None, finish: Callable[[Loan], StatusOr[Any]] | None = None
    ) -> StatusOr[list[Any]]:
        """Return a copy of each handle's data, or else `finish` of it, or the first failure."""
        results: list[Any] = []
        try:
            for lender, handles in self._groups.items():
                self._versions.append((lender, handles, lender.versions(handles)))
            streams = {}
            for lender, handles in self._groups.items():  # all start before any is waited for
                streams[lender] = loans = lender.lend(handles, deadline)
            for loan in loans if self._owners is None else merged(streams, self._owners):
                if finish is not None and type(loan) is not Error:
                    loan = finish(loan)
                if type(loan) is Error:
                    return loan.with_context(self.name(len(results)))
                results.append(loan if finish else loan.copy())
        except Exception as exception:
            name = self.name(len(results))
            results.clear()  # the error keeps this frame
            return from_exception(exception).with_context(name)
        unchanged = self.check_unchanged()
        return unchanged if type(unchanged) is Error else results

    def converted(self, arrays: list[Array], convert: Converter | None) -> StatusOr[list[Any]]:
        if convert is None:
            return arrays
        try:
            results = convert(arrays, self.handles)
        except Exception as exception:
            return from_exception(exception).with_context("making tensors")
        for index, result in enumerate(results):
            if type(result) is Error:
                return result.with_context(self.name(index))
        return results

    def check_unchanged(self) -> Status:
        """Return ABORTED if a handle has been written since `gather` began."""
        for lender, handles, before in self._versions:
            if before and (now := lender.versions(handles)) != before:
                changed = handles[list(map(ne, before, now)).index(True)]
                name = self.name(_index_of(changed, self.handles))
                return aborted_error(
                    f"{name}: it was modified during the transfer; "
                    "let the transfer end before the next update"
                )
        return OK


def batch_of(handles: list[Any], name: Callable[[int], str], to: str) -> StatusOr[Batch]:
    """Return a batch, or an error for the first value that is no handle."""
    lenders: dict[type, Lender] = {}
    for handle in handles:
        if type(handle) not in lenders:
            lender = lender_of(handle)
            if lender is None or (to != "torch" and lender.is_shard(handle)):
                return _refusal(handle).with_context(name(_index_of(handle, handles)))
            lenders[type(handle)] = lender
    return Batch(handles, name, lenders)


def _refusal(value: object) -> Error:
    if isinstance(value, Error):
        return value.with_code(Code.INVALID_ARGUMENT).with_context("an error is not a handle")
    if lender_of(value) is not None:
        return unimplemented_error(
            "a DTensor is one shard of a tensor; pass to='torch', or call full_tensor() first"
        )
    return invalid_argument_error(
        f"{type(value).__name__} is not a handle "
        "(a torch.Tensor, a jax.Array, a plain NumPy or DLPack array, or a Buffer)"
    )


def _index_of(handle: object, handles: Sequence[object]) -> int:
    return next(index for index, other in enumerate(handles) if other is handle)
