"""Ops, and chains of them."""

from collections.abc import Callable, Hashable, Iterable
from typing import final

from .. import OkStatus
from ._future import StatusFuture
from ._run import Run
from ._scheduler import Scheduler


@final
class Op:
    """A function of no arguments, with a name for messages and the device that it runs on.

    It fails by returning an error or raising. If it returns a future, it ends when that does.
    """

    def __init__(
        self, fn: Callable[[], object], name: str | None = None, device: Hashable = "cpu"
    ) -> None:
        if not callable(fn):
            raise TypeError(f"an op takes a function, not {type(fn).__name__}")
        self.fn = fn
        self.name: str = getattr(fn, "__name__", type(fn).__name__) if name is None else name
        self.device = device


@final
class AsyncTask:
    """One or more ops on one device. They run in order, and stop at the first failure.

    No ops, or ops on different devices, are a ValueError.
    """

    def __init__(self, ops: Iterable[Op]) -> None:
        self.ops = tuple(ops)
        for op in self.ops:
            if not isinstance(op, Op):
                raise TypeError(f"a task is made of Op objects, not {type(op).__name__}")
        devices = list(dict.fromkeys(op.device for op in self.ops))
        if len(devices) != 1:
            raise ValueError(f"a task needs one or more ops, all on one device; it has {devices}")
        self.device = devices[0]

    def run(self, scheduler: Scheduler) -> StatusFuture[OkStatus]:
        """Start the chain afresh. The future holds `OK`, or an error that names the op."""
        return Run([self.ops], [()], scheduler).start()
