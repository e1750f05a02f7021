"""The boundary on the way in: exceptions become errors."""

import sys
from functools import partial

from .._cause import Cause
from .._code import Code, error_code
from .._error import CREDENTIAL_CODES, Error, allocate
from .._exceptions import copy_or_same, describe, sole_member
from .._facts import NO_PAYLOADS, Facts, Foreign
from .._signatures import Widens, widens
from .._trace import Site, reads_its_caller
from .._wrap import Policy, Signal, wrap
from ._exception_codes import code_for, is_from_service
from ._sharing import may_be_kept
from ._throw import raised_error

_EXHAUSTED = Code.RESOURCE_EXHAUSTED  # looking up a member is slow in Python 3.11
_CAPTURED = Foreign(text=True)
_ANSWERED = Foreign(code=True, text=True)


@reads_its_caller
def from_exception(exception: BaseException, /, code: Code | None = None) -> Error:
    """Return an error whose cause is `exception`. Its class picks the code, unless one is given.

    An exception that the boundary raised gives back its error, and a group of one its member's.
    Anything that is no exception is a TypeError.
    """
    if not isinstance(exception, BaseException):
        raise TypeError(f"from_exception takes an exception, not {type(exception).__name__}")
    caller = sys._getframe(1)
    code = None if code is None else error_code(code)
    return _capture(exception, code, (caller.f_code, caller.f_lasti))


def catches(*exceptions: type[Exception], code: Code | None = None) -> Widens:
    """Make a decorator that returns the named exceptions as errors, as `from_exception` does.

    Others pass through. A generator yields the error as its last item. A class that is not a
    subclass of `Exception` is a TypeError.
    """
    if not exceptions:
        raise TypeError("catches needs at least one exception class")
    for cls in exceptions:
        if not (isinstance(cls, type) and issubclass(cls, Exception)):
            raise TypeError(
                f"catches takes subclasses of Exception, as in @catches(OSError), not {cls!r}"
            )
    policy = _Catch(exceptions, None if code is None else error_code(code))
    return widens(partial(wrap, policy=policy))


class _Catch(Policy):
    def __init__(self, exceptions: tuple[type[Exception], ...], code: Code | None) -> None:
        self.exceptions = exceptions
        self.code = code

    def recover(self, exception: BaseException) -> Error | None:
        if isinstance(exception, _SPECIAL) and (
            not isinstance(exception, BaseExceptionGroup) or exception.subgroup(Signal)
        ):
            return None
        # The trace starts in the decorated function, or in its caller if it is written in C.
        wrapper = exception.__traceback__
        assert wrapper is not None
        if (inner := wrapper.tb_next) is not None:
            return _capture(exception, self.code, (inner.tb_frame.f_code, inner.tb_lasti))
        caller = wrapper.tb_frame.f_back or wrapper.tb_frame
        return _capture(exception, self.code, (caller.f_code, caller.f_lasti))


_SPECIAL = (Signal, BaseExceptionGroup)


def _capture(exception: BaseException, code: Code | None, site: Site) -> Error:
    if isinstance(exception, _SPECIAL):
        exception = sole_member(exception)
        if isinstance(exception, Signal):
            return _recoded(exception.args[0], exception, code)
    if exception.__dict__ and (error := raised_error(exception)) is not None:
        return _recoded(error, exception, code)
    foreign = _CAPTURED
    if code is None:
        code = code_for(exception)
        if code in CREDENTIAL_CODES and is_from_service(exception):
            foreign = _ANSWERED
    message = describe(exception)
    cause = Cause(exception, message, exception.__traceback__, exception.__context__)
    if code is _EXHAUSTED:
        is_shared = may_be_kept(cause.traceback)  # the new traceback will no longer show that
        cause = cause.released(copying=False)
        cause = cause.of(copy_or_same(exception)) if is_shared else cause
    error = allocate()  # `link(Facts(...), ...)`, written out to save two calls
    error._facts = tuple.__new__(Facts, (code, NO_PAYLOADS, foreign, cause, True, ()))
    error._text = message
    error._previous = None
    error._site = site
    return error


def _recoded(error: Error, exception: BaseException, code: Code | None) -> Error:
    """Return the error that `exception` carried, with `code` if one is given."""
    cause = error._facts.cause
    if code is not None and (code is not error.code or error._facts.foreign.code):
        return error.with_code(code)._with(reraises=type(error.cause) is type(exception))
    if error.code is _EXHAUSTED and cause is not None and cause.exception is exception:
        return error._with(cause=cause.released(copying=False))  # the raise gave it new frames
    return error
