"""Tasks that depend on each other."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import final

from .. import OkStatus, Status, cancelled_error, throw_if_error
from ._future import StatusFuture, peek, wait
from ._outcome import Failure
from ._run import Run, Schedulers
from ._task import AsyncTask
from ._waiting import check_timeout


@final
@dataclass(frozen=True, eq=False)
class Node:
    """A task's place in a graph, as `TaskGraph.add` returns it."""

    task: AsyncTask = field(repr=False)


@final
class TaskGraph:
    """Tasks, each of which runs after those that it depends on. It can be run many times."""

    def __init__(self) -> None:
        self._indices: dict[Node, int] = {}
        self._parents: list[tuple[int, ...]] = []

    def add(self, task: AsyncTask, after: Iterable[Node] = ()) -> Node:
        """Add a task that starts when the nodes in `after`, of this graph, have all succeeded."""
        if not isinstance(task, AsyncTask):
            raise TypeError(f"a graph is made of AsyncTask objects, not {type(task).__name__}")
        try:
            parents = tuple(self._indices[node] for node in after)
        except KeyError as stranger:
            raise ValueError(f"after holds {stranger}, which is no node of this graph") from None
        self._indices[node := Node(task)] = len(self._parents)
        self._parents.append(parents)
        return node

    def start(self, schedulers: Schedulers) -> StatusFuture[OkStatus]:
        """Start a run. Its future holds the outcome of `run`, an exception as an error."""
        return self._prepare(schedulers).start()

    def run(self, schedulers: Schedulers, timeout: float | None = None) -> Status:
        """Run on one scheduler, or on a mapping from device to scheduler.

        An error that an op returns is returned, and an exception that it raises is raised again.
        After a failure no op starts, and those that are running are waited for. After `timeout`
        seconds the run stops with DEADLINE_EXCEEDED. A missing device is INVALID_ARGUMENT.
        """
        check_timeout(timeout)
        run = self._prepare(schedulers)
        try:
            if (gave_up := wait(future := run.start(), timeout)) is not None:
                run.stop(gave_up.with_context("running the graph"))
        except BaseException:
            run.stop(cancelled_error("the run was interrupted"))
            raise
        status, failure = future.status(), peek(future)
        if type(failure) is not Failure or failure.exception is None:
            return status
        try:
            if failure.error.cause is failure.exception:  # with a note that names the op
                throw_if_error(status, {failure.error.code: type(failure.exception)})
            raise failure.exception
        finally:
            del future, status, failure  # see `outcome_of`

    def _prepare(self, schedulers: Schedulers) -> Run:
        return Run([node.task.ops for node in self._indices], self._parents, schedulers)
