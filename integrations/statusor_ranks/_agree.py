"""`agree`, and the checks of its arguments."""

from datetime import timedelta
from weakref import WeakKeyDictionary

import torch.distributed as dist

from statusor import OK, Error, Status, failed_precondition_error, invalid_argument_error, is_error

from ._member import Member

_members: WeakKeyDictionary[dist.ProcessGroup, Member] = WeakKeyDictionary()


def agree(
    status: Status | None,
    *,
    group: dist.ProcessGroup | None = None,
    timeout: float | timedelta | None = None,
) -> Status:
    """Wait until every rank has called this, and return the same status on each.

    Args:
        status: This rank's outcome. None counts as OK.
        group: The ranks that take part. By default, all of them.
        timeout: How long to wait for the other ranks, in seconds or as a timedelta. By default,
            the timeout of the group's collectives.

    Returns:
        OK if every rank passed OK. Otherwise the first error that was reported, with its rank in
        the message. A bad `status` or `timeout` is reported as this rank's INVALID_ARGUMENT.

        When time runs out, the error names the missing ranks, and is DEADLINE_EXCEEDED if none was
        reported. A lost store is UNAVAILABLE. After either, each later call on the group gives
        that error at once.

        These come at once, and reach no other rank: INVALID_ARGUMENT for a bad `group`, and
        FAILED_PRECONDITION with no process group, or if another call on the group is unfinished.
    """
    if group is None:
        if not dist.is_initialized():
            return failed_precondition_error("call init_process_group before agree")
        group = dist.group.WORLD
    if not isinstance(group, dist.ProcessGroup):
        return invalid_argument_error(
            "this rank is not in the group"
            if group is dist.GroupMember.NON_GROUP_MEMBER
            else f"group must be a ProcessGroup, not {type(group).__name__}"
        )
    if group.get_group_store() is None:
        return invalid_argument_error("the group has no store")
    member = _members.get(group) or _members.setdefault(group, Member(group))
    # A mistake on this rank goes to the others like any error, or they would wait for it.
    error = _error_in(status)
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is not None and not _is_duration(seconds):
        seconds = None
        if error is None:
            error = invalid_argument_error(
                f"timeout must be seconds or a timedelta, and not negative, but is {timeout!r:.80}"
            )
    return member.agree(error, seconds)


def _error_in(status: object) -> Error | None:
    if status is OK or status is None:
        return None
    if is_error(status):
        return status
    return invalid_argument_error(
        f"agree takes OK, an Error or None, not {type(status).__name__}. Await a coroutine, "
        "unpack a list into first_error, and pass `x if is_error(x) else OK` for a value"
    )


def _is_duration(seconds: object) -> bool:
    return isinstance(seconds, int | float) and not isinstance(seconds, bool) and seconds >= 0
