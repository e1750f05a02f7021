"""The stored form of an error: plain data that JSON can hold."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, TypeVar

from ._code import Code
from ._trace import DecodedFrame, Frame

T = TypeVar("T")

# Users store these dicts. Every later release must still read every earlier version.
VERSION = 1
MAX_SIZE = 64 * 2**20
_SIZE_OF_AN_ENTRY = 64


class Own(TypedDict):
    """The parts of an error that the program which stored it had written itself."""

    code: bool
    # How many characters, from the start of the message.
    message: int
    payloads: list[str]


class Fields(NamedTuple):
    code: Code
    message: str
    payloads: Mapping[str, bytes]
    own: Own | None
    trace: Sequence[Frame] | None = None
    cause: str | None = None


def encode(fields: Fields) -> dict[str, Any]:
    data: dict[str, Any] = {
        "version": VERSION,
        "code": fields.code.name,
        "message": fields.message,
        "payloads": {key: base64.b64encode(raw).decode() for key, raw in fields.payloads.items()},
    }
    if fields.own is not None and any(fields.own.values()):
        data["own"] = fields.own
    if fields.trace is not None:
        data["trace"] = [frame._asdict() for frame in fields.trace]
    if fields.cause is not None:
        data["cause"] = fields.cause
    return data


def decode(data: object, max_size: int) -> Fields:
    if not isinstance(data, Mapping):
        raise ValueError(f"an encoded error must be a dict, not {type(data).__name__}")
    version = _expect(data.get("version", VERSION), int, "version")
    if version != VERSION:
        raise _malformed("version", f"is not {VERSION}, the only one that this release reads")
    message = _expect(data.get("message", ""), str, "message")
    payloads = _expect(data.get("payloads", {}), dict, "payloads")
    frames = _expect(data.get("trace", []), list, "trace")
    cause = _expect(data["cause"], str, "cause") if "cause" in data else None

    # Entries are counted first, so that a huge number of them is refused without a walk.
    size = _SIZE_OF_AN_ENTRY * (len(payloads) + len(frames))
    if size <= max_size:
        size += _length([message, cause, *payloads, *payloads.values()])
        size += sum(_length(frame.values()) for frame in frames if isinstance(frame, dict))
    if size > max_size:
        raise ValueError(f"the encoded error is larger than max_size, {max_size} characters")

    return Fields(
        _decode_code(data.get("code")),
        message,
        {key: _decode_payload(key, text) for key, text in payloads.items()},
        _decode_own(data["own"], message) if "own" in data else None,
        [_decode_frame(frame, f"trace[{index}]") for index, frame in enumerate(frames)],
        cause,
    )


def _length(values: Iterable[object]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _decode_code(value: object) -> Code:
    code, shown = None, type(value).__name__
    if isinstance(value, str):
        code, shown = Code.__members__.get(value), repr(value[:80])
    elif isinstance(value, int) and not isinstance(value, bool):
        code, shown = Code(value), "0"
    if code is None or code is Code.OK:
        raise _malformed("code", f"must be the name or number of an error code, not {shown}")
    return code


def _decode_payload(key: object, text: object) -> bytes:
    field = f"payloads[{_expect(key, str, 'payloads (a key)')[:80]!r}]"
    encoded = _expect(text, str, field)
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        raise _malformed(field, "is not base64") from None


def _decode_own(value: object, message: str) -> Own:
    own = _expect(value, dict, "own")
    length = _expect(own.get("message"), int, "own.message")
    keys = _expect(own.get("payloads"), list, "own.payloads")
    return Own(
        code=_expect(own.get("code"), bool, "own.code"),
        # A program may have edited the stored message, and then the count is no longer true.
        message=length if _ends_a_context(message, length) else 0,
        payloads=[_expect(key, str, "own.payloads (a key)") for key in keys],
    )


def _ends_a_context(message: str, length: int) -> bool:
    return length == len(message) or (
        0 < length < len(message) and message.startswith(": ", length)
    )


def _decode_frame(value: object, field: str) -> Frame:
    frame = _expect(value, dict, field)
    line = _expect(frame.get("lineno"), int, f"{field}.lineno")
    if line.bit_length() > 64:
        raise _malformed(f"{field}.lineno", "is too large")
    return DecodedFrame(
        _expect(frame.get("filename"), str, f"{field}.filename"),
        line,
        _expect(frame.get("function"), str, f"{field}.function"),
    )


def _expect(value: object, cls: type[T], field: str) -> T:
    if not isinstance(value, cls) or (cls is int and isinstance(value, bool)):
        raise _malformed(field, f"must be {cls.__name__}, not {type(value).__name__}")
    return value


def _malformed(field: str, problem: str) -> ValueError:
    return ValueError(f"malformed error: {field} {problem}")
