"""Keeps one raise of an exception from showing through another.

Raising changes an exception: it gains a traceback, a note and the error that it carries. Many
requests can share one error, and so one exception. The first to claim it gets the object itself,
and each later one gets a copy of it as it was before.
"""

import copy
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any, TypeVar

E = TypeVar("E", bound=BaseException)

_ATTRIBUTE = "_statusor"
_UNSET = object()

_claiming = threading.RLock()
if sys.platform != "win32":  # a child must not inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=_claiming.acquire,
        after_in_parent=_claiming.release,
        after_in_child=_claiming.release,
    )


@dataclass(slots=True, eq=False)
class Claim:
    """What a raise leaves on its exception."""

    # The exception as it was before, or None if it cannot be copied.
    before: BaseException | None = None
    # The Error that it was raised for. None if it was only chained to another exception.
    error: Any = None
    # Whether the exception is that error's own cause.
    is_cause: bool = False

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return type(None), ()  # so that a process without statusor can load the exception


def claim_on(exception: BaseException) -> Claim | None:
    return exception.__dict__.get(_ATTRIBUTE)


def claimed(exception: BaseException, claim: Claim) -> BaseException | None:
    """Return `exception` to the first caller and a copy to the rest, with `claim` on it.

    None means that it is taken and cannot be copied.
    """
    if (first := claim_on(exception)) is None:
        claim.before = copy_of(exception)
        with _claiming:
            if (first := claim_on(exception)) is None:
                return with_claim(exception, claim)
    claim.before = first.before
    twin = None if first.before is None else copy_of(first.before)
    return None if twin is None else with_claim(twin, claim)


def with_claim(exception: E, claim: Claim) -> E:
    exception.__dict__[_ATTRIBUTE] = claim
    return exception


def unclaimed(exception: BaseException) -> BaseException | None:
    """Return the exception as it was before any raise, to be read and not changed."""
    claim = claim_on(exception)
    return exception if claim is None else claim.before


def add_note(exception: BaseException, note: str) -> None:
    """Add a note, also to a frozen dataclass, and without changing a list that a copy shares."""
    exception.__dict__["__notes__"] = [*exception.__dict__.get("__notes__", ()), note]


def copy_of(exception: E) -> E | None:
    """Return an exception of the same class, text and attributes, if one can be made."""
    for make in _allocate, copy.copy:
        with suppress(Exception):  # the exception's class is the user's, and can do anything
            twin: E = make(exception)
            if type(twin) is type(exception) and twin is not exception:
                _copy_state(exception, twin)
                if describe(twin) == describe(exception):
                    return twin
    return None


def copy_or_same(exception: E) -> E:
    twin = copy_of(exception)
    return exception if twin is None else twin


def sole_member(exception: BaseException) -> BaseException:
    while isinstance(exception, BaseExceptionGroup) and len(exception.exceptions) == 1:
        exception = exception.exceptions[0]
    return exception


def describe(exception: BaseException) -> str:
    name = type(exception).__name__
    try:
        text = str(exception)
        return f"{name}: {text}" if text else name
    except Exception:
        return f"{name}: <str() failed>"


def _allocate(exception: Any) -> Any:
    """Make an instance without `__init__`, whose parameters often differ from `args`."""
    cls = type(exception)
    if isinstance(exception, BaseExceptionGroup):
        members = [copy_or_same(member) for member in exception.exceptions]
        return BaseExceptionGroup.__new__(cls, exception.message, members)
    new = next(base.__new__ for base in cls.__mro__ if type(base.__new__) is BuiltinFunctionType)
    return new(cls)


def _copy_state(source: BaseException, twin: BaseException) -> None:
    twin.__dict__.update(source.__dict__)
    if "__notes__" in twin.__dict__:
        twin.__dict__["__notes__"] = list(source.__notes__)
    for name in "args", "__traceback__", "__context__", "__cause__", "__suppress_context__":
        object.__setattr__(twin, name, getattr(source, name))
    # Fields such as `errno`, and those in `__slots__`, are not in `__dict__`.
    for base in type(source).__mro__[:-2]:
        for name, field in vars(base).items():
            if type(field) is MemberDescriptorType and base is not BaseExceptionGroup:
                value = getattr(source, name, _UNSET)
                if value is not getattr(twin, name, _UNSET) and name != "__weakref__":
                    field.__set__(twin, value)
