"""One submitted call: waits for outside futures, goes to Dask, and settles its promise."""

from __future__ import annotations

import threading
import uuid
import weakref
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any

from statusor import (
    OK,
    Status,
    StatusOr,
    assign_or_return,
    cancelled_error,
    first_error,
    is_error,
    propagates,
    return_if_error,
)
from statusor.runtime import Promise, StatusFuture

from . import _worker
from ._link import Link

# Where each future's value is, or will be. Dask drops the value when the entry goes.
_remotes: weakref.WeakKeyDictionary[StatusFuture[Any], Any] = weakref.WeakKeyDictionary()


class Task:
    def __init__(
        self,
        client: Any,
        link: Link,
        promise: Promise[Any],
        function: Callable[..., object],
        args: tuple[object, ...],
        priority: float,
    ) -> None:
        self._client, self._link, self._promise = client, link, promise
        self._function, self._args, self._priority = function, args, priority
        self._inputs = list(dict.fromkeys(a for a in args if isinstance(a, StatusFuture)))
        # Dask waits for its own futures. For the others, this task waits before it goes to Dask.
        self._outside = {each for each in self._inputs if self._remote_of(each) is None}
        self._succeeded = False
        self._unsent = threading.Lock()  # whoever takes it sends the task
        self._context = copy_context()  # which holds Dask's annotations

    def start(self) -> None:
        for each in self._inputs:
            each.add_done_callback(self._input_settled)
        self._send_if_due()

    def _input_settled(self, future: StatusFuture[Any]) -> None:
        if is_error(status := future.status()):
            self._promise.set(status)
        else:
            self._outside.discard(future)
            self._send_if_due()

    def _send_if_due(self) -> None:
        if self._outside or self._promise.future.done() or not self._unsent.acquire(blocking=False):
            return
        try:
            status = self._context.run(self._send)
        except Exception as exception:
            status = self._link.error_for(exception)
        except BaseException:
            self._promise.set(cancelled_error("sending the task to Dask was interrupted"))
            raise
        if is_error(status):
            self._ended(None, status)

    @propagates
    def _send(self) -> Status:
        return_if_error(self._link.health())
        args = [
            assign_or_return(self._resolve(a)) if isinstance(a, StatusFuture) else a
            for a in self._args
        ]
        call = assign_or_return(_worker.pack(self._function, args), "pickling the call")
        name = getattr(self._function, "__name__", type(self._function).__name__)
        key = f"{name}-{uuid.uuid4().hex}"  # its own, so that Dask merges no equal calls
        remote = self._client.submit(_worker.run, *call, key=key, priority=self._priority)
        _remotes[self._promise.future] = remote
        self._link.watch(remote, partial(self._ended, remote))
        self._promise.future.add_done_callback(self._release_if_failed)
        return OK

    def _resolve(self, future: StatusFuture[Any]) -> StatusOr[Any]:
        remote = self._remote_of(future)
        return future.result() if remote is None else remote

    def _remote_of(self, future: StatusFuture[Any]) -> Any:
        remote = _remotes.get(future)
        return remote if remote is not None and remote.client is self._client else None

    def _ended(self, remote: Any, status: Status) -> None:
        # Dask knows a poisoned input only as a cancelled one, or may have run it to its end.
        status = first_error(*[each.status() for each in self._inputs if each.done()], status)
        if is_error(status):
            self._promise.set(status)
        else:
            self._succeeded = True  # set first, since settling runs the callbacks
            if not self._promise.set_deferred(partial(self._link.fetch, remote)):
                self._succeeded = False
                self._release_if_failed(self._promise.future)

    def _release_if_failed(self, future: StatusFuture[Any]) -> None:
        if not self._succeeded and (remote := _remotes.pop(future, None)) is not None:
            remote.release()
