"""The places that an error has been, without the frames that ran there."""

import re
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import NamedTuple, TypeAlias, TypeVar

F = TypeVar("F")

# A long trace is shown as this many frames from each of its ends.
FRAMES_AT_EACH_END = 20

# After a graph break, `torch.compile` runs the rest of a function under a name like this.
RESUMED = re.compile(r"(?:torch_dynamo_resume_in_)+(.*?)(?:_at_\d+)+$")


class Frame(NamedTuple):
    """One place in an error's trace: a file, a line in it, and the function's name."""

    filename: str
    lineno: int
    function: str


class DecodedFrame(Frame):
    """A frame from outside. Its sender chose the filename, so that file is never opened."""

    __slots__ = ()


# Finding a line number takes a search, so a running frame is noted as (code, instruction offset).
Site: TypeAlias = tuple[CodeType, int] | tuple[str, int, str]


def reads_its_caller(function: F) -> F:
    """Mark a function that calls `sys._getframe`.

    `torch.compile` cannot trace that. With this mark it runs the function as it is, and without
    it, it warns first.
    """
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function


def frame_at(site: Site) -> Frame:
    if isinstance(site, Frame):
        return site
    if len(site) == 3:
        return Frame(*site)
    code, offset = site
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    resumed = RESUMED.match(code.co_name)
    name = resumed[1] if resumed else code.co_name
    return Frame(code.co_filename, line or code.co_firstlineno, name)


def traceback_entry(site: Site, inner: TracebackType | None) -> TracebackType | None:
    """Return `inner` with an entry for `site` in front. The entry holds no variables.

    A decoded frame gets none, because whatever prints a traceback opens its files.
    """
    if type(site) is DecodedFrame:
        return inner
    # Code objects from different files can be equal, so the identity is part of the key.
    frame, line = _stand_in(site, id(site[0]))
    return TracebackType(inner, frame, -1, line)


def without_variables(traceback: TracebackType | None) -> TracebackType | None:
    """Return a traceback that names the same places, and keeps nothing alive."""
    sites = []
    while traceback is not None:
        code = traceback.tb_frame.f_code
        sites.append((code.co_filename, traceback.tb_lineno or 0, code.co_name))
        traceback = traceback.tb_next
    for site in reversed(sites):
        traceback = traceback_entry(site, traceback)
    return traceback


@lru_cache(maxsize=4096)
def _stand_in(site: Site, identity: int) -> tuple[FrameType, int]:
    """Make a frame for `site`. A generator has one before it starts, so no code needs to run."""
    filename, line, name = frame_at(site)
    code = _NOTHING.replace(
        co_filename=filename, co_firstlineno=line, co_name=name, co_qualname=name
    )
    return FunctionType(code, {})().gi_frame, line


_NOTHING = (lambda: (yield)).__code__
