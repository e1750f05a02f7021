"""`Error`, the failure half of every status."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias, TypeVar, final

from . import _details, _dicts
from ._cause import Cause
from ._code import Code, error_code
from ._facts import BARE_FACTS, Facts, Foreign, checked_text, frozen_payloads
from ._formatting import cause_lines, one_line, payload_lines, trace_lines
from ._trace import Frame, Site, frame_at, reads_its_caller

T = TypeVar("T")

# A message, or (context, the text before it). The parts are joined only when they are read.
Text: TypeAlias = "str | tuple[str, Text]"

# From another service, these say that it refused this program, and not this program's caller.
CREDENTIAL_CODES = frozenset([Code.UNAUTHENTICATED, Code.PERMISSION_DENIED])


@final
class Error:
    """A failure as an immutable value. It is returned, never raised.

    Make one with `Error(code, message, payloads=...)`, or with a factory such as `not_found_error`.
    The code `OK` is a ValueError, and an argument of the wrong type is a TypeError. Errors are
    equal, and hash alike, when their code, message and payloads are equal.
    """

    # A propagated error links to the one before it, so a hop is one allocation and four stores.
    # `link` does that. The paths that users time write it out, to save the call.
    __slots__ = ("_facts", "_previous", "_site", "_text")
    __match_args__ = ("code", "message")
    _facts: Facts
    _previous: Error | None
    _site: Site | None
    _text: Text

    @reads_its_caller
    def __new__(
        cls, code: Code, message: str = "", *, payloads: Mapping[str, bytes] | None = None
    ) -> Error:
        facts = BARE_FACTS[error_code(code)]
        if payloads is not None:
            facts = Facts(facts.code, frozen_payloads(payloads))
        caller = sys._getframe(1)
        return link(facts, checked_text(message, "message"), None, (caller.f_code, caller.f_lasti))

    def __init_subclass__(cls) -> NoReturn:
        raise TypeError("Error is final; tell errors apart by their code or a payload")

    @staticmethod
    def received(
        code: Code,
        message: str = "",
        *,
        payloads: Mapping[str, bytes] | None = None,
        trace: object = None,
        cause: object = None,
    ) -> Error:
        """Return an error that another service reported, all of which `redacted` withholds.

        `trace` and `cause` take those fields of the sender's `to_dict(trace=True)`, and are a
        ValueError if they are malformed. The other arguments are those of `Error`.
        """
        code, message = error_code(code), checked_text(message, "message")
        fields = _dicts.Fields(code, message, frozen_payloads(payloads or {}), own=None)
        if trace is not None or cause is not None:
            sent = {"code": code, "trace": trace, "cause": cause}
            read = _dicts.decode({k: v for k, v in sent.items() if v is not None}, _dicts.MAX_SIZE)
            fields = fields._replace(trace=read.trace, cause=read.cause)
        return _from_fields(fields)

    @property
    def ok(self) -> Literal[False]:
        """False. To narrow a type, use `is_error`."""
        return False

    @property
    def code(self) -> Code:
        """What kind of failure this is. Never `Code.OK`."""
        return self._facts.code

    @property
    def message(self) -> str:
        """The text for people, with the outermost context first. Nothing in it is escaped."""
        text = self._text
        return text if isinstance(text, str) else joined(texts_of(self))

    @property
    def payloads(self) -> Mapping[str, bytes]:
        """Data for programs, read-only."""
        return self._facts.payloads

    @property
    def trace(self) -> tuple[Frame, ...]:
        """Where the error was made, then each place that propagated it."""
        return tuple(map(frame_at, sites_of(self)))[::-1]

    @property
    def cause(self) -> BaseException | None:
        """The exception that this error was made from, if any."""
        cause = self._facts.cause
        return None if cause is None else cause.exception

    def detail(self, cls: type[T], /) -> T | None:
        """Return the detail of class `cls`, or None if there is none or its bytes are junk.

        A class that cannot be a detail is a TypeError.
        """
        return _details.decode(self._facts.payloads, cls)

    def with_context(self, text: str) -> Error:
        """Return a copy whose message is `text: old message`."""
        parts = (checked_text(text, "context"), self._text)
        return link(self._facts, parts, self._previous, self._site)

    def with_message(self, text: str) -> Error:
        """Return a copy whose whole message is `text`, which counts as this program's own."""
        facts = self._facts._replace(foreign=self._facts.foreign._replace(text=False))
        return link(facts, checked_text(text, "message"), self._previous, self._site)

    def with_code(self, code: Code) -> Error:
        """Return a copy with another code. The boundary no longer raises the cause itself.

        For RESOURCE_EXHAUSTED, the copy has a copy of the cause that holds no variables.
        """
        code, cause = error_code(code), self._facts.cause
        foreign = self._facts.foreign._replace(code=False)
        error = self._with(code=code, foreign=foreign, reraises=False)
        if code is Code.RESOURCE_EXHAUSTED and cause is not None and not cause.is_released:
            return with_cause(error, cause.released(copying=True))
        return error

    def with_detail(self, detail: object, /) -> Error:
        """Return a copy that has `detail` as a payload, in place of any other of its class.

        It is a protobuf message, or a dataclass of JSON's types. Anything else is a TypeError.
        """
        return self.with_payload(*_details.encode(detail))

    def with_payload(self, key: str, data: bytes) -> Error:
        """Return a copy that has `data` under `key`."""
        payloads = MappingProxyType({**self.payloads, **frozen_payloads({key: data})})
        foreign = self._facts.foreign
        if key in foreign.payloads:
            foreign = foreign._replace(payloads=foreign.payloads - {key})
        return self._with(payloads=payloads, foreign=foreign)

    def without_payload(self, key: str) -> Error:
        """Return a copy that has nothing under `key`."""
        kept = {other: data for other, data in self.payloads.items() if other != key}
        return self._with(payloads=MappingProxyType(kept))

    def _with(self, **changes: Any) -> Error:
        return link(self._facts._replace(**changes), self._text, self._previous, self._site)

    def redacted(self) -> Error:
        """Return what a stranger may see: the code, and the text and payloads written here.

        Text from an exception, all that came from another service, the trace and the cause are
        left out. Another service's UNAUTHENTICATED or PERMISSION_DENIED becomes INTERNAL, unless
        this program chose the code.
        """
        code, payloads, foreign = self._facts[:3]
        if foreign.code and code in CREDENTIAL_CODES:
            code = Code.INTERNAL
        if foreign.payloads:
            payloads = MappingProxyType({key: payloads[key] for key in self._own_keys()})
        facts = Facts(code, payloads) if payloads else BARE_FACTS[code]
        return link(facts, self._own_message(), None, None)

    def _own_message(self) -> str:
        return joined([*texts_of(self)][:-1]) if self._facts.foreign.text else self.message

    def _own_keys(self) -> list[str]:
        return [key for key in self.payloads if key not in self._facts.foreign.payloads]

    def _own(self) -> _dicts.Own:
        length = len(self._own_message())
        return _dicts.Own(
            code=not self._facts.foreign.code, message=length, payloads=self._own_keys()
        )

    def format(self) -> str:
        """Return the whole error for a log: payloads, the trace with its source, and the cause."""
        lines = [str(self), *payload_lines(self.payloads), *trace_lines(self.trace)]
        if self._facts.cause is not None:
            lines += cause_lines(self._facts.cause.format())
        return "\n".join(lines)

    def to_dict(self, trace: bool = False) -> dict[str, Any]:
        """Return JSON-safe data to store. For a stranger, start from `redacted`.

        `trace=True` adds the trace and the cause, which show paths.
        """
        fields = _dicts.Fields(self.code, self.message, self.payloads, self._own())
        if trace:
            cause = self._facts.cause
            fields = fields._replace(trace=self.trace, cause=cause.format() if cause else None)
        return _dicts.encode(fields)

    @staticmethod
    def from_dict(data: Mapping[str, Any], *, max_size: int = _dicts.MAX_SIZE) -> Error:
        """Read what `to_dict` wrote. Malformed data is a ValueError that names the field.

        So is data of more than `max_size` characters, where each frame and payload adds 64.
        """
        return _from_fields(_dicts.decode(data, max_size))

    def __eq__(self, other: object) -> bool:
        if type(other) is not Error:
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return self.code, self.message, frozenset(self.payloads.items())

    def __str__(self) -> str:
        return headline(self.code, self.message)

    def __repr__(self) -> str:
        payloads = f", payloads={dict(self.payloads)!r}" if self.payloads else ""
        return f"Error(Code.{self.code.name}, {self.message!r}{payloads})"

    def __reduce__(self) -> tuple[Any, ...]:
        facts = self._facts
        state = facts.code, dict(facts.payloads), facts.cause, facts.reraises
        return _restore, (*state, self.message, self.trace, self._own())

    def __copy__(self) -> Error:
        return self

    def __deepcopy__(self, memo: object) -> Error:
        return self

    # A checker that saw these would conclude that `result or 1` cannot be an Error.
    if not TYPE_CHECKING:

        def __bool__(self):
            raise TypeError(f"an Error is neither true nor false; write is_error(x). It is {self}")

        def __array__(self, *args, **kwargs):
            raise TypeError(f"an Error is not an array; check is_error(x) first. It is {self}")


