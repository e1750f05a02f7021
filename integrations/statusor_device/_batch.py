"""One transfer's handles, shared out among their back ends."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import ne
from typing import Any, TypeAlias, TypeVar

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
from ._sources import Array, Lender, Loan, Span, in_groups

T = TypeVar("T")

# Makes the results from the arrays, and from their handles. Each result may be an error.
Converter: TypeAlias = Callable[[list[Array], list[Any]], list[Any]]


class Batch:
    """Handles that all have a back end. `name` says what an error calls the one at an index."""

    __slots__ = ("_versions", "handles", "lender", "name")

    def __init__(self, handles: list[Any], name: Callable[[int], str], lender: Lender) -> None:
        self.handles = handles
        self.name = name
        self.lender = lender
        self._versions = lender.versions(handles)

    def gather(
        self, deadline: float | None, finish: Callable[[Loan], StatusOr[Any]] | None = None
    ) -> StatusOr[list[Any]]:
        """Return a copy of each handle's data, or else `finish` of it, or the first failure."""
        results: list[Any] = []
        try:
            for loan in self.lender.lend(self.handles, deadline):
                if type(loan) is Error:
                    return loan.with_context(self.name(len(results)))
                if finish is None:
                    results.append(loan.copy())
                elif type(result := finish(loan)) is Error:
                    return result.with_context(self.name(len(results)))
                else:
                    results.append(result)
        except Exception as exception:
            name = self.name(len(results))
            results.clear()  # the error's traceback keeps this frame, and would keep the copies
            return from_exception(exception).with_context(name)
        unchanged = self.check_unchanged()
        return unchanged if type(unchanged) is Error else results

    def converted(self, arrays: list[Array], convert: Converter | None) -> StatusOr[list[Any]]:
        """Return the results that `convert` makes of `arrays`, or the first failure."""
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
        """Return ABORTED if a handle has been written since the batch was made."""
        if (now := self.lender.versions(self.handles)) == self._versions:
            return OK
        name = self.name(list(map(ne, self._versions, now)).index(True))
        return aborted_error(
            f"{name}: it was modified during the transfer; let that end before the next update"
        )


class _Mixed(Lender):
    """The back ends of several classes of handles, as one."""

    def __init__(self, lenders: dict[type, Lender]) -> None:
        self._lenders = lenders

    def lend(self, handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
        return self._from_each(handles, lambda lender, its: lender.lend(its, deadline))

    def versions(self, handles: Sequence[Any]) -> list[int]:
        return list(self._from_each(handles, lambda lender, its: iter(lender.versions(its))))

    def tie_keys(self, handles: Sequence[Any]) -> Iterator[Hashable]:
        return self._from_each(handles, lambda lender, its: lender.tie_keys(its))

    def spans(self, handle: Any, loan: Loan) -> Iterable[Span]:
        return self._lenders[type(handle)].spans(handle, loan)

    def _from_each(
        self, handles: Sequence[Any], start: Callable[[Lender, list[Any]], Iterator[T]]
    ) -> Iterator[T]:
        """Start every back end before any is waited for, and give the results in order."""
        owners = [self._lenders[type(handle)] for handle in handles]
        return in_groups(handles, owners, start)


def batch_of(handles: list[Any], name: Callable[[int], str], to: str) -> StatusOr[Batch]:
    """Return a batch, or an error for the first value that is no handle."""
    lenders: dict[type, Lender] = {}
    lender = None
    for handle in handles:
        if type(handle) not in lenders:
            lender = lender_of(handle)
            if lender is None or (to != "torch" and lender.is_shard(handle)):
                index = next(index for index, other in enumerate(handles) if other is handle)
                return _refusal(handle).with_context(name(index))
            lenders[type(handle)] = lender
    if lender is None or (len(lenders) > 1 and len(set(lenders.values())) > 1):
        lender = _Mixed(lenders)
    return Batch(handles, name, lender)


def _refusal(value: object) -> Error:
    if type(value) is Error:
        return value.with_code(Code.INVALID_ARGUMENT).with_context("an error is not a handle")
    if lender_of(value) is not None:
        return unimplemented_error(
            "a DTensor is one shard of a tensor; pass to='torch', or call full_tensor() first"
        )
    return invalid_argument_error(
        f"{type(value).__name__} is not a handle "
        "(a torch.Tensor, a jax.Array, a plain NumPy or DLPack array, or a Buffer)"
    )
