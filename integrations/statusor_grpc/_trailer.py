"""Makes a status fit its trailer. Past 8 KB, a client may see RESOURCE_EXHAUSTED instead."""

import json
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from google.protobuf import any_pb2
from google.rpc import status_pb2

from ._proto import TRACE_KEY

DETAILS_KEY = "grpc-status-details-bin"
MARK = " [truncated]"

# The rest of the 8 KB is for gRPC's own headers.
_BUDGET = 7400
_ENTRY_OVERHEAD = 32
_UNESCAPED = bytes(byte for byte in range(0x20, 0x7F) if byte != ord("%"))


def fitted(proto: status_pb2.Status, others: Iterable[tuple[str, Any]]) -> status_pb2.Status:
    """Return `proto`, cut to fit beside the trailer's other entries if it must be."""
    budget = _BUDGET - sum(
        len(key) + len(value) * 4 // 3 + _ENTRY_OVERHEAD for key, value in others
    )
    if _size(proto) <= budget:
        return proto
    # The message gets up to half. Then the details, small ones first, and it gets what is left.
    cut = status_pb2.Status(code=proto.code)
    _fill_message(cut, proto.message, budget // 2)
    details = [_shortened(d, budget // 4) if d.type_url == TRACE_KEY else d for d in proto.details]
    kept = []
    for index in sorted(range(len(details)), key=lambda index: details[index].ByteSize()):
        cut.details.append(details[index])
        if _size(cut) > budget:
            break
        kept.append(index)
    del cut.details[:]
    cut.details.extend(details[index] for index in sorted(kept))
    _fill_message(cut, proto.message, budget)
    return cut


def _size(proto: status_pb2.Status) -> int:
    """The message travels percent-encoded, and again inside the base64 of the whole."""
    message = proto.message.encode()
    whole: int = proto.ByteSize()
    return len(message) + 2 * len(message.translate(None, _UNESCAPED)) + whole * 4 // 3


def _fill_message(proto: status_pb2.Status, message: str, budget: int) -> None:
    def size_with(length: int) -> int:
        proto.message = message[:length] + MARK
        return _size(proto)

    lengths = range(min(len(message), _BUDGET) + 1)
    size_with(max(0, bisect_right(lengths, budget, key=size_with) - 1))


def _shortened(detail: any_pb2.Any, budget: int) -> any_pb2.Any:
    """Keep both ends of the trace, and the end of the cause, where the exception is named."""
    try:
        fields = json.loads(detail.value)
        frames, cause = list(fields["trace"]), str(fields.get("cause", ""))
    except (ValueError, TypeError, KeyError):  # a user's payload that has the same key
        return detail
    value = detail.value
    while len(value) > budget and (len(frames) > 1 or cause):
        if len(cause) > len(value) // 2 or len(frames) <= 1:
            cause = fields["cause"] = cause[len(cause) // 2 + 1 :]
        else:
            kept = len(frames) * 3 // 4
            frames = fields["trace"] = (
                frames[: kept - kept // 2] + frames[len(frames) - kept // 2 :]
            )
        value = json.dumps(fields).encode()
    return any_pb2.Any(type_url=TRACE_KEY, value=value)
