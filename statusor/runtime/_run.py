"""One run of a task graph: submits each op in its turn, and picks the outcome."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import OK, Code, Error, OkStatus, invalid_argument_error
from ._future import StatusFuture
from ._outcome import Failure, Outcome
from ._promise import Promise
from ._scheduler import Scheduler

if TYPE_CHECKING:
    from ._task import AsyncTask

Schedulers: TypeAlias = Scheduler | Mapping[Any, Scheduler]


class Run:
    def __init__(
        self, tasks: Sequence[AsyncTask], parents: Sequence[Sequence[int]], schedulers: Schedulers
    ) -> None:
        if isinstance(schedulers, Scheduler):
            schedulers = dict.fromkeys({task.device for task in tasks}, schedulers)
        if not isinstance(schedulers, Mapping):
            raise TypeError(f"expected a Scheduler or a mapping of them, not {schedulers!r}")
        self._schedulers = dict(schedulers)
        self._tasks = tasks
        self._context = copy_context()
        self._promise: Promise[OkStatus] = Promise()
        self.future = self._promise.future
        self._children: list[list[int]] = [[] for _ in tasks]
        for child, its_parents in enumerate(parents):
            for parent in its_parents:
                self._children[parent].append(child)

        self._lock = threading.RLock()  # for the rest
        self._parents_left = [len(its_parents) for its_parents in parents]
        self._tasks_left = len(tasks)
        self._running: set[tuple[int, int]] = set()
        self._failures: list[tuple[Failure, str | None]] = []
        self._stopped = self._ended = False

        for task in tasks:
            if not isinstance(self._schedulers.get(task.device), Scheduler):
                self.stop(invalid_argument_error(f"no scheduler for device {task.device!r}"))
                return
        for index, its_parents in enumerate(parents):
            if not its_parents:
                self._submit(index, 0)
        self._end_if_due()

    def stop(self, error: Error) -> None:
        """End now, without waiting for running ops. An earlier failure still wins."""
        failure = Failure(error)
        failure.read = True
        with self._lock:
            self._stopped = True
            self._failures.append((failure, None))
            self._running.clear()
        self._end_if_due()

    def _submit(self, index: int, step: int) -> None:
        if not self._stopped:
            submit = self._schedulers[self._tasks[index].device].submit
            # Every op sees the context of whoever started the run.
            future = self._context.copy().run(submit, self._call, index, step)
            future.add_done_callback(partial(self._settled, index, step))

    def _call(self, index: int, step: int) -> object:
        with self._lock:
            if self._stopped:
                return None
            self._running.add((index, step))
        result = self._tasks[index].ops[step].fn()
        if type(result) is StatusFuture and not result.done():
            with self._lock:
                self._running.discard((index, step))
            self._end_if_due()
        return result

    def _settled(self, index: int, step: int, future: StatusFuture[Any]) -> None:
        ops = self._tasks[index].ops
        ready = []
        with self._lock:
            self._running.discard((index, step))
            if (failure := future._failure()) is not None:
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
            self._submit(*place)
        self._end_if_due()

    def _end_if_due(self) -> None:
        with self._lock:
            if self._ended or (self._running if self._stopped else self._tasks_left):
                return
            self._ended = True
            outcome = self._outcome()
            self._failures.clear()
        self._promise._settle(outcome)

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
