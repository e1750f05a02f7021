"""The boundary on the way in: exceptions become errors."""

import sys
from functools import partial

from .._cause import Cause, describe
from .._code import Code, error_code
from .._error import NO_PAYLOADS, Error, Facts, link
from .._propagation._signal import EarlyReturn
from .._signatures import Widens, widens
from .._trace import Site
from .._wrap import Policy, wrap
from ._exception_codes import code_for
from ._throw import thrown_error

_EXHAUSTED = Code.RESOURCE_EXHAUSTED  # looking up a member is slow in Python 3.11


def from_exception(exception: BaseException, /, code: Code | None = None) -> Error:
    """Return an error whose cause is `exception`. Its class picks the code, unless one is given.

    An exception that the boundary raised gives back its error, and a group of one its member's.
    """
    if not isinstance(exception, BaseException):
        raise TypeError(f"from_exception takes an exception, not {type(exception).__name__}")
    caller = sys._getframe(1)
    code = None if code is None else error_code(code)
    return _capture(exception, code, (caller.f_code, caller.f_lasti))


def catches(*exceptions: type[Exception], code: Code | None = None) -> Widens:
    """Make a decorator that returns the named exceptions as errors. Others pass through."""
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
        if type(exception) is EarlyReturn or (
            isinstance(exception, BaseExceptionGroup) and exception.subgroup(EarlyReturn)
        ):
            return None
        # The trace starts in the decorated function, or in its caller if it is written in C.
        wrapper = exception.__traceback__
        assert wrapper is not None
        if (inner := wrapper.tb_next) is not None:
            return _capture(exception, self.code, (inner.tb_frame.f_code, inner.tb_lasti))
        caller = wrapper.tb_frame.f_back or wrapper.tb_frame
        return _capture(exception, self.code, (caller.f_code, caller.f_lasti))


def _capture(exception: BaseException, code: Code | None, site: Site) -> Error:
    while isinstance(exception, BaseExceptionGroup) and len(exception.exceptions) == 1:
        exception = exception.exceptions[0]
    error = exception.args[0] if type(exception) is EarlyReturn else thrown_error(exception)
    if error is None:
        message = describe(exception)
        cause = Cause(exception, message, exception.__traceback__, exception.__context__)
        facts = Facts(code or code_for(exception), NO_PAYLOADS, cause, True)
        error = link(facts, message, None, site)
    elif code is not None and code is not error.code:
        error = error._with(code=code, reraises=error.cause is exception)
    if error._facts.code is _EXHAUSTED and error._facts.cause is not None:
        error._facts.cause.release_frames()
    return error
