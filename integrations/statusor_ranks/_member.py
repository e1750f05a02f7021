"""This process as a member of one group: what it answers, and what it remembers."""

import threading
import time
from functools import partial
from itertools import groupby
from typing import Any

import torch.distributed as dist

from statusor import (
    OK,
    Code,
    Error,
    Status,
    deadline_exceeded_error,
    failed_precondition_error,
    is_error,
)

from ._reports import decode, encode
from ._rounds import Rounds, Verdict
from ._worker import Worker

_GRACE_SECONDS = 10.0  # for a step that waits for no rank's own work
_LONGEST_SECONDS = 24 * 86400.0  # a TCP store counts milliseconds in 31 bits


class Member:
    """Takes part in the group's rounds, until one of them puts the ranks out of step."""

    def __init__(self, group: dist.ProcessGroup) -> None:
        try:
            ranks = dist.get_process_group_ranks(group)
        except KeyError:  # a group that was built by hand has no global ranks
            ranks = list(range(group.size()))
        self._default_seconds = _seconds_of(group) or _LONGEST_SECONDS
        self._rounds = Rounds(group.get_group_store(), ranks[group.rank()], ranks)
        self._worker = Worker()
        self._turn = threading.Lock()
        self._has_met = False
        self._out_of_step: Error | None = None

    def agree(self, error: Error | None, seconds: float | None) -> Status:
        # An exception such as Ctrl-C leaves this locked, since the round is then half done.
        if not self._turn.acquire(blocking=False):
            return failed_precondition_error(
                "another agree on this group is still running, or was interrupted"
            )
        seconds = min(self._default_seconds if seconds is None else seconds, _LONGEST_SECONDS)
        answer = self._one_round(error, seconds)
        if not self._has_met and answer is OK:
            # A process that died in its first round, before a restart, can have left an arrival
            # behind. It cannot arrive twice.
            answer = self._one_round(None, max(seconds, _GRACE_SECONDS))
        self._has_met = True
        self._turn.release()
        return answer

    def _one_round(self, error: Error | None, seconds: float) -> Status:
        if self._out_of_step is not None:
            return self._out_of_step
        report = None if error is None else encode(error)
        meet = partial(self._rounds.meet, report, time.monotonic() + seconds)
        met = self._worker.run(meet, seconds + _GRACE_SECONDS)
        if is_error(met):
            self._out_of_step = _lost_store(met, error)
            return self._out_of_step
        verdict, first_report = met
        leave = partial(self._rounds.leave, verdict, time.monotonic() + _GRACE_SECONDS)
        left = self._worker.run(leave, 2 * _GRACE_SECONDS)
        if is_error(left):  # the others have this round's answer too, so it stands
            self._out_of_step = _lost_store(left, None)
        answer = _answer(verdict, first_report)
        if verdict.missing and is_error(answer):
            self._out_of_step = answer
        return answer


def _seconds_of(group: Any) -> float:
    """Return the timeout of the group's collectives. Zero means no limit."""
    try:
        timeout = group._get_backend(group._device_types[0]).options._timeout  # no public way
    except (AttributeError, IndexError, RuntimeError):  # no back end, or one without options
        timeout = group.get_group_store().timeout
    return float(timeout.total_seconds())


def _answer(verdict: Verdict, report: bytes) -> Status:
    late = f"{_name_ranks(verdict.missing)} did not reach agree in time" if verdict.missing else ""
    if verdict.reporter is None:
        return deadline_exceeded_error(late) if late else OK
    return decode(report).with_context(f"rank {verdict.reporter}").with_context(late)


def _lost_store(failure: Error, own: Error | None) -> Error:
    if own is None:
        return failure.with_context("agree lost the store")
    text = f"agree lost the store, and could not report this rank's {own.code}"
    return own.with_context(text).with_code(Code.UNAVAILABLE)


def _name_ranks(ranks: list[int]) -> str:
    """Return such as "rank 3", or "ranks 1, 8-15"."""
    names = []
    for _, pairs in groupby(enumerate(sorted(ranks)), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (rank for _, rank in pairs)
        names.append(f"{first}-{rest[-1]}" if rest else str(first))
    return f"{'rank' if len(ranks) == 1 else 'ranks'} {', '.join(names)}"
