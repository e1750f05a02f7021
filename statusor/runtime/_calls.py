"""Runs what follows from a settled future, with no recursion, and loses nothing to an interrupt.

An interrupt is Ctrl-C or a RecursionError. Python raises them only at a call or the end of a loop,
so plain stores cannot be torn. A call that is cut short is kept and made again, and so every
`Call` must be safe to repeat.
"""

import _thread
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from ._lock import Lock

Call: TypeAlias = tuple[Callable[[Any], object], Any]


class _Thread(threading.local):
    # Set while this thread runs calls. Those that they lead to join it, and not the stack.
    queue: deque[Call] | None = None
    # Set on a scheduler's threads.
    worker: Any = None


class _Process:
    def reset(self) -> None:
        """Start afresh, as a forked child must: it has none of its parent's other threads."""
        vars(this_thread).clear()
        self.identity = object()
        # Calls that the next thread to settle or wait for anything must make.
        self.unfinished: list[Call] = []
        self.taking_unfinished = Lock()
        # Each wakes an event loop that could make them. Threads wake by themselves.
        self.awaiters: set[Callable[[], object]] = set()
        self.for_helper: deque[Call] = deque()
        self.starting_helper = threading.Lock()


this_thread, process = _Thread(), _Process()
process.reset()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.reset)


def run(calls: Iterable[Call] = ()) -> None:
    """Make `calls`, and any unfinished ones. Inside another call, they wait for their turn."""
    if (queue := this_thread.queue) is not None:
        queue.extend(calls)
        return
    queue = deque(calls)
    try:
        this_thread.queue = queue
        _drain(queue)
    except BaseException:
        _drain(queue)  # Ctrl-C goes on, but only after the calls that others are waiting for
        raise
    finally:
        this_thread.queue = None
        process.unfinished += queue


def catch_up() -> None:
    """Make every call that is due. A thread does so before it sleeps, as it may wait for one."""
    if this_thread.queue is not None:
        _drain(this_thread.queue)
    elif process.unfinished:
        run()


def _drain(queue: deque[Call]) -> None:
    if process.unfinished:
        with process.taking_unfinished:
            taken = process.unfinished[:]
            queue += taken
            del process.unfinished[: len(taken)]
    while queue:
        function, argument = queue[0]
        del queue[0]  # an interrupt could follow `popleft()`, and lose the call
        try:
            function(argument)
        except BaseException:
            queue.appendleft((function, argument))
            raise


def run_elsewhere(call: Call) -> None:
    """Make `call` on a helper thread. For finalizers, which can run anywhere, under any lock."""
    process.for_helper.append(call)
    if process.starting_helper.acquire(blocking=False):
        try:
            _thread.start_new_thread(_start_helper, ())  # Thread.start takes a lock
        except (RuntimeError, MemoryError):  # out of threads, so those that exist must do it
            process.unfinished += _helper_calls()
            for wake in process.awaiters.copy():
                wake()


def _start_helper() -> None:
    calls = _helper_calls()
    try:  # a raw thread that logs would stay in `threading.enumerate()` for good
        threading.Thread(target=run, args=[calls], name="statusor-callbacks", daemon=True).start()
    except (RuntimeError, MemoryError):
        run(calls)


def _helper_calls() -> list[Call]:
    process.starting_helper.release()  # first, so that a call which comes too late gets its own
    calls = []
    with suppress(IndexError):
        while True:
            calls.append(process.for_helper.popleft())
    return calls
