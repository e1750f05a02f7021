"""The places that an error has been, without the frames that ran there."""

import linecache
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import NamedTuple, TypeAlias

_FRAMES_SHOWN_AT_EACH_END = 20


class Frame(NamedTuple):
    """One place in an error's trace."""

    filename: str
    lineno: int
    function: str


class DecodedFrame(Frame):
    """A frame from outside. Its sender chose the filename, so that file is never opened."""

    __slots__ = ()


# Finding a line number takes a search, so a running frame is noted as (code, instruction offset).
Site: TypeAlias = tuple[CodeType, int] | tuple[str, int, str]


def frame_at(site: Site) -> Frame:
    if isinstance(site, Frame):
        return site
    if len(site) == 3:
        return Frame(*site)
    code, offset = site
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return Frame(code.co_filename, line or code.co_firstlineno, code.co_name)


def format_trace(frames: Sequence[Frame]) -> Iterator[str]:
    if frames:
        yield "Trace (origin first):"
    shown = _FRAMES_SHOWN_AT_EACH_END
    if len(frames) > 2 * shown + 1:
        yield from _format_frames(frames[:shown])
        yield f"  ... {len(frames) - 2 * shown} more frames ..."
        frames = frames[-shown:]
    yield from _format_frames(frames)


def _format_frames(frames: Sequence[Frame]) -> Iterator[str]:
    for frame in frames:
        yield f'  File "{frame.filename}", line {frame.lineno}, in {frame.function}'
        if not isinstance(frame, DecodedFrame) and (
            source := linecache.getline(frame.filename, frame.lineno).strip()
        ):
            yield f"    {source}"
