"""The embedded device: NumPy arrays, a memory limit, and functions that run on other threads."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn, Self, final

from statusor import (
    OK,
    Error,
    OkStatus,
    StatusOr,
    assign_or_return,
    cancelled_error,
    collect,
    failed_precondition_error,
    from_exception,
    invalid_argument_error,
    is_error,
    propagates,
    return_if_error,
)
from statusor.runtime import Promise, Scheduler, StatusFuture

from ._deadline import time_left
from ._memory import Block, Memory, own_copy
from ._sources import Array, Lender, Loan


@final
class Buffer:
    """An array on a `HostDevice`, or the failure that took its place. It may not exist yet."""

    def __init__(self, block: Block) -> None:
        self._block: Block | None = block

    def delete(self) -> None:
        """Give the memory back, once the executions that already read it have ended."""
        self._block = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Buffer cannot be pickled or copied; transfer it from its device")


@final
class HostDevice:
    """A device inside this process, with `memory_limit` bytes if given. A context manager."""

    def __init__(self, memory_limit: int | None = None) -> None:
        if memory_limit is not None and not memory_limit >= 0:
            raise ValueError(f"memory_limit must be bytes or None, not {memory_limit!r}")
        self._memory = Memory(memory_limit)
        self._scheduler = Scheduler()
        self._closed = False

    @property
    def bytes_in_use(self) -> int:
        """The memory held by buffers, and by the inputs of pending executions."""
        return self._memory.in_use()

    @propagates
    def put(self, array: object) -> StatusOr[Buffer]:
        """Copy a NumPy array, a number or a list to the device, and return its buffer.

        Anything else is INVALID_ARGUMENT, and what does not fit is RESOURCE_EXHAUSTED.
        """
        if self._closed:
            return failed_precondition_error("the device is closed")
        copy = assign_or_return(own_copy(array, self._memory))
        block = Block(self._memory, _WRITTEN.future)
        return_if_error(block.fill(copy))
        return Buffer(block)

    def execute(
        self, function: Callable[..., object], /, *buffers: Buffer, launch_id: Hashable = None
    ) -> Buffer:
        """Start `function` on the buffers' arrays, which are read-only, and return at once.

        Any failure, of an input or of `function`, travels in the returned buffer.
        """
        written: Promise[OkStatus] = Promise()
        output = Block(self._memory, written.future)
        inputs = collect(map(_block_of, buffers))
        if not callable(function):
            written.set(invalid_argument_error(f"{type(function).__name__} is not a function"))
        elif is_error(inputs):
            written.set(inputs.with_context("an input of execute"))
        else:
            execution = _Execution(function, inputs, output, written)
            awaited = [block.written for block in inputs]
            future = self._scheduler.submit(execution.run, *awaited, launch_id=launch_id)
            future.add_done_callback(execution.finish)
        return Buffer(output)

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        """Fail the pending executions that have `launch_id`. Return whether there were any."""
        return self._scheduler.poison(launch_id, error)

    def close(self) -> None:
        """Finish the pending executions and take no more. Buffers stay readable."""
        self.__exit__(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._closed = True
        self._scheduler.__exit__(kind)


class _Execution:
    """Holds blocks only while it is pending, so that an error's traceback pins no device memory."""

    def __init__(
        self,
        function: Callable[..., object],
        inputs: list[Block],
        output: Block,
        written: Promise[OkStatus],
    ) -> None:
        self._function = function
        self._memory = output.memory
        self._blocks = [*inputs, output]
        self._written = written

    @propagates
    def run(self, *_: OkStatus) -> StatusOr[Array]:
        arrays = [block.read() for block in self._blocks[:-1]]
        if not self._blocks:
            return cancelled_error("it was poisoned as it started")
        try:
            result = self._function(*arrays)
        except Exception as exception:
            return from_exception(exception)
        return own_copy(assign_or_return(result), self._memory)

    def finish(self, future: StatusFuture[Array]) -> None:
        result = future.result()
        status = result if is_error(result) else self._blocks[-1].fill(result)
        self._blocks.clear()  # first, so that whoever wakes finds the memory back
        try:
            self._written.set(status)
        finally:
            # The promise holds any error, whose traceback holds this object: a cycle.
            del self._written


def _block_of(buffer: object) -> StatusOr[Block]:
    if isinstance(buffer, Error):
        return buffer
    if not isinstance(buffer, Buffer):
        return invalid_argument_error(f"{type(buffer).__name__} is not a Buffer")
    return buffer._block or failed_precondition_error("the buffer has been deleted")


class HostClient(Lender):
    handle_type = Buffer

    def lend(self, handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
        return (_read(buffer, deadline) for buffer in handles)


@propagates
def _read(buffer: Buffer, deadline: float | None) -> StatusOr[Array]:
    block = assign_or_return(_block_of(buffer))
    return_if_error(block.written.result(time_left(deadline)))
    return block.read()


_WRITTEN: Promise[OkStatus] = Promise()
_WRITTEN.set(OK)
CLIENT = HostClient()
