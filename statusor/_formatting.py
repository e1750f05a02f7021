"""The parts of an error as lines for a log."""

import linecache
import re
from collections.abc import Iterator, Mapping, Sequence

from ._trace import FRAMES_AT_EACH_END, DecodedFrame, Frame

_PAYLOAD_BYTES_SHOWN = 64
# What starts a line, steers a terminal, reverses the text, or cannot be written as UTF-8.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)


def one_line(text: str) -> str:
    """Escape what would let `text`, which may be a stranger's, forge a line of a log."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def payload_lines(payloads: Mapping[str, bytes]) -> Iterator[str]:
    for key, data in payloads.items():
        rest = f"... ({len(data)} bytes)" if len(data) > _PAYLOAD_BYTES_SHOWN else ""
        yield f"Payload {one_line(key)}: {data[:_PAYLOAD_BYTES_SHOWN]!r}{rest}"


def trace_lines(frames: Sequence[Frame]) -> Iterator[str]:
    if frames:
        yield "Trace (origin first):"
    if len(frames) > 2 * FRAMES_AT_EACH_END + 1:
        yield from _frame_lines(frames[:FRAMES_AT_EACH_END])
        yield f"  ... {len(frames) - 2 * FRAMES_AT_EACH_END} more frames ..."
        frames = frames[-FRAMES_AT_EACH_END:]
    yield from _frame_lines(frames)


def cause_lines(text: str) -> Iterator[str]:
    yield "Caused by:"
    for line in text.split("\n"):
        yield f"  {one_line(line)}".rstrip()


def _frame_lines(frames: Sequence[Frame]) -> Iterator[str]:
    for frame in frames:
        yield one_line(f'  File "{frame.filename}", line {frame.lineno}, in {frame.function}')
        if not isinstance(frame, DecodedFrame) and (
            source := linecache.getline(frame.filename, frame.lineno).strip()
        ):
            yield f"    {source}"
