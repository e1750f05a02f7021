"""Errors as typed values: `Status`, `StatusOr[T]` and an early return that costs nothing."""

from ._boundary._catch import catches, from_exception
from ._boundary._sees_errors import sees_errors
from ._boundary._status_error import StatusError
from ._boundary._throw import raised_error, throw_if_error, value_or_throw
from ._boundary._throws import throws
from ._code import Code
from ._error import Error
from ._factories import (
    aborted_error,
    already_exists_error,
    cancelled_error,
    data_loss_error,
    deadline_exceeded_error,
    failed_precondition_error,
    internal_error,
    invalid_argument_error,
    not_found_error,
    out_of_range_error,
    permission_denied_error,
    resource_exhausted_error,
    unauthenticated_error,
    unavailable_error,
    unimplemented_error,
    unknown_error,
)
from ._intercept import intercept
from ._propagation._early_return import assign_or_return, return_error, return_if_error
from ._propagation._propagates import propagates
from ._propagation._signal import PropagationError
from ._status import (
    OK,
    OkStatus,
    Status,
    StatusOr,
    collect,
    first_error,
    ignore_error,
    is_error,
    partition,
    value_or,
)
from ._trace import Frame

__all__ = [
    "OK",
    "Code",
    "Error",
    "Frame",
    "OkStatus",
    "PropagationError",
    "Status",
    "StatusError",
    "StatusOr",
    "aborted_error",
    "already_exists_error",
    "assign_or_return",
    "cancelled_error",
    "catches",
    "collect",
    "data_loss_error",
    "deadline_exceeded_error",
    "failed_precondition_error",
    "first_error",
    "from_exception",
    "ignore_error",
    "intercept",
    "internal_error",
    "invalid_argument_error",
    "is_error",
    "not_found_error",
    "out_of_range_error",
    "partition",
    "permission_denied_error",
    "propagates",
    "raised_error",
    "resource_exhausted_error",
    "return_error",
    "return_if_error",
    "sees_errors",
    "throw_if_error",
    "throws",
    "unauthenticated_error",
    "unavailable_error",
    "unimplemented_error",
    "unknown_error",
    "value_or",
    "value_or_throw",
]

# Tracebacks and pickles name the public module, so the private ones are free to move.
for _class in (Code, Error, Frame, OkStatus, PropagationError, StatusError):
    _class.__module__ = __name__
del _class