# `torch.compile` does not trace through `__call__`, and so breaks its graph here. If it traced a
# failure to the end and found no tensor work, it would stop compiling that function for good.
allocate: Callable[[], Error] = partial(object.__new__, Error).__call__


def link(facts: Facts, text: Text, previous: Error | None, site: Site | None) -> Error:
    error = allocate()
    error._facts = facts
    error._text = text
    error._previous = previous
    error._site = site
    return error


def sites_of(error: Error | None) -> Iterator[Site]:
    """Yield the trace backwards, from the latest place to the origin."""
    while error is not None:
        if error._site is not None:
            yield error._site
        error = error._previous


def texts_of(error: Error) -> Iterator[str]:
    """Yield each context, the outermost first, and last the innermost message."""
    text = error._text
    while not isinstance(text, str):
        context, text = text
        yield context
    yield text


def joined(texts: Iterable[str]) -> str:
    return ": ".join(filter(None, texts))


def headline(code: Code, message: str) -> str:
    return f"{code.name}: {one_line(message)}" if message else code.name


def with_cause(error: Error, cause: Cause) -> Error:
    """Return `error` with another cause in every link, so that none keeps the old one alive."""
    return _chain(error._facts._replace(cause=cause), error._text, [*sites_of(error)][::-1])


def _chain(facts: Facts, text: Text, sites: Iterable[Site]) -> Error:
    error = None
    for site in sites:
        error = link(facts, text, error, site)
    return link(facts, text, None, None) if error is None else error


def _from_fields(fields: _dicts.Fields) -> Error:
    code, message, payloads, own, trace, cause_text = fields
    cause = None if cause_text is None else Cause(None, text=cause_text, is_released=True)
    return _restore(code, payloads, cause, False, message, trace or (), own)


def _restore(
    code: Code,
    payloads: Mapping[str, bytes],
    cause: Cause | None,
    reraises: bool,
    message: str,
    trace: Iterable[Frame],
    own: _dicts.Own | None = None,
) -> Error:
    """Stored pickles name this function, so its place and parameters are fixed.

    Without `own`, nothing says who wrote the error, so all of it counts as another service's.
    """
    own = own or _dicts.Own(code=False, message=0, payloads=[])
    end = own["message"]
    foreign = Foreign(not own["code"], end < len(message), frozenset(payloads) - {*own["payloads"]})
    text: Text = (message[:end], message[end + len(": ") :]) if 0 < end < len(message) else message
    return _chain(Facts(code, MappingProxyType(payloads), foreign, cause, reraises), text, trace)
