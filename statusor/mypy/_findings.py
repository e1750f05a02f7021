"""What the plugin reports."""

from typing import NamedTuple

from mypy.errorcodes import ErrorCode
from mypy.nodes import Context

UNUSED = ErrorCode("unused-status", "A result that can hold an Error is dropped", "statusor")
UNCHECKED = ErrorCode("unchecked-status", "A possible Error is used as a value", "statusor")
MISSING = ErrorCode("missing-propagates", "An early return has no function to leave", "statusor")
SWALLOWED = ErrorCode("swallowed-status", "A catch-all swallows an early return", "statusor")
COMMITS = ErrorCode("error-commits", "Returning an Error commits a transaction", "statusor")
CODES = (UNUSED, UNCHECKED, MISSING, SWALLOWED, COMMITS)


class Finding(NamedTuple):
    code: ErrorCode
    place: Context
    message: str
