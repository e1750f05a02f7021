"""Keeps one raise of an exception from showing through another.

Raising changes an exception: it gains a traceback, a note and the error that it carries. Many
requests can share one error, and so one exception. The first to claim it gets the object itself,
and each later one gets a copy of it as it was before.
"""

import copy
from contextlib import suppress
from types import BuiltinFunctionType, MemberDescriptorType, TracebackType
from typing import Any, NamedTuple, TypeVar

E = TypeVar("E", bound=BaseException)

_ATTRIBUTE = "_statusor"
_UNSET = object()


class _State(NamedTuple):
    """The parts of an exception that a raise, or a handler, is likely to change."""

    attributes: dict[str, Any]
    notes: list[str] | None
    args: tuple[object, ...]
    traceback: TracebackType | None
    context: BaseException | None
    cause: BaseException | None
    suppress_context: bool


class Claim(str):
    """What a raise leaves on its exception.

    To other code it is an empty string, since FastAPI and others send `vars(exception)` as JSON.
    """

    # The Error that it was raised for. None if it was only chained to another exception.
    error: Any = None
    # Whether the exception is that error's own cause.
    is_cause = False
    before: _State | None = None

    def __reduce__(self) -> tuple[type[str], tuple[()]]:
        return str, ()  # so that a process without statusor can load the exception


def claim_on(exception: BaseException) -> Claim | None:
    claim = exception.__dict__.get(_ATTRIBUTE)
    return claim if type(claim) is Claim else None


def claimed(exception: BaseException, claim: Claim) -> BaseException | None:
    """Return `exception` to the first caller and a copy to the rest, with `claim` on it.

    None means that it is taken and cannot be copied.
    """
    claim.before = _state_of(exception)
    if exception.__dict__.setdefault(_ATTRIBUTE, claim) is claim:  # one step, so one thread wins
        return exception
    twin = copy_of(exception, unclaimed=True)
    return None if twin is None else claimed(twin, claim)


def with_claim(exception: E, claim: Claim) -> E:
    exception.__dict__[_ATTRIBUTE] = claim
    return exception


def unclaimed(exception: BaseException) -> BaseException | None:
    """Return the exception, or if a raise has claimed it, a copy of it as it was before."""
    return exception if claim_on(exception) is None else copy_of(exception, unclaimed=True)


def add_note(exception: BaseException, note: str) -> None:
    """Add a note, also to a frozen dataclass, and without changing a list that a copy shares."""
    exception.__dict__["__notes__"] = [*exception.__dict__.get("__notes__", ()), note]


def copy_of(exception: E, *, unclaimed: bool = False) -> E | None:
    """Return an exception of the same class, text and attributes, if one can be made.

    With `unclaimed`, it shows nothing of the raise that has claimed the original.
    """
    for make in _allocate, copy.copy:
        with suppress(Exception):  # the exception's class is the user's, and can do anything
            twin: E = make(exception)
            if type(twin) is type(exception) and twin is not exception:
                _copy_fields(exception, twin)
                _set_state(twin, _state_of(exception))
                if describe(twin) == describe(exception):
                    if unclaimed and (claim := claim_on(exception)) is not None and claim.before:
                        _set_state(twin, claim.before)
                    elif unclaimed:
                        twin.__dict__.pop(_ATTRIBUTE, None)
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


def _state_of(exception: BaseException) -> _State:
    attributes = exception.__dict__.copy()
    notes = list(attributes["__notes__"]) if "__notes__" in attributes else None
    links = exception.__context__, exception.__cause__, exception.__suppress_context__
    return _State(attributes, notes, exception.args, exception.__traceback__, *links)


def _set_state(exception: BaseException, state: _State) -> None:
    exception.__dict__.clear()
    exception.__dict__.update(state.attributes)
    if state.notes is not None:
        exception.__dict__["__notes__"] = list(state.notes)
    names = "args", "__traceback__", "__context__", "__cause__", "__suppress_context__"
    for name, value in zip(names, state[2:], strict=True):
        object.__setattr__(exception, name, value)  # a frozen dataclass would refuse `setattr`


def _copy_fields(source: BaseException, twin: BaseException) -> None:
    """Copy what is not in `__dict__`: fields such as `errno`, and `__slots__`."""
    for base in type(source).__mro__[:-2]:
        for name, field in vars(base).items():
            if type(field) is MemberDescriptorType and base is not BaseExceptionGroup:
                value = getattr(source, name, _UNSET)
                if value is not getattr(twin, name, _UNSET) and name != "__weakref__":
                    field.__set__(twin, value)
