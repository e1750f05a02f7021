"""One submitted call."""

from collections.abc import Callable
from contextvars import Context
from types import CoroutineType
from typing import Any

from .. import Error, invalid_argument_error
from ._future import StatusFuture
from ._outcome import Failure, Outcome


class Job:
    """How far a call has come. Its pool moves it along."""

    __slots__ = ("awaited", "depth", "ending", "future", "may_submit", "priority", "running")

    def __init__(self, future: StatusFuture[Any], depth: int, priority: float) -> None:
        # None once the job is over: a traceback holds the job, and the future holds the error.
        self.future: StatusFuture[Any] | None = future
        self.depth, self.priority = depth, priority
        # Its pending arguments, the future that its function waits in, or the one that it returned.
        self.awaited: Any = ()
        self.running = self.ending = False
        self.may_submit = True  # even to a closing scheduler, since it is allowed to finish


def outcome_of(context: Context, function: Callable[..., object], args: Any) -> Outcome:
    """Call `function` with the values of the futures among `args`."""
    try:
        values = []
        for argument in args:
            if type(argument) is StatusFuture and type(argument := argument.result()) is Error:
                return Failure(argument)  # its value lives elsewhere, and fetching it failed
            values.append(argument)
        result = context.run(function, *values)
        if type(result) is CoroutineType:
            result.close()
            result = invalid_argument_error(f"{result.__qualname__} is async, so it did not run")
        return Failure(result) if type(result) is Error else result
    except BaseException as exception:
        return Failure.raised(exception)
    finally:
        # A traceback keeps the variables of every frame that led to it. If one of them held the
        # error, that would be a cycle, and the task's arguments would live until it is collected.
        result = None
