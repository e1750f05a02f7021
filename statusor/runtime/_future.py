"""`StatusFuture` and `Promise`. Other modules change a future only through the functions here.

A future's lock guards a few plain stores, and no call. So an interrupt cannot tear them, and the
lock is reentrant for the sake of a signal handler or finalizer that uses the future.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar, final

from .. import OK, Code, Error, Status, StatusError, from_exception, value_or_throw
from ._calls import Call, catch_up, process, run, run_elsewhere, this_thread
from ._lock import Lock
from ._outcome import PENDING, Deferred, Failure, Outcome, logger
from ._waiting import Waiter, check_timeout, on_main_thread

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# Gets its key and the settled future. It is brief and safe to repeat, and returns any longer work.
Listener: TypeAlias = Callable[[Any, "StatusFuture[Any]"], Call | None]


@final
class StatusFuture(Generic[T_co]):
    """A value or an error that may not exist yet. It comes from a `Promise` or a scheduler.

    An error that nothing reads is logged once every future that holds it has been collected.
    """

    __slots__ = ("__weakref__", "_listeners", "_lock", "_outcome", "_process")

    def __init__(self) -> None:
        self._lock = Lock()
        # Both change only while the future is pending, and then under the lock.
        self._outcome: Any = PENDING
        self._listeners: dict[object, Listener] = {}
        self._process = process.identity

    def done(self) -> bool:
        """Return whether the outcome is known."""
        return self._outcome is not PENDING

    def result(self, timeout: float | None = None) -> T_co | Error:
        """Wait for the value or the error.

        After `timeout` seconds this gives DEADLINE_EXCEEDED, and the future stays pending.
        """
        if self._outcome is PENDING:
            started = time.monotonic()
            if (error := wait(self, timeout)) is not None:
                return error
            timeout = timeout and max(0, timeout - (time.monotonic() - started))
        outcome = self._outcome
        if type(outcome) is Failure:
            outcome.read = True
            return outcome.error
        value: T_co | Error = outcome.fetch(timeout) if type(outcome) is Deferred else outcome
        return value

    def status(self, timeout: float | None = None) -> Status:
        """Wait as `result` does, but give `OK` for a value, and never fetch one from elsewhere."""
        if self._outcome is PENDING and (error := wait(self, timeout)) is not None:
            return error
        if type(failure := self._outcome) is not Failure:
            return OK
        failure.read = True
        return failure.error

    def add_done_callback(self, callback: Callable[[StatusFuture[T_co]], object], /) -> None:
        """Call `callback(future)` once, on the thread that settles it, or here if it is done.

        An exception that it raises is logged, and harms no other callback.
        """
        if not callable(callback):
            raise TypeError(f"a callback must be callable, not {type(callback).__name__}")
        listen(self, partial(_call_once, callback, threading.Lock()), call_later)

    def __await__(self) -> Generator[Any, None, T_co | Error]:
        if self._outcome is PENDING:
            loop, woken = asyncio.get_running_loop(), asyncio.Event()

            def wake(*_: object) -> None:
                try:
                    loop.call_soon_threadsafe(woken.set)
                except RuntimeError:
                    if not loop.is_closed():
                        raise

            try:
                process.awaiters.add(wake)
                listen(self, wake, wake)
                while catch_up() or self._outcome is PENDING:  # type: ignore[func-returns-value]
                    yield from woken.wait().__await__()
                    woken.clear()
            finally:
                process.awaiters.discard(wake)
                unlisten(self, wake)
        if type(self._outcome) is Deferred:
            # In a list, as asyncio cannot carry a StopIteration even as a value.
            return (yield from asyncio.to_thread(lambda: [self.result()]).__await__())[0]
        return self.result()

    def to_concurrent(self) -> concurrent.futures.Future[T_co]:
        """Return a standard future, which raises an error as `value_or_throw` would."""
        standard: concurrent.futures.Future[T_co] = concurrent.futures.Future()
        standard.set_running_or_notify_cancel()  # cancelling it could not stop the work
        listen(self, partial(_forward, standard), call_later)
        return standard

    @staticmethod
    def from_concurrent(standard: concurrent.futures.Future[T | Error], /) -> StatusFuture[T]:
        """Follow a standard future. Its exception becomes an error, and cancelling CANCELLED."""
        promise: Promise[T] = Promise()

        def forward(standard: concurrent.futures.Future[T | Error]) -> None:
            if standard.cancelled():
                promise.set(Error(Code.CANCELLED, "the future was cancelled"))
            elif (exception := standard.exception()) is not None:
                promise.set_exception(exception)
            else:
                promise.set(standard.result())

        standard.add_done_callback(forward)
        return promise.future

    def __repr__(self) -> str:
        if type(failure := self._outcome) is Failure:
            return f"<StatusFuture failed with {failure.error}>"
        return f"<StatusFuture {'done' if self.done() else 'pending'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a StatusFuture cannot be pickled; submit it as an argument of its own")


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
        return settle(self._future, Failure(result) if type(result) is Error else result)

    def set_exception(self, exception: BaseException, /) -> bool:
        """Settle the future as work that raised. Return whether this call was the first."""
        return settle(self._future, Failure.raised(exception))

    def set_deferred(self, fetch: Callable[[float | None], T | Error], /) -> bool:
        """Settle the future with a value that lives elsewhere: each read calls `fetch(timeout)`."""
        return settle(self._future, Deferred(fetch))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Promise cannot be pickled or copied")

    def __del__(self) -> None:
        future = getattr(self, "_future", None)  # Ctrl-C may have cut `__init__` short
        if future is None or future.done() or future._process is not process.identity:
            return
        # A finalizer may wait for no lock and run no callback, so it hands over what needs either.
        failure = Failure(Error(Code.ABORTED, "its promise was dropped"))
        if future._lock._is_owned() or not future._lock.acquire(blocking=False):
            return run_elsewhere((partial(settle, future), failure))
        try:
            claimed = _claim(future, failure)
        finally:
            future._lock.release()
        if claimed and future._listeners:
            run_elsewhere((_notify, future))


def peek(future: StatusFuture[Any]) -> Outcome:
    """Return the outcome or PENDING. A failure does not count as read."""
    return future._outcome


def settle(future: StatusFuture[Any], outcome: Outcome) -> bool:
    """Give a pending future its outcome, and tell its listeners. Return whether it was pending."""
    try:
        if (claimed := _claim(future, outcome)) and future._listeners:
            _notify(future)
    except BaseException:
        process.unfinished.append((_notify, future))
        raise
    if process.unfinished:
        run()
    return claimed


def fail_all(futures: Sequence[StatusFuture[Any]], failure: Failure) -> bool:
    """Fail the pending ones, all before any callback runs. Return whether there were some."""
    again: list[Call] = [(partial(_claim, future), failure) for future in futures]
    again += [(_notify, future) for future in futures]
    try:
        calls: list[Call] = [(_notify, future) for future in futures if _claim(future, failure)]
        run(calls)
    except BaseException:
        process.unfinished += again
        raise
    return bool(calls)


def listen(future: StatusFuture[Any], key: object, listener: Listener) -> None:
    """Call `listener` when the future settles, or now if it has."""
    if future._outcome is PENDING:
        if future._process is not process.identity:
            # Whatever would settle it stayed in the parent, and the listeners are the parent's too.
            future._lock, future._listeners = Lock(), {}
            _claim(future, Failure(Error(Code.FAILED_PRECONDITION, "it was pending at a fork")))
        with future._lock:
            if future._outcome is PENDING:
                future._listeners[key] = listener
                return
    if (call := listener(key, future)) is not None:
        run([call])


def unlisten(future: StatusFuture[Any], key: object) -> None:
    with future._lock:
        if future._outcome is PENDING and key in future._listeners:
            del future._listeners[key]


def call_later(function: Callable[[Any], object], future: StatusFuture[Any]) -> Call:
    """The listener whose key is a function of the future, which must be safe to repeat."""
    return function, future


def wait(future: StatusFuture[Any], timeout: float | None) -> Error | None:
    """Return None once the future has settled, or else why the wait ended."""
    check_timeout(timeout)
    waiter, error = Waiter(), None
    try:
        listen(future, waiter, Waiter.wake)
        catch_up()
        if not future.done() and (timeout is None or timeout > 0):
            if this_thread.worker is None:
                waiter.sleep_until(future.done, timeout)
            else:
                error = this_thread.worker.block(future, waiter, timeout)
    finally:
        unlisten(future, waiter)
    if future.done():
        return None
    return Error(Code.DEADLINE_EXCEEDED, f"no result in {timeout} s") if error is None else error


def _claim(future: StatusFuture[Any], outcome: Any) -> bool:
    failed = type(outcome) is Failure
    with future._lock:
        if future._outcome is not PENDING:
            return False
        future._outcome = outcome
        if failed:
            outcome.held = True
        return True


def _notify(future: StatusFuture[Any]) -> None:
    if future._outcome is not PENDING:
        listeners, calls = future._listeners, []
        for key in listeners:
            if (call := listeners[key](key, future)) is not None:
                calls.append(call)
        if calls:
            run(calls)
        future._listeners = {}  # last, so that an interrupt leaves them there for the next try


def _call_once(callback: Callable[[Any], object], unused: threading.Lock, future: object) -> None:
    if unused.acquire(blocking=False):
        try:
            callback(future)
        except BaseException as exception:
            if not isinstance(exception, Exception) and on_main_thread():
                raise  # Ctrl-C
            logger.exception("A future's callback raised")


def _forward(standard: concurrent.futures.Future[Any], future: StatusFuture[Any]) -> None:
    with suppress(concurrent.futures.InvalidStateError):  # this is a repeat
        try:
            value = value_or_throw(future.result())
        except BaseException as exception:
            cause = getattr(future.status(), "cause", None)
            interrupted = type(exception) in {KeyboardInterrupt, RecursionError} - {type(cause)}
            if interrupted and type(future._outcome) is not Deferred:
                raise
            # The frames that just raised it lead back to the future, which would make a cycle.
            entry: Any = exception.__traceback__
            while entry.tb_next and entry.tb_next.tb_frame.f_back is entry.tb_frame:
                entry = entry.tb_next
            exception.__traceback__ = entry.tb_next
            del entry
            # A standard future takes a falsy exception for success.
            standard.set_exception(exception or StatusError(from_exception(exception)))
        else:
            standard.set_result(value)
