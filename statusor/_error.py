"""`Error`, the failure half of every status."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from textwrap import indent
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeAlias, final

from . import _dicts
from ._cause import Cause
from ._code import Code, error_code
from ._trace import Frame, Site, format_trace, frame_at

NO_PAYLOADS: Mapping[str, bytes] = MappingProxyType({})
_PAYLOAD_BYTES_SHOWN = 64

# A message, or (context, the text before it). The parts are joined only when they are read.
Text: TypeAlias = "str | tuple[str, Text]"


class Facts(NamedTuple):
    """What an error shares with its propagated copies."""

    code: Code
    payloads: Mapping[str, bytes] = NO_PAYLOADS
    cause: Cause | None = None
    # Whether the boundary raises the cause itself.
    reraises: bool = False


@final
class Error:
    """A failure as an immutable value. It is returned, never raised.

    Make one with `Error(code, message, payloads=...)`, or with a factory such as `not_found_error`.
    Errors are equal, and hash alike, when their code, message and payloads are equal.
    """

    # A propagated error links to the one before it, so a hop is one allocation and four stores.
    # `_inline` writes the same four stores into recompiled functions.
    __slots__ = ("_facts", "_previous", "_site", "_text")
    __match_args__ = ("code", "message")
    _facts: Facts
    _previous: Error | None
    _site: Site | None
    _text: Text

    def __new__(
        cls, code: Code, message: str = "", *, payloads: Mapping[str, bytes] | None = None
    ) -> Error:
        facts = BARE_FACTS[error_code(code)]
        if payloads is not None:
            facts = Facts(facts.code, _frozen_payloads(payloads))
        caller = sys._getframe(1)
        return link(facts, checked_text(message, "message"), None, (caller.f_code, caller.f_lasti))

    def __init_subclass__(cls) -> NoReturn:
        raise TypeError("Error is final; tell errors apart by their code or a payload")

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
        """The text for people, with the outermost context first."""
        text = self._text
        contexts = []
        while not isinstance(text, str):
            context, text = text
            contexts.append(context)
        return ": ".join(filter(None, [*contexts, text])) if contexts else text

    @property
    def payloads(self) -> Mapping[str, bytes]:
        """Data for programs, read-only."""
        return self._facts.payloads

    @property
    def trace(self) -> tuple[Frame, ...]:
        """Where the error was made, then each place that propagated it."""
        return tuple(map(frame_at, sites_of(self)))

    @property
    def cause(self) -> BaseException | None:
        """The exception that this error was made from, if any."""
        cause = self._facts.cause
        return None if cause is None else cause.exception

    def with_context(self, text: str) -> Error:
        """Return a copy whose message is `text: old message`."""
        joined = (checked_text(text, "context"), self._text)
        return link(self._facts, joined, self._previous, self._site)

    def with_code(self, code: Code) -> Error:
        """Return a copy with another code. The boundary no longer raises the cause itself."""
        code = error_code(code)
        if code is Code.RESOURCE_EXHAUSTED and self._facts.cause is not None:
            self._facts.cause.release_frames()
        return self._with(code=code, reraises=False)

    def with_payload(self, key: str, data: bytes) -> Error:
        """Return a copy that has `data` under `key`."""
        return self._with(payloads=_frozen_payloads({**self.payloads, key: data}))

    def without_payload(self, key: str) -> Error:
        """Return a copy that has nothing under `key`."""
        kept = {other: data for other, data in self.payloads.items() if other != key}
        return self._with(payloads=MappingProxyType(kept))

    def _with(self, **changes: Any) -> Error:
        return link(self._facts._replace(**changes), self._text, self._previous, self._site)

    def format(self) -> str:
        """Return the whole error for a log: payloads, the trace with its source, and the cause."""
        return "\n".join([str(self), *format_details(self)])

    def to_dict(self, trace: bool = False) -> dict[str, Any]:
        """Return JSON-safe data. `trace=True` adds the trace and the cause, which show paths."""
        fields = _dicts.Fields(self.code, self.message, self.payloads)
        if trace:
            cause = self._facts.cause
            fields = fields._replace(trace=self.trace, cause=cause.format() if cause else None)
        return _dicts.encode(fields)

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> Error:
        """Read what `to_dict` wrote. Malformed data is a ValueError that names the field."""
        code, message, payloads, trace, cause_text = _dicts.decode(data)
        cause = None if cause_text is None else Cause(None, text=cause_text)
        return _restore(code, payloads, cause, False, message, trace or ())

    def __eq__(self, other: object) -> bool:
        if type(other) is not Error:
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return self.code, self.message, frozenset(self.payloads.items())

    def __str__(self) -> str:
        message = self.message
        return f"{self.code.name}: {message}" if message else self.code.name

    def __repr__(self) -> str:
        payloads = f", payloads={dict(self.payloads)!r}" if self.payloads else ""
        return f"Error(Code.{self.code.name}, {self.message!r}{payloads})"

    def __reduce__(self) -> tuple[Any, ...]:
        code, payloads, cause, reraises = self._facts
        return _restore, (code, dict(payloads), cause, reraises, self.message, self.trace)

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


allocate: Callable[[], Error] = partial(object.__new__, Error)
BARE_FACTS = {code: Facts(code) for code in Code}


def link(facts: Facts, text: Text, previous: Error | None, site: Site | None) -> Error:
    error = allocate()
    error._facts = facts
    error._text = text
    error._previous = previous
    error._site = site
    return error


def sites_of(error: Error | None) -> list[Site]:
    sites = []
    while error is not None:
        if error._site is not None:
            sites.append(error._site)
        error = error._previous
    return sites[::-1]


def rebuild(facts: Facts, text: Text, sites: Iterable[Site]) -> Error:
    error = None
    for site in sites:
        error = link(facts, text, error, site)
    return link(facts, text, None, None) if error is None else error


def _restore(
    code: Code,
    payloads: Mapping[str, bytes],
    cause: Cause | None,
    reraises: bool,
    message: str,
    trace: Iterable[Frame],
) -> Error:
    return rebuild(Facts(code, MappingProxyType(payloads), cause, reraises), message, trace)


def format_details(error: Error, *, cause: bool = True) -> Iterator[str]:
    for key, data in error.payloads.items():
        rest = f"... ({len(data)} bytes)" if len(data) > _PAYLOAD_BYTES_SHOWN else ""
        yield f"Payload {key}: {data[:_PAYLOAD_BYTES_SHOWN]!r}{rest}"
    yield from format_trace(error.trace)
    if cause and error._facts.cause is not None:
        yield "Caused by:"
        yield indent(error._facts.cause.format(), "  ")


def checked_text(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    return text


def _frozen_payloads(payloads: Mapping[str, object]) -> Mapping[str, bytes]:
    if not isinstance(payloads, Mapping):
        raise TypeError(f"payloads must map str to bytes, not be a {type(payloads).__name__}")
    frozen = {}
    for key, data in payloads.items():
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"payload {key!r} must be bytes, not {type(data).__name__}")
        frozen[checked_text(key, "a payload key")] = bytes(data)
    return MappingProxyType(frozen)
