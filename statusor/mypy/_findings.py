"""What the checker reports."""

from typing import NamedTuple

from mypy.errorcodes import ErrorCode
from mypy.nodes import Context

UNUSED = ErrorCode("unused-status", "A possible Error is dropped", "statusor")
UNCHECKED = ErrorCode("unchecked-status", "A possible Error is taken for a value", "statusor")
UNSEEN = ErrorCode("error-unseen", "A returned Error would count as success", "statusor")
COMMITS = ErrorCode("error-commits", "A transaction commits after an Error", "statusor")
MISSING = ErrorCode("missing-propagates", "An early return has no function to leave", "statusor")
SWALLOWED = ErrorCode("swallowed-status", "Code runs on after an early return", "statusor")


class Finding(NamedTuple):
    code: ErrorCode
    place: Context
    # What is wrong, a semicolon, and how to fix it.
    message: str
