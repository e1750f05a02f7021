"""How a call gets to a worker, and how its error gets back."""

import inspect
import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import distributed
from dask.sizeof import sizeof
from distributed.protocol.serialize import (
    dask_deserialize,
    dask_serialize,
    pickle_dumps,
    pickle_loads,
)
from distributed.spill import PickleError

from statusor import Code, Error, catches, collect, from_exception, invalid_argument_error, is_error
from statusor.runtime import StatusFuture

_SEARCHED = (list, tuple, set, dict, distributed.Future)


class TaskFailed(Exception):
    """Carries an error. To Dask the task has failed, so it skips the dependents.

    Dask rewrites an exception whose text is long or that will not pickle. This one is neither.
    """

    def __str__(self) -> str:
        return str(self.args[0])[:1000]


class Held:
    """A task's value. If it cannot travel, an error arrives: Dask would retry for ever."""

    def __init__(self, value: object) -> None:
        self.value = value


def _depart(held: Held, context: object = None) -> object:
    # Without the connection's options: Dask's scheduler asks for a protocol that copies arrays.
    try:
        return pickle_dumps(held.value)
    except Exception as exception:
        if context is None:  # no connection, so the worker is spilling, and will keep the value
            raise
        return pickle_dumps(_unpicklable(exception, "pickling a task's value"))


def _arrive(header: dict[str, Any], frames: list[Any]) -> Held:
    try:
        return Held(pickle_loads(header, frames))
    except Exception as exception:
        return Held(_unpicklable(exception, "unpickling a task's value"))


def _unpicklable(exception: Exception, context: str) -> Error:
    code = None if isinstance(exception, MemoryError) else Code.INVALID_ARGUMENT
    return from_exception(exception, code).with_context(context)


dask_serialize.register(Held, _depart)
dask_deserialize.register(Held, _arrive)
# Dask places and spills values by their size.
sizeof.register(Held, lambda held: sizeof(held.value))


class _CallPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes each input's position in its place."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.positions: dict[int, int] = {}  # by id

    def persistent_id(self, value: object) -> int | None:
        return self.positions.get(id(value))


class _CallUnpickler(pickle.Unpickler):
    inputs: Sequence[object] = ()

    def persistent_load(self, position: int) -> object:
        return self.inputs[position]


@catches(Exception, code=Code.INVALID_ARGUMENT)
def pack(function: Callable[..., object], args: Sequence[object]) -> tuple[object, ...]:
    """Return the arguments of `run`.

    Pickled here, so that a failure is known at once and Dask takes no argument for a task or a key.
    """
    pickler = _CallPickler(file := io.BytesIO())
    pickler.dump(function)  # first, since a future in its closure stays a future
    inputs = _futures_in(args)
    pickler.positions = {id(future): position for position, future in enumerate(inputs)}
    pickler.dump(args)
    return file.getvalue(), *inputs


def _futures_in(args: Sequence[object]) -> list[object]:
    """Find Dask's own futures where Dask would: in lists, tuples, sets and dicts."""
    found: dict[int, object] = {}  # by id, which also ends a walk through a list that holds itself
    pending: list[Any] = [args]
    while pending:
        container = pending.pop()
        for item in container.values() if isinstance(container, dict) else container:
            if isinstance(item, _SEARCHED) and id(item) not in found:
                found[id(item)] = item
                pending += [] if isinstance(item, distributed.Future) else [item]
    return [item for item in found.values() if isinstance(item, distributed.Future)]


def run(call: bytes, *inputs: object) -> Held:
    values = collect(each.value if type(each) is Held else each for each in inputs)
    result = values if is_error(values) else _outcome(call, values)
    if is_error(result):
        raise TaskFailed(result)
    return Held(result)


def _outcome(call: bytes, inputs: Sequence[object]) -> object:
    try:
        unpickler = _CallUnpickler(io.BytesIO(call))
        unpickler.inputs = inputs
        function, args = unpickler.load(), unpickler.load()
    except Exception as exception:
        return _unpicklable(exception, "unpickling the call")
    try:
        result = function(*args)
    except distributed.Reschedule:
        raise
    except BaseException as exception:  # SystemExit would take the worker down
        return from_exception(exception)
    if inspect.iscoroutine(result):
        result.close()
    elif not isinstance(result, StatusFuture | distributed.Future):
        return result
    return invalid_argument_error(f"a Dask task cannot return a {type(result).__name__}")


def error_in(exception: BaseException) -> Error:
    """Return the error for an exception that Dask reports."""
    if isinstance(exception, TaskFailed):
        error: Error = exception.args[0]
        return error
    if isinstance(exception, distributed.KilledWorker):
        return from_exception(exception, Code.ABORTED)
    if isinstance(exception, PickleError):  # a value too large for memory, which could not spill
        return from_exception(exception, Code.INVALID_ARGUMENT)
    if getattr(exception, "reason", None) == "scheduler-connection-lost":
        return from_exception(exception, Code.UNAVAILABLE)
    return from_exception(exception)
