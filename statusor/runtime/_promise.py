"""`Promise`, the writing end of a future."""

from collections.abc import Callable
from typing import Generic, NoReturn, TypeVar, final

from .. import Error, aborted_error
from ._future import StatusFuture
from ._outcome import Deferred, Failure, Outcome, outcome_of
from ._threads import run_callbacks_elsewhere

T = TypeVar("T")


@final
class Promise(Generic[T]):
    """Settles one future, once. If it is dropped unset, the future fails with ABORTED."""

    __slots__ = ("__weakref__", "_future")

    def __init__(self) -> None:
        self._future: StatusFuture[T] = StatusFuture()

    @property
    def future(self) -> StatusFuture[T]:
        """The future to hand out. It does not keep the promise alive."""
        return self._future

    def set(self, result: T | Error, /) -> bool:
        """Settle the future with a value or an error. Return whether this call was the first."""
        return self._settle(outcome_of(result))

    def set_exception(self, exception: BaseException, /) -> bool:
        """Settle the future as work that raised. Return whether this call was the first."""
        return self._settle(Failure.raised(exception))

    def set_deferred(self, fetch: Callable[[float | None], T | Error], /) -> bool:
        """Settle the future with a value that lives elsewhere: each read calls `fetch(timeout)`."""
        return self._settle(Deferred(fetch))

    def _settle(self, outcome: Outcome) -> bool:
        try:
            return self._claim(outcome)
        finally:
            self._future._notify()

    def _claim(self, outcome: Outcome) -> bool:
        won = self._future._claim(outcome)
        if not won and type(outcome) is Failure:
            outcome.read = True  # the caller is told
        return won

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Promise cannot be pickled or copied")

    def __del__(self) -> None:
        future = self._future
        if not future._outcomes and self._claim(Failure(aborted_error("its promise was dropped"))):
            run_callbacks_elsewhere(future._wake_waiters())
