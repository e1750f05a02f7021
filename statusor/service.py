"""What a server tells its clients about a failure. The gRPC and HTTP packages share it."""

import logging
import os
import re
from collections.abc import Callable
from typing import Any

from ._boundary._catch import from_exception
from ._boundary._status_error import StatusError
from ._boundary._throw import raised_error
from ._code import Code
from ._error import Error
from ._status import OK
from ._wrap import Policy, wrap

__all__ = ["error_id", "error_to_answer", "for_client", "raising"]

# The server's own faults, whose trace somebody must see even if the client gets all the rest.
_FAULTS = (Code.UNKNOWN, Code.INTERNAL, Code.DATA_LOSS)
# The id is read from this payload and never from the message, where a user's text could imitate it.
_ID_KEY = "statusor/error-id"
_ID = re.compile(b"[0-9a-f]{16}")


def raising(handler: Callable[..., Any], /) -> Callable[..., Any]:
    """Do as `@throws` does, but raise `StatusError`, also for a cause that `handler` throws.

    A cause could be of a class that means something else to the server, such as CancelledError, or
    of one whose text the server shows to clients. An exception that `raises=` chose passes.
    """
    return wrap(handler, _Raising())  # type: ignore[no-any-return]


class _Raising(Policy):
    exceptions = (BaseException,)

    def __init__(self) -> None:
        self.finish = _value_or_status_error

    def recover(self, exception: BaseException) -> None:
        if not isinstance(exception, StatusError):
            _value_or_status_error(error_to_answer(exception))


def _value_or_status_error(result: object) -> object:
    if type(result) is Error:
        raise StatusError(result)
    return None if result is OK else result


def error_to_answer(exception: BaseException, /) -> Error | None:
    """Return the error that `exception` was raised for, if no handler of its class should get it.

    That is so for a `StatusError`, and for an error's cause. None means that the boundary did not
    raise it, or that `raises=` chose an `Exception` of another class than the cause's.
    """
    if (error := raised_error(exception)) is None:
        return None
    if isinstance(exception, StatusError | ExceptionGroup) or not isinstance(exception, Exception):
        return error
    return error if type(exception) is type(error.cause) else None  # the cause, or a copy of it


def for_client(
    failure: Error | BaseException,
    logger: logging.Logger,
    *,
    trace: bool = False,
    log: bool = False,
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
        `(error id ...)`, and a payload has that id for `error_id`. The log record has it in its
        text, and as its attribute `error_id`.

    Raises:
        TypeError: `failure` is neither an error nor an exception.
    """
    error = _error_of(failure)
    shown = error if trace else error.redacted()
    if log or (not trace and (error.cause is not None or shown != error)):
        name = os.urandom(8).hex()
        _log(logger, error, shown.code, name)
        message = f"{shown.message or 'the server has logged it'} (error id {name})"
        return shown.with_message(message).with_payload(_ID_KEY, name.encode())
    if error.code in _FAULTS:
        _log(logger, error, error.code, None)
    return shown


def error_id(error: Error) -> str | None:
    """Return the id under which a server logged the whole of `error`, or None if it gave none."""
    name = error.payloads.get(_ID_KEY, b"")
    return name.decode() if _ID.fullmatch(name) else None


def _error_of(failure: Error | BaseException) -> Error:
    if isinstance(failure, Error):
        return failure
    if not isinstance(failure, BaseException):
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
