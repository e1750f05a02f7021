"""Makes a status fit its trailer. Past 8 KB, a client may see RESOURCE_EXHAUSTED instead."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from google.protobuf import any_pb2
from google.rpc import status_pb2

from ._proto import trace_detail, trace_in

DETAILS_KEY = "grpc-status-details-bin"

# The rest of the 8 KB is for gRPC's own headers.
_BUDGET = 7400
_ENTRY_OVERHEAD = 32
_UNESCAPED = bytes(byte for byte in range(0x20, 0x7F) if byte != ord("%"))


def room_beside(entries: Iterable[tuple[str, Any]]) -> int:
    """Return the bytes that a trailer with these entries has left. Binary ones go as base64."""
    return _BUDGET - sum(
        len(key) + (len(value) * 4 // 3 if key.endswith("-bin") else len(value)) + _ENTRY_OVERHEAD
        for key, value in entries
    )


def size_of(proto: status_pb2.Status) -> int:
    """The message travels percent-encoded, and again inside the base64 of the whole."""
    message = proto.message.encode()
    whole: int = proto.ByteSize()
    return len(message) + 2 * len(message.translate(None, _UNESCAPED)) + whole * 4 // 3


def cut_to(room: int, proto: status_pb2.Status, ending: str) -> status_pb2.Status:
    """Return as much of `proto` as fits in `room`. Its message will end with `ending`."""
    # The message gets up to half. Then the details, small ones first, and it gets what is left.
    cut = status_pb2.Status(code=proto.code)
    _fill_message(cut, proto.message, ending, room // 2)
    details = [_with_short_trace(detail, room // 4) for detail in proto.details]
    kept = []
    for index in sorted(range(len(details)), key=lambda index: details[index].ByteSize()):
        cut.details.append(details[index])
        if size_of(cut) > room:
            break
        kept.append(index)
    del cut.details[:]
    cut.details.extend(details[index] for index in sorted(kept))
    _fill_message(cut, proto.message, ending, room)
    return cut


def _fill_message(proto: status_pb2.Status, message: str, ending: str, room: int) -> None:
    def size_with(length: int) -> int:
        proto.message = message[:length] + ending
        return size_of(proto)

    lengths = range(min(len(message), _BUDGET) + 1)
    size_with(max(0, bisect_right(lengths, room, key=size_with) - 1))


def _with_short_trace(detail: any_pb2.Any, room: int) -> any_pb2.Any:
    """Keep both ends of a trace, and the end of its cause, where the exception is named."""
    if (fields := trace_in(detail)) is None:
        return detail
    frames, cause = fields["trace"], fields["cause"] or ""
    while len(detail.value) > room and (len(frames) > 1 or cause):
        if len(cause) > len(detail.value) // 2 or len(frames) <= 1:
            cause = cause[len(cause) // 2 + 1 :]
        else:
            kept = len(frames) * 3 // 4
            frames = frames[: kept - kept // 2] + frames[len(frames) - kept // 2 :]
        detail = trace_detail(frames, cause or None)
    return detail
