"""`StatusFuture`.

A future has no lock. Each change to it is one atomic operation on a list or a dict, so neither
Ctrl-C nor a finalizer can find it half done.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Generic, NoReturn, TypeVar, cast, final

from .. import (
    OK,
    Error,
    Status,
    StatusError,
    cancelled_error,
    deadline_exceeded_error,
    value_or_throw,
)
from ._outcome import Deferred, Failure, Outcome
from ._threads import (
    Call,
    Dependent,
    Waiter,
    check_timeout,
    run_callbacks,
    run_queued_callbacks,
    this_thread,
)

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@final
class StatusFuture(Generic[T_co]):
    """A value or an error that may not exist yet. It comes from a `Promise` or a scheduler.

    An error that nothing reads is logged once every future that holds it has been collected.
    """

    __slots__ = ("__weakref__", "_callbacks", "_outcomes")

    def __init__(self) -> None:
        # The first entry wins. Each is a new tuple, so that its sender can recognise it.
        self._outcomes: list[tuple[Outcome]] = []
        self._callbacks: dict[object, Callable[[Any], object]] = {}

    def done(self) -> bool:
        """Return whether the outcome is known."""
        return bool(self._outcomes)

    def result(self, timeout: float | None = None) -> T_co | Error:
        """Wait for the outcome. A timeout is DEADLINE_EXCEEDED, and leaves the future pending."""
        if not self._outcomes:
            started = time.monotonic()
            if (error := self._wait(timeout)) is not None:
                return error
            timeout = timeout and max(0, timeout - (time.monotonic() - started))
        outcome: Any = self._outcomes[0][0]
        if type(outcome) is Failure:
            outcome.read = True
            return outcome.error
        value: T_co | Error = outcome.fetch(timeout) if type(outcome) is Deferred else outcome
        return value

    def status(self, timeout: float | None = None) -> Status:
        """Wait as `result` does, but give `OK` for a value, and never fetch one from elsewhere."""
        if not self._outcomes and (error := self._wait(timeout)) is not None:
            return error
        if (failure := self._failure()) is None:
            return OK
        failure.read = True
        return failure.error

    def add_done_callback(self, callback: Callable[[StatusFuture[T_co]], object], /) -> None:
        """Call `callback(future)` on the thread that settles it, or on this one if it is done."""
        if not callable(callback):
            raise TypeError(f"a callback must be callable, not {type(callback).__name__}")
        self._listen(object(), callback)

    def __await__(self) -> Generator[Any, None, T_co | Error]:
        if not self._outcomes:
            loop = asyncio.get_running_loop()
            settled = asyncio.Event()

            def wake(_: object) -> None:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(settled.set)

            try:
                self._listen(wake, wake)
                yield from settled.wait().__await__()
            finally:
                self._callbacks.pop(wake, None)
        if type(self._outcomes[0][0]) is Deferred:
            # In a list, as asyncio cannot carry a StopIteration even as a value.
            return (yield from asyncio.to_thread(lambda: [self.result()]).__await__())[0]
        return self.result()

    def to_concurrent(self) -> concurrent.futures.Future[T_co]:
        """Return a standard future, which raises an error as `value_or_throw` would."""
        standard: concurrent.futures.Future[T_co] = concurrent.futures.Future()
        standard.set_running_or_notify_cancel()  # cancelling it could not stop the work

        def forward(future: StatusFuture[T_co]) -> None:
            result = future.result()
            try:
                value = value_or_throw(result)
            except BaseException as exception:
                # A standard future takes a falsy exception for success.
                standard.set_exception(exception or StatusError(cast(Error, result)))
            else:
                standard.set_result(value)

        self.add_done_callback(forward)
        return standard

    @staticmethod
    def from_concurrent(standard: concurrent.futures.Future[T | Error], /) -> StatusFuture[T]:
        """Follow a standard future. Its exception becomes an error, and cancelling CANCELLED."""
        from ._promise import Promise  # which needs this class first

        promise: Promise[T] = Promise()

        def forward(standard: concurrent.futures.Future[T | Error]) -> None:
            if standard.cancelled():
                promise.set(cancelled_error("the future was cancelled"))
            elif (exception := standard.exception()) is not None:
                promise.set_exception(exception)
            else:
                promise.set(standard.result())

        standard.add_done_callback(forward)
        return promise.future

    def __repr__(self) -> str:
        if (failure := self._failure()) is not None:
            return f"<StatusFuture failed with {failure.error}>"
        return f"<StatusFuture {'done' if self._outcomes else 'pending'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a StatusFuture cannot be pickled or copied; use its result")

    def _failure(self) -> Failure | None:
        """Look at the failure without counting it as read."""
        outcome = self._outcomes[0][0] if self._outcomes else None
        return outcome if type(outcome) is Failure else None

    def _claim(self, outcome: Outcome) -> bool:
        entry = (outcome,)
        self._outcomes.append(entry)
        if self._outcomes[0] is entry:
            return True
        del self._outcomes[1:]
        return False

    def _listen(self, key: object, callback: Callable[[Any], object]) -> None:
        self._callbacks[key] = callback
        if self._outcomes:
            self._notify()

    def _notify(self) -> None:
        if self._callbacks and (calls := self._wake_waiters()):
            first = calls[0][0]
            if len(calls) == 1 and isinstance(first, Dependent) and self._failure() is None:
                first(self)
            else:
                run_callbacks(calls)

    def _wake_waiters(self) -> list[Call]:
        """Wake the blocked threads, and hand over the other callbacks, each to one caller only."""
        calls: list[Call] = []
        while self._callbacks:
            try:
                _, callback = self._callbacks.popitem()
            except KeyError:
                break
            if type(callback) is Waiter:
                callback()
            else:
                calls.append((callback, self))
        calls.reverse()
        return calls

    def _wait(self, timeout: float | None) -> Error | None:
        check_timeout(timeout)
        run_queued_callbacks()
        error = None
        if timeout is None or timeout > 0:
            waiter = Waiter()
            try:
                self._callbacks[waiter] = waiter
                if self._outcomes:
                    return None
                if this_thread.worker is None:
                    waiter.wait(timeout)
                else:
                    error = this_thread.worker.block(self, waiter, timeout)
            finally:
                self._callbacks.pop(waiter, None)
        if self._outcomes:
            return None
        return deadline_exceeded_error(f"no result in {timeout} s") if error is None else error
