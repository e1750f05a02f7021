"""Statuses as `google.rpc.Status`.

Stock tools print a status as JSON, and fail on the first detail whose type they cannot resolve. So
a payload is sent as the detail that its key names only if it really is such a message. Any other
payload, and the trace, travels inside an `ErrorInfo`, which every client knows.
"""

import json
from base64 import b64decode, b64encode
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import Any

from google.protobuf import any_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from statusor import OK, Code, Error, Status, first_error, is_error

_TYPE_PREFIX = "type.googleapis.com/"
_ERROR_INFO = f"{_TYPE_PREFIX}google.rpc.ErrorInfo"
_DOMAIN = "statusor"
# The type URL under which a server of release 0.1 sends the trace.
_BARE_TRACE = "statusor/trace"


def to_proto(status: Status, *, trace: bool = False) -> status_pb2.Status:
    """Return `status` as a message, with its whole text and all its payloads.

    Nothing is redacted: for a stranger, pass the error through `statusor.service.for_client` first.
    `trace=True` adds the trace and the cause, which show paths.
    """
    status = first_error(status)
    if not is_error(status):
        return status_pb2.Status()
    proto = status_pb2.Status(code=status.code.value, message=_encodable(status.message))
    counts: Counter[str] = Counter()
    wrapped = []
    for key, data in status.payloads.items():
        url = key.partition("#")[0]
        if key == _key(url, counts[url] + 1) and _is_stock_detail(url, data):
            counts[url] += 1
            proto.details.add(type_url=url, value=data)
        else:
            wrapped.append(_payload_detail(key, data))
    # Ours come last, since some clients read only the first ErrorInfo.
    proto.details.extend(wrapped)
    if trace:
        fields = status.to_dict(trace=True)
        proto.details.append(trace_detail(fields["trace"], fields.get("cause")))
    return proto


def from_proto(proto: status_pb2.Status) -> Status:
    """Read a message from any server. All that is in it counts as another service's.

    Each detail is a payload. Those that repeat a type URL get the keys `url#2`, `url#3` and so on.
    A trace that is junk is left out. It never raises.
    """
    if proto.code == Code.OK:
        return OK
    payloads: dict[str, bytes] = {}
    counts: Counter[str] = Counter()
    origin: dict[str, Any] = {}
    for detail in proto.details:
        if (fields := trace_in(detail)) is not None:
            origin = fields
            continue
        name, data = _payload_in(detail)
        key = None
        while key is None or key in payloads:
            counts[name] += 1
            key = _key(name, counts[name])
        payloads[key] = data
    code = Code(proto.code)
    with suppress(ValueError):
        return Error.received(code, proto.message, payloads=payloads, **origin)
    return Error.received(code, proto.message, payloads=payloads)


def trace_detail(frames: list[Any], cause: str | None) -> any_pb2.Any:
    """Return the detail for those two fields of `Error.to_dict`."""
    return _our_detail("TRACE", json=json.dumps({"trace": frames, "cause": cause}))


def trace_in(detail: any_pb2.Any) -> dict[str, Any] | None:
    """Return `trace` and `cause`, or {} if they are junk, or None if this is some other detail."""
    text: str | bytes
    if detail.type_url == _BARE_TRACE:
        text = detail.value
    elif (info := _our_info(detail.type_url, detail.value)) is not None and info.reason == "TRACE":
        text = info.metadata["json"]
    else:
        return None
    try:
        fields = json.loads(text)
        return {"trace": fields["trace"], "cause": fields.get("cause")}
    except (ValueError, TypeError, KeyError, RecursionError):
        return {}


def _payload_detail(key: str, data: bytes) -> any_pb2.Any:
    try:
        return _our_detail("PAYLOAD", key=_encodable(key), text=data.decode())
    except UnicodeDecodeError:
        return _our_detail("PAYLOAD", key=_encodable(key), base64=b64encode(data).decode())


def _payload_in(detail: any_pb2.Any) -> tuple[str, bytes]:
    info = _our_info(detail.type_url, detail.value)
    if info is not None and info.reason == "PAYLOAD":
        if "text" in info.metadata:
            return info.metadata["key"], info.metadata["text"].encode()
        with suppress(ValueError):
            return info.metadata["key"], b64decode(info.metadata["base64"], validate=True)
    return detail.type_url, detail.value


def _our_detail(reason: str, **metadata: str) -> any_pb2.Any:
    info = error_details_pb2.ErrorInfo(domain=_DOMAIN, reason=reason, metadata=metadata)
    return any_pb2.Any(type_url=_ERROR_INFO, value=info.SerializeToString(deterministic=True))


def _our_info(url: str, data: bytes) -> error_details_pb2.ErrorInfo | None:
    if url == _ERROR_INFO:
        with suppress(DecodeError):
            if (info := error_details_pb2.ErrorInfo.FromString(data)).domain == _DOMAIN:
                return info
    return None


def _is_stock_detail(url: str, data: bytes) -> bool:
    """Whether a client that has this program's message types can print it."""
    if not url.startswith(_TYPE_PREFIX) or _our_info(url, data) is not None:
        return False
    try:
        descriptor = descriptor_pool.Default().FindMessageTypeByName(url.removeprefix(_TYPE_PREFIX))
        message = message_factory.GetMessageClass(descriptor).FromString(data)
        if _may_not_print(descriptor):  # printing costs ten times as much as all the rest
            json_format.MessageToDict(message)
    except Exception:  # an unknown type, junk and a value out of range each raise another class
        return False
    return True


@cache
def _may_not_print(descriptor: Any) -> bool:
    """Whether it can hold an extension or a well-known type, such as an Any or a Duration."""
    found = [descriptor]
    for each in found:
        found += {field.message_type for field in each.fields} - {None, *found}
    return any(each.file.package == "google.protobuf" or each.extension_ranges for each in found)


def _key(url: str, occurrence: int) -> str:
    return url if occurrence == 1 else f"{url}#{occurrence}"


def _encodable(text: str) -> str:
    """Protobuf refuses lone surrogates, which undecodable file names have."""
    return text.encode(errors="backslashreplace").decode()
