"""Waits on Dask that always end. Dask's own can outlive the client's event loop, and hang."""

from __future__ import annotations

import asyncio
import concurrent.futures
import math
import os
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import distributed

from statusor import (
    OK,
    Error,
    Status,
    StatusOr,
    deadline_exceeded_error,
    failed_precondition_error,
    ignore_error,
    unavailable_error,
)

from ._worker import TaskFailed, error_in

_CHECK_SECONDS = 0.1


class Link:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._watched: dict[object, Callable[[Status], object]] = {}
        self._ended: SimpleQueue[tuple[object, Status]] = SimpleQueue()
        self._has_thread = False
        self._pid = os.getpid()

    def health(self) -> Status:
        if os.getpid() != self._pid:
            return failed_precondition_error("the Dask client's thread stayed behind at a fork")
        stream = self._client.scheduler_comm
        if self._client.status != "running" or stream is None or stream.closed():
            return unavailable_error("the Dask client has no connection to its scheduler")
        return OK

    def error_for(self, exception: BaseException) -> Error:
        # A client that closes cancels its futures, which would hide the reason.
        health = self.health()
        reported = isinstance(exception, TaskFailed)
        return health if isinstance(health, Error) and not reported else error_in(exception)

    def watch(self, future: distributed.Future[Any], then: Callable[[Status], object]) -> None:
        """Call `then` when the task has ended, on a thread that may block."""
        with self._lock:
            if not self._has_thread:
                threading.Thread(target=self._deliver, name="statusor-dask", daemon=True).start()
                self._has_thread = True
            self._watched[future.key] = then
        self._client.loop.add_callback(self._wait, future)

    def fetch(self, future: distributed.Future[Any], timeout: float | None) -> StatusOr[Any]:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        fetching = None
        try:
            while (health := self.health()) is OK:
                if fetching is None:
                    loop = self._client.loop.asyncio_loop
                    fetching = asyncio.run_coroutine_threadsafe(self._value(future), loop)
                left = deadline - time.monotonic()
                if concurrent.futures.wait([fetching], min(left, _CHECK_SECONDS)).done:
                    return fetching.result()
                if left <= 0:
                    return deadline_exceeded_error(f"the value was not fetched in {timeout} s")
            return health
        except Exception as exception:
            return self.error_for(exception)
        finally:
            if fetching is not None and self.health() is OK:
                fetching.cancel()

    async def _value(self, future: Any) -> StatusOr[Any]:
        try:
            return (await future).value
        except Exception as exception:
            return self.error_for(exception).with_context("fetching the value")

    async def _wait(self, future: Any) -> None:
        try:
            exception = await future.exception()
            if future.cancelled():
                await future  # raises the reason, for which `exception()` has only None
        except Exception as raised:
            exception = raised
        self._ended.put((future.key, OK if exception is None else self.error_for(exception)))

    def _deliver(self) -> None:
        while True:
            try:
                ended = [self._ended.get(timeout=_CHECK_SECONDS)]
            except Empty:
                with self._lock:
                    if not self._watched:
                        self._has_thread = False
                        return
                    health = self.health()
                    ended = [] if health is OK else [(key, health) for key in self._watched]
            for key, status in ended:
                with self._lock:
                    # It is gone if a lost connection has already failed it.
                    then = self._watched.pop(key, ignore_error)
                then(status)
                del then  # it holds a value on a worker
