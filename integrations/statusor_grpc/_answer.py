"""Sets the status of a call whose handler failed."""

import logging
from typing import Any

import grpc

from statusor import Code, Error, from_exception, raised_error
from statusor.service import error_id, for_client

from ._proto import to_proto
from ._trailer import DETAILS_KEY, cut_to, room_beside, size_of

logger = logging.getLogger("statusor_grpc")

_GRPC_CODES = {code.value[0]: code for code in grpc.StatusCode}


def set_status(context: Any, failure: Error | BaseException, trace: bool) -> tuple[Any, str]:
    """Give the call what its client may see of `failure`. Return that code and message."""
    if isinstance(failure, BaseException):
        failure = _as_the_handler_meant(failure, context)
    others = [(k, value) for k, value in context.trailing_metadata() or () if k != DETAILS_KEY]
    room = room_beside(others)
    shown = for_client(failure, logger, trace=trace)
    proto = to_proto(shown, trace=trace)
    if size_of(proto) > room:
        if trace or error_id(shown) is None:  # what is cut off must be in the log
            shown = for_client(failure, logger, trace=trace, log=True)
            proto = to_proto(shown, trace=trace)
        ending = f" (error id {error_id(shown)})"
        proto.message = proto.message.removesuffix(ending)
        proto = cut_to(room, proto, f"{ending} [truncated]")
    code, message = _GRPC_CODES[proto.code], proto.message
    context.set_trailing_metadata((*others, (DETAILS_KEY, proto.SerializeToString())))
    context.set_code(code)
    context.set_details(message)
    return code, message


def code_set_on(context: Any) -> Code:
    """Return the code that the handler has set, or OK."""
    code = context.code()
    return Code(code.value[0] if isinstance(code, grpc.StatusCode) else code or 0)


def _as_the_handler_meant(exception: BaseException, context: Any) -> Error | BaseException:
    """A handler may set a code and then raise anything, as a generated servicer's methods do."""
    if (code := code_set_on(context)) is Code.OK or raised_error(exception) is not None:
        return exception
    details = context.details() or ""
    return from_exception(exception, code).with_context(
        details.decode(errors="replace") if isinstance(details, bytes) else details
    )
