"""One function for each error code."""

from sys import _getframe
from typing import Protocol

from ._code import Code
from ._error import Error, allocate
from ._facts import BARE_FACTS, checked_text
from ._trace import reads_its_caller


class _Factory(Protocol):
    def __call__(self, message: str = "") -> Error: ...


def _factory(code: Code) -> _Factory:
    facts = BARE_FACTS[code]

    @reads_its_caller
    def make(message: str = "") -> Error:
        if type(message) is not str:
            checked_text(message, "message")
        caller = _getframe(1)
        error = allocate()  # `link`, written out: the call would add a third to the time
        error._facts = facts
        error._text = message
        error._previous = None
        error._site = (caller.f_code, caller.f_lasti)
        return error

    make.__name__ = make.__qualname__ = f"{code.name.lower()}_error"
    make.__doc__ = f"Return an error with the code {code.name}."
    return make


cancelled_error = _factory(Code.CANCELLED)
"""The caller gave up on the operation."""
unknown_error = _factory(Code.UNKNOWN)
"""Something failed, and nothing says what kind of failure it is."""
invalid_argument_error = _factory(Code.INVALID_ARGUMENT)
"""The request is wrong, whatever state the system is in."""
deadline_exceeded_error = _factory(Code.DEADLINE_EXCEEDED)
"""Time ran out. The operation may still have taken effect."""
not_found_error = _factory(Code.NOT_FOUND)
"""The thing that was asked for does not exist."""
already_exists_error = _factory(Code.ALREADY_EXISTS)
"""The thing that was to be made exists already."""
permission_denied_error = _factory(Code.PERMISSION_DENIED)
"""The caller is known, and is not allowed to do this."""
resource_exhausted_error = _factory(Code.RESOURCE_EXHAUSTED)
"""Memory, disk, threads or a quota ran out."""
failed_precondition_error = _factory(Code.FAILED_PRECONDITION)
"""The system must be repaired before a retry can work."""
aborted_error = _factory(Code.ABORTED)
"""Retry the whole transaction, not only this call."""
out_of_range_error = _factory(Code.OUT_OF_RANGE)
"""A value or a position lies past what is valid."""
unimplemented_error = _factory(Code.UNIMPLEMENTED)
"""The operation is not supported here."""
internal_error = _factory(Code.INTERNAL)
"""An invariant is broken: a bug, or a faulty device."""
unavailable_error = _factory(Code.UNAVAILABLE)
"""The failure should pass. Retry this call after a pause."""
data_loss_error = _factory(Code.DATA_LOSS)
"""Data is corrupt or gone for good."""
unauthenticated_error = _factory(Code.UNAUTHENTICATED)
"""The caller has not proved who it is."""
