"""A reentrant lock that Ctrl-C cannot leave locked."""

import sys
from _thread import RLock


class _GuardedLock(RLock):  # type: ignore[misc]
    """Python 3.14 alone can raise Ctrl-C after a C `__enter__`, and never call `__exit__`."""

    __slots__ = ()

    def __enter__(self) -> None:  # type: ignore[override]
        try:
            self.acquire()
        except BaseException:
            try:  # noqa: SIM105 (`suppress` could be interrupted in turn)
                self.release()
            except RuntimeError:  # it was still waiting for the lock
                pass
            raise


Lock = _GuardedLock if sys.version_info[:2] == (3, 14) else RLock
