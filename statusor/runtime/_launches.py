"""`Launches`: what a scheduler needs to offer `poison`."""

from collections.abc import Hashable
from typing import Any, final

from .. import Error
from ._future import StatusFuture, fail_all, listen
from ._lock import Lock
from ._outcome import Failure


@final
class Launches:
    """Pending futures by launch id, for writing a scheduler. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._pending: dict[Hashable, dict[StatusFuture[Any], None]] = {}

    def track(self, launch_id: Hashable, future: StatusFuture[Any]) -> None:
        """Let `poison(launch_id)` fail `future`, which is held until it settles.

        None is no id, and tracks nothing. An id that cannot be hashed is a TypeError.
        """
        if type(future) is not StatusFuture:
            raise TypeError(f"track takes a StatusFuture, not {type(future).__name__}")
        if launch_id is None:
            return
        listen(future, (self, launch_id), Launches._forget)
        with self._lock:
            self._pending.setdefault(launch_id, {})[future] = None
        if future.done():  # perhaps too early for the listener to find it
            Launches._forget((self, launch_id), future)

    def poison(self, launch_id: Hashable, error: Error) -> bool:
        """Fail the pending futures of `launch_id` with `error`, all before any callback runs.

        Returns whether there were some. The id is not remembered.
        """
        if type(error) is not Error:
            raise TypeError(f"poison takes an Error, not {type(error).__name__}")
        return fail_all([*self._pending.get(launch_id, ())], Failure(error))

    @staticmethod
    def _forget(key: "tuple[Launches, Hashable]", future: StatusFuture[Any]) -> None:
        self, launch_id = key
        with self._lock:
            launch = self._pending.get(launch_id, {})
            launch.pop(future, None)
            if not launch:
                self._pending.pop(launch_id, None)
