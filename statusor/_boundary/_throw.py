"""The boundary on the way out: errors become exceptions, which carry them."""

from itertools import islice
from typing import Any, TypeVar, cast, overload

from .._error import Error, headline, joined, texts_of, with_cause
from .._exceptions import Claim, add_note, claim_on, claimed, copy_or_same, sole_member, with_claim
from .._formatting import payload_lines
from .._signatures import Raises
from .._status import Status, has_failed
from ._sharing import may_be_kept, was_raised_anew
from ._status_error import StatusError, remote_lines, traceback_of

__tracebackhide__ = True

T = TypeVar("T")

_CONTEXTS_IN_A_NOTE = 40


@overload
def value_or_throw(result: T | Error, /) -> T: ...
@overload
def value_or_throw(result: T | Error, /, raises: Raises | None) -> T: ...
def value_or_throw(result: T | Error, /, raises: Raises | None = None) -> T:
    """Return the value, or raise for the error, with a traceback that runs on to its origin.

    An error that was captured from an exception raises that exception, or a copy if it was raised
    before or may be shared. Any other raises `StatusError`. `raises` picks another exception by
    code: a class is called with the message, unless the cause is one already, and `StatusError` or
    any other callable with the error.
    """
    if type(result) is not Error:
        return result
    if raises is None and result._facts.cause is None:
        raise StatusError(result)
    cause = result._facts.cause
    exception = _as_cause(result, raises)
    try:
        raise _made_for(result, raises) if exception is None else exception
    finally:
        if exception is not None and cause is not None:
            # `raise` has chained whatever the caller is handling, in place of the true context.
            object.__setattr__(exception, "__context__", cause.context)
        del result, cause, exception  # see `_wrap` for the cycle that this breaks


def throw_if_error(status: Status | None, /, raises: Raises | None = None) -> None:
    """Raise as `value_or_throw` does, if `status` is an error.

    Anything but `OK`, None or an error is a TypeError.
    """
    try:
        if has_failed(status, "throw_if_error"):
            value_or_throw(status, raises)
    finally:
        del status


def raised_error(exception: BaseException, /) -> Error | None:
    """Return the error that the boundary raised as `exception`, or None for any other exception.

    A group of one counts as its member.
    """
    claim = claim_on(exception := sole_member(exception))
    if claim is None or claim.error is None:
        status = exception.__dict__.get("status") if isinstance(exception, StatusError) else None
        return status if type(status) is Error else None
    error: Error = claim.error
    if not claim.is_cause:
        return error
    cause, here = error._facts.cause, raised_error.__code__.co_filename
    assert cause is not None
    if was_raised_anew(exception.__traceback__, cause.traceback, here):
        return None  # the error that is still on it belongs to an earlier failure
    return error._with(cause=cause.of(exception))


def _as_cause(error: Error, raises: Raises | None) -> BaseException | None:
    """Return the cause, or a copy, ready to be raised. None means that another class is needed."""
    cause = error._facts.cause
    if cause is None or cause.exception is None:
        return None
    make = None if raises is None else raises.get(error.code)
    if make is None:
        # Raised inside an iterator, these two would end a loop as if nothing had failed.
        ends_loops = isinstance(cause.exception, StopIteration | StopAsyncIteration)
        if ends_loops or not error._facts.reraises:
            return None
    elif not _takes_a_message(make) or not isinstance(cause.exception, cast(type, make)):
        return None
    exception = _carrying(cause.exception, error)
    if exception is None:
        return None
    if error._text is not cause.message or cause.text is not None:
        message = _start_of_message(error)
        _add_details(exception, error, None if message == cause.message else message)
    return exception.with_traceback(traceback_of(error, cause.traceback))


def _made_for(error: Error, raises: Raises | None) -> BaseException:
    """Return a new exception for `error`, chained from its cause."""
    exception: object
    try:
        make = None if raises is None else raises.get(error.code)
        if make is None or make is StatusError:
            exception = StatusError(error)
        elif _takes_a_message(make):
            exception = with_claim(cast(Any, make)(error.message), claim := Claim())
            claim.error = error
        elif isinstance(exception := make(error), BaseException):
            # A function may give the same object each time.
            if (exception := _carrying(exception, error)) is None:
                exception = StatusError(error)
        else:
            raise TypeError(f"raises[{error.code}] made {exception!r}, not an exception")
    except Exception as problem:
        problem.add_note(f"This happened while raising {error.format()}")
        raise
    assert isinstance(exception, BaseException)
    cause = error._facts.cause
    if cause is not None and cause.exception is not None and exception is not cause.exception:
        # Claimed too, or a later raise of the cause would show in this exception's traceback.
        object.__setattr__(exception, "__cause__", claimed(cause.exception, Claim()))
    if not isinstance(exception, StatusError):
        _add_details(exception, error, None)
    inner = cause.traceback if cause is not None and exception is cause.exception else None
    return exception.with_traceback(traceback_of(error, inner))


def _takes_a_message(make: object) -> bool:
    return (
        isinstance(make, type)
        and issubclass(make, BaseException)
        and not issubclass(make, StatusError)
    )


def _carrying(exception: BaseException, error: Error) -> BaseException | None:
    """Return `exception`, or a copy if it has been raised before, with `error` on it."""
    cause = error._facts.cause
    if cause is not None and exception is cause.exception and may_be_kept(cause.traceback):
        exception = copy_or_same(exception)
    raised = claimed(exception, claim := Claim())
    if raised is not None and cause is not None and raised is cause.exception:
        # The two must not hold each other. `raised_error` puts the exception back.
        claim.is_cause, error = True, with_cause(error, cause.of(None))
    claim.error = error
    return raised


def _start_of_message(error: Error) -> str:
    """Stop early, or a loop that raises, catches and adds context would take quadratic time."""
    texts = texts_of(error)
    shown = list(islice(texts, _CONTEXTS_IN_A_NOTE))
    return joined(shown if next(texts, None) is None else [*shown, "..."])


def _add_details(exception: BaseException, error: Error, message: str | None) -> None:
    """Add one note, if the error has a new `message` or something else that a traceback lacks."""
    remote = list(remote_lines(error, shows_cause=True))
    if message is not None or remote:
        title = f"statusor: {headline(error.code, message or '')}"
        add_note(exception, "\n".join([title, *payload_lines(error.payloads), *remote]))
