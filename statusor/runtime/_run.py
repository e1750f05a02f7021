"""One run of a task graph: submits each op in its turn, and picks the outcome."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol, TypeAlias

from .. import OK, Code, Error, OkStatus, cancelled_error, invalid_argument_error
from ._future import StatusFuture, call_later, listen, peek, settle
from ._lock import Lock
from ._outcome import Failure, Outcome
from ._scheduler import Scheduler

Schedulers: TypeAlias = Scheduler | Mapping[Any, Scheduler]
# A task's index, and an op's within it.
Place: TypeAlias = tuple[int, int]


class Step(Protocol):
    fn: Callable[[], object]
    name: str
    device: Hashable


class Run:
    def __init__(
        self, tasks: Sequence[Sequence[Step]], parents: Sequence[Sequence[int]], on: Schedulers
    ) -> None:
        if isinstance(on, Scheduler):
            on = dict.fromkeys({ops[0].device for ops in tasks}, on)
        if not isinstance(on, Mapping):
            raise TypeError(f"expected a Scheduler or a mapping of them, not {on!r}")
        self._schedulers = dict(on)
        self._tasks = tasks
        self._context = copy_context()
        self._children: list[list[int]] = [[] for _ in tasks]
        for child, its_parents in enumerate(parents):
            for parent in its_parents:
                self._children[parent].append(child)

        self._lock = Lock()  # for the rest
        # None once it has settled: an op's traceback holds this run, and the future its error.
        self._future: StatusFuture[OkStatus] | None = None
        self._parents_left = [len(its_parents) for its_parents in parents]
        self._tasks_left = len(tasks)
        self._submitted: set[Place] = set()
        self._running: set[Place] = set()
        self._failures: list[tuple[Failure, str | None]] = []
        self._stopped = self._ended = False

    def start(self) -> StatusFuture[OkStatus]:
        future = self._future = StatusFuture()
        for ops in self._tasks:
            if not isinstance(self._schedulers.get(ops[0].device), Scheduler):
                self.stop(invalid_argument_error(f"no scheduler for device {ops[0].device!r}"))
        for index in [index for index, left in enumerate(self._parents_left) if not left]:
            self._submit((index, 0))
        self._end_if_due()
        return future

    def stop(self, error: Error) -> None:
        """End now, without waiting for running ops. An earlier failure still wins."""
        with self._lock:
            self._stopped = True
            if not self._ended:
                self._failures.append((Failure(error), None))
            self._running.clear()
        self._end_if_due()

    def _submit(self, place: Place) -> None:
        if not self._stopped:
            op = self._tasks[place[0]][place[1]]
            self._submitted.add(place)
            # Every op sees the context of whoever started the run.
            future = self._context.copy().run(self._schedulers[op.device].submit, self._call, place)
            listen(future, partial(self._settled, place), call_later)

    def _call(self, place: Place) -> object:
        with self._lock:
            if self._stopped:
                return None
            self._running.add(place)
        try:
            result = self._tasks[place[0]][place[1]].fn()
            if type(result) is StatusFuture and not result.done():
                with self._lock:
                    self._running.discard(place)
                self._end_if_due()
            return result
        finally:
            result = None  # see `outcome_of`

    def _settled(self, place: Place, future: StatusFuture[Any]) -> None:
        if place not in self._submitted:  # a repeat, which cannot tell what the first try submitted
            return self.stop(cancelled_error("the run was interrupted"))
        self._submitted.remove(place)
        index, step = place
        ops = self._tasks[index]
        ready = []
        with self._lock:
            self._running.discard(place)
            if type(failure := peek(future)) is Failure:
                self._stopped = True
                if not self._ended:
                    self._failures.append((failure, ops[step].name))
                elif failure.error.code is Code.CANCELLED:
                    failure.read = True
            elif step + 1 < len(ops):
                ready.append((index, step + 1))
            else:
                self._tasks_left -= 1
                for child in self._children[index]:
                    self._parents_left[child] -= 1
                    if not self._parents_left[child]:
                        ready.append((child, 0))
        for place in ready:
            self._submit(place)
        self._end_if_due()

    def _end_if_due(self) -> None:
        with self._lock:
            future = self._future
            if future is None or (self._running if self._stopped else self._tasks_left):
                return
            self._ended, outcome = True, self._outcome()
        settle(future, outcome)
        with self._lock:
            self._future, self._failures = None, []

    def _outcome(self) -> Outcome:
        if not self._failures:
            return OK
        # `min` keeps the earliest of equals. The others stay unread, and so are logged.
        winner, op = min(self._failures, key=lambda entry: _rank(entry[0]))
        for failure, _ in self._failures:
            if failure is winner or failure.error.code is Code.CANCELLED:
                failure.read = True
        error = winner.error if op is None else winner.error.with_context(f"op {op!r}")
        return Failure(error, winner.exception)


def _rank(failure: Failure) -> tuple[bool, bool]:
    return failure.error.code is Code.CANCELLED, failure.exception is None
