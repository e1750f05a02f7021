"""What a server tells its clients about a failure. The gRPC and HTTP packages share it."""

import logging
import os
import re
from collections.abc import Callable
from typing import Any

from ._boundary._catch import from_exception
from ._boundary._status_error import StatusError
from ._boundary._throw import raised_error
from ._boundary._throws import throws
from ._code import Code
from ._error import Error

__all__ = ["error_id", "for_client", "raising"]

# The server's own faults, whose trace somebody must see even if the client gets all the rest.
_FAULTS = (Code.UNKNOWN, Code.INTERNAL, Code.DATA_LOSS)
_ID = re.compile(r"\(error id ([0-9a-f]{16})\)")
_throws = throws(raises=dict.fromkeys(set(Code) - {Code.OK}, StatusError))


def raising(handler: Callable[..., Any], /) -> Callable[..., Any]:
    """Do as `@throws` does, but always raise `StatusError`, and never an error's cause.

    A cause could be of a class that means something else to the server, such as CancelledError, or
    of one whose text the server shows to clients.
    """
    return _throws(handler)


def for_client(
    failure: Error | Exception, logger: logging.Logger, *, trace: bool = False, log: bool = False
) -> Error:
    """Return the error that a client may see, and log what it may not.

    Args:
        failure: What the handler returned or raised. An exception that the boundary raised stands
            for its error. Any other is UNKNOWN: a file that the handler could not find is not a
            thing that the client asked for.
        logger: Gets the whole error, at ERROR if the answer is a 5xx and at WARNING otherwise.
        trace: The client is trusted, and nothing is withheld from it.
        log: Log the error with an id in any case.

    Returns:
        `error.redacted()`. If that withholds any text, payload, code or cause, its message ends in
        `(error id ...)`, and the log record has the same id in its text and as `error_id`.

    Raises:
        TypeError: `failure` is neither an error nor an exception.
    """
    error = _error_of(failure)
    shown = error if trace else error.redacted()
    if log or (not trace and (error.cause is not None or shown != error)):
        name = os.urandom(8).hex()
        _log(logger, error, shown.code, name)
        return shown.with_message(
            f"{shown.message or 'the server has logged it'} (error id {name})"
        )
    if error.code in _FAULTS:
        _log(logger, error, error.code, None)
    return shown


def error_id(error: Error) -> str | None:
    """Return the id under which a server logged the whole of `error`, or None if it gave none."""
    found: list[str] = _ID.findall(error.message)
    return found[-1] if found else None


def _error_of(failure: Error | Exception) -> Error:
    if isinstance(failure, Error):
        return failure
    if not isinstance(failure, Exception):
        raise TypeError(f"a failure is an Error or an exception, not {type(failure).__name__}")
    error = raised_error(failure)
    return from_exception(failure, Code.UNKNOWN) if error is None else error


def _log(logger: logging.Logger, error: Error, answer: Code, name: str | None) -> None:
    logger.log(
        logging.ERROR if answer.http_status >= 500 else logging.WARNING,
        "A request failed%s: %s",
        f" (error id {name})" if name else "",
        str(error),
        exc_info=StatusError(error),
        extra={"error_id": name},
    )
