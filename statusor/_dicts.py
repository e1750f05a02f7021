"""The stored form of an error: plain data that JSON can hold."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ._code import Code
from ._trace import DecodedFrame, Frame

T = TypeVar("T")

# Users store these dicts. Every later release must still read every earlier version.
VERSION = 1


class Fields(NamedTuple):
    code: Code
    message: str
    payloads: Mapping[str, bytes]
    trace: Sequence[Frame] | None = None
    cause: str | None = None


def encode(fields: Fields) -> dict[str, Any]:
    data: dict[str, Any] = {
        "version": VERSION,
        "code": fields.code.name,
        "message": fields.message,
        "payloads": {key: base64.b64encode(raw).decode() for key, raw in fields.payloads.items()},
    }
    if fields.trace is not None:
        data["trace"] = [frame._asdict() for frame in fields.trace]
    if fields.cause is not None:
        data["cause"] = fields.cause
    return data


def decode(data: object) -> Fields:
    if not isinstance(data, Mapping):
        raise ValueError(f"an encoded error must be a dict, not {type(data).__name__}")
    version = _expect(data.get("version", VERSION), int, "version")
    if version != VERSION:
        raise _malformed("version", f"is not {VERSION}, the only one that this release reads")
    payloads = _expect(data.get("payloads", {}), dict, "payloads")
    frames = _expect(data.get("trace", []), list, "trace")
    return Fields(
        _decode_code(data.get("code")),
        _expect(data.get("message", ""), str, "message"),
        {key: _decode_payload(key, text) for key, text in payloads.items()},
        [_decode_frame(frame, f"trace[{index}]") for index, frame in enumerate(frames)],
        _expect(data["cause"], str, "cause") if "cause" in data else None,
    )


def _decode_code(value: object) -> Code:
    code = None
    if isinstance(value, str):
        code = Code.__members__.get(value)
    elif isinstance(value, int) and not isinstance(value, bool):
        code = Code(value)
    if code is None or code is Code.OK:
        raise _malformed("code", f"must be the name or number of an error code, not {value!r:.80}")
    return code


def _decode_payload(key: object, text: object) -> bytes:
    field = f"payloads[{_expect(key, str, 'payloads (a key)')!r:.80}]"
    encoded = _expect(text, str, field)
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        raise _malformed(field, "is not base64") from None


def _decode_frame(value: object, field: str) -> Frame:
    frame = _expect(value, dict, field)
    return DecodedFrame(
        _expect(frame.get("filename"), str, f"{field}.filename"),
        _expect(frame.get("lineno"), int, f"{field}.lineno"),
        _expect(frame.get("function"), str, f"{field}.function"),
    )


def _expect(value: object, cls: type[T], field: str) -> T:
    if not isinstance(value, cls) or isinstance(value, bool):
        raise _malformed(field, f"must be {cls.__name__}, not {type(value).__name__}")
    return value


def _malformed(field: str, problem: str) -> ValueError:
    return ValueError(f"malformed error: {field} {problem}")
