"""Finds the jobs that a closing scheduler would wait for in vain."""

from collections.abc import Mapping
from typing import Any

from ._future import StatusFuture
from ._job import Job
from ._waiting import Waiter


class Closer(Waiter):
    """Looks at a job again only after it has stirred, so closing takes linear time."""

    def __init__(self, jobs: Mapping[StatusFuture[Any], Job]) -> None:
        super().__init__()
        self.stirred: list[Job] = []  # any thread appends
        self._jobs = jobs
        self._waiting: dict[Job, None] = {}

    def stranded(self) -> list[Job]:
        """Return the jobs that await an outside future, if no job at all can go on."""
        while self.stirred:
            job = self.stirred.pop()
            if job.future is not None and not job.awaited:
                self.stirred.append(job)  # it is under way, so the rest need no look yet
                return []
            self._waiting[job] = None
        for job in [*self._waiting]:  # keep those that await a future which is not a job's
            if job.future is None or self._jobs.keys() >= {*job.awaited}:
                del self._waiting[job]
        # With nothing outside, the jobs await each other in a ring.
        jobs = [*(self._waiting or self._jobs.values())]
        if any(map(_can_go_on, jobs)) or self.stirred:  # one that stirred may feed the others
            return []
        return [job for job in jobs if not job.running]


def _can_go_on(job: Job) -> bool:
    """Word of a settled future may still be on its way, on another thread."""
    awaited = [*job.awaited]
    return not awaited or any(future.done() for future in awaited)
