"""Statuses as `google.rpc.Status`. A payload is a detail, whose type URL is its key."""

import json
from collections import Counter
from contextlib import suppress

from google.rpc import status_pb2

from statusor import OK, Code, Error, Status, first_error, is_error

# The detail that holds the trace and the cause, as JSON.
TRACE_KEY = "statusor/trace"


def to_proto(status: Status, *, trace: bool = False) -> status_pb2.Status:
    """Return `status` as a message. `trace=True` adds the trace and the cause, which show paths."""
    status = first_error(status)
    if not is_error(status):
        return status_pb2.Status()
    proto = status_pb2.Status(code=status.code.value, message=_encodable(status.message))
    counts: Counter[str] = Counter()
    for key, data in status.payloads.items():
        url = key.rpartition("#")[0]
        if not counts[url] or key != _key(url, counts[url] + 1):
            url = key
        counts[url] += 1
        proto.details.add(type_url=_encodable(url), value=data)
    if trace:
        fields = status.to_dict(trace=True)
        private = {name: fields[name] for name in ("version", "trace", "cause") if name in fields}
        proto.details.add(type_url=TRACE_KEY, value=json.dumps(private).encode())
    return proto


def from_proto(proto: status_pb2.Status) -> Status:
    """Read a message. Details that repeat a type URL get the keys `url#2`, `url#3` and so on."""
    if proto.code == Code.OK:
        return OK
    fields = {"code": proto.code, "message": proto.message}
    payloads: dict[str, bytes] = {}
    counts: Counter[str] = Counter()
    for detail in proto.details:
        if detail.type_url == TRACE_KEY:
            with suppress(ValueError, TypeError, RecursionError):  # junk costs only the trace
                fields = Error.from_dict(json.loads(detail.value) | fields).to_dict(trace=True)
            continue
        key = None
        while key is None or key in payloads:
            counts[detail.type_url] += 1
            key = _key(detail.type_url, counts[detail.type_url])
        payloads[key] = detail.value
    encoded = Error(Code.UNKNOWN, payloads=payloads).to_dict()["payloads"]
    return Error.from_dict(fields | {"payloads": encoded})


def _key(url: str, occurrence: int) -> str:
    return url if occurrence == 1 else f"{url}#{occurrence}"


def _encodable(text: str) -> str:
    """Protobuf refuses lone surrogates, which undecodable file names have."""
    return text.encode(errors="backslashreplace").decode()
