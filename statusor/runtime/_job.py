"""One submitted call, from waiting for its arguments to settling its future."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import Context, copy_context
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from .. import Error, invalid_argument_error
from ._future import StatusFuture
from ._outcome import Failure, Outcome, outcome_of
from ._threads import Dependent

if TYPE_CHECKING:
    from ._pool import Pool


class Job(Dependent):
    # The future is in `pool.jobs`, and not here: a traceback that held this job would hold its
    # own error in a cycle.
    __slots__ = (
        "args",
        "awaited",
        "blocked_on",
        "context",
        "countdown",
        "depth",
        "function",
        "launch_id",
        "pool",
        "priority",
        "running",
    )

    def __init__(
        self,
        pool: Pool,
        function: Callable[..., object],
        args: tuple[object, ...],
        launch_id: Hashable,
        priority: float,
        depth: int,
    ) -> None:
        self.pool = pool
        # These three are dropped when the job starts or ends, whichever is first.
        self.function: Any = function
        self.args = args
        self.context: Any = copy_context()
        self.launch_id = launch_id
        self.priority = priority
        self.depth = depth
        self.running = False
        # Its arguments that were pending, and later its asynchronous part.
        self.awaited: Sequence[StatusFuture[Any]] = ()
        self.countdown: Iterator[int] | None = None
        # The future whose `result` its function is waiting in.
        self.blocked_on: StatusFuture[Any] | None = None

    def start(self) -> None:
        """Queue the job as soon as all of the futures among its arguments have succeeded."""
        pending = []
        for argument in self.args:
            if type(argument) is StatusFuture:
                if not argument._outcomes:
                    pending.append(argument)
                elif (failure := argument._failure()) is not None:
                    self.settle(failure)
                    return
        if len(pending) > 1:
            pending = list(dict.fromkeys(pending))
            self.countdown = reversed(range(len(pending)))  # `next` is atomic, and `-=` is not
        if pending:
            self._park(pending, self)
        else:
            self.pool.queue.put(self, self.depth, self.priority)

    def __call__(self, argument: StatusFuture[Any]) -> None:
        """Take note that an argument has settled."""
        if type(outcome := argument._outcomes[0][0]) is Failure:
            self.settle(outcome)
        elif self.countdown is None or next(self.countdown) == 0:
            self.awaited = ()
            self.pool.queue.put(self, self.depth, self.priority)

    def run(self) -> None:
        self.running = True
        call = (self.context, self.function, self.args)
        self.context, self.function, self.args = None, None, ()
        if not self._is_pending():
            return
        # In a list, so that an error is not in this frame when its traceback holds the frame.
        outcome: list[Any] = [_call(*call)]
        del call
        if type(outcome[0]) is StatusFuture:
            self.running = outcome[0].done()
            self._park([outcome.pop()], self._adopt)
        else:
            self.settle(outcome.pop())

    def settle(self, outcome: Outcome) -> None:
        future = self.pool.jobs.get(self)
        if future is not None and future._claim(outcome):
            self.finish(future)
        elif type(outcome) is Failure and self.running:
            outcome.read = True  # poisoned while it ran, so its result is dropped

    def finish(self, future: StatusFuture[Any]) -> None:
        """Let go of everything, once the future has its outcome."""
        try:
            self.context, self.function, self.args = None, None, ()
            if self.awaited:
                self._stop_listening(self.awaited)
            future._notify()
        finally:  # last, so that a closing scheduler takes the work that callbacks submit
            self.pool.forget(self)

    def _is_pending(self) -> bool:
        future = self.pool.jobs.get(self)
        return future is not None and not future._outcomes

    def _park(self, futures: list[StatusFuture[Any]], then: Callable[[Any], None]) -> None:
        self.awaited = futures
        for future in futures:
            future._listen(self, then)
        if not self._is_pending():  # settled meanwhile, perhaps by a thread that missed these
            self._stop_listening(futures)
        elif self.pool.closing:
            self.pool.reconsider(self)

    def _stop_listening(self, futures: Sequence[StatusFuture[Any]]) -> None:
        self.awaited = ()
        for future in futures:
            future._callbacks.pop(self, None)

    def _adopt(self, part: StatusFuture[Any]) -> None:
        self.settle(part._outcomes[0][0])


def _call(context: Context, function: Callable[..., object], args: tuple[object, ...]) -> Outcome:
    try:
        values = []
        for argument in args:
            if type(argument) is StatusFuture and type(argument := argument.result()) is Error:
                return Failure(argument)  # its value lives elsewhere, and fetching it failed
            values.append(argument)
        return _outcome(context.run(function, *values))
    except BaseException as exception:
        return Failure.raised(exception)


def _outcome(result: object) -> Outcome:
    if type(result) is CoroutineType:
        result.close()
        result = invalid_argument_error(f"{result.__qualname__} is async, so it did not run")
    return outcome_of(result)
