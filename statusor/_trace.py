"""The places that an error has been, without the frames that ran there."""

import inspect
import re
import sys
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType
from typing import NamedTuple, TypeAlias, TypeVar

F = TypeVar("F")

# A long trace is shown as this many frames from each of its ends.
FRAMES_AT_EACH_END = 20

# After a graph break, `torch.compile` runs the rest of a function under a name like this.
RESUMED = "torch_dynamo_resume_in_"
_RESUMED_NAME = re.compile(rf"(?:{RESUMED})+(.*?)(?:_at_\d+)+$")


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

# A frame and a line for each place. The site is kept too, so that no other code gets its id.
_stand_ins: dict[object, tuple[FrameType, int, Site]] = {}
_MOST_STAND_INS = 4096
_CAN_PAUSE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NOTHING = (lambda: (yield)).__code__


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
    resumed = _RESUMED_NAME.match(code.co_name)
    name = resumed[1] if resumed else code.co_name
    return Frame(code.co_filename, line or code.co_firstlineno, name)


def traceback_entry(site: Site, inner: TracebackType | None) -> TracebackType | None:
    """Return `inner` with an entry for `site` in front. The entry holds no variables.

    A decoded frame gets none, because whatever prints a traceback opens its files.
    """
    if type(site) is DecodedFrame:
        return inner
    # Code objects are slow to hash, and ones from different files can be equal.
    key = site if len(site) == 3 else (id(site[0]), site[1])
    if (stand_in := _stand_ins.get(key)) is None:
        if len(_stand_ins) >= _MOST_STAND_INS:
            _stand_ins.clear()
        stand_in = _stand_ins[key] = (*_stand_in_for(site), site)
    return TracebackType(inner, stand_in[0], 0, stand_in[1])


def without_variables(traceback: TracebackType | None, *, clear: bool) -> TracebackType | None:
    """Return a traceback that names the same places, and keeps nothing alive.

    `clear` also empties the old frames, which a cycle in some library may be holding.
    """
    sites = []
    while traceback is not None:
        code = traceback.tb_frame.f_code
        sites.append((code.co_filename, traceback.tb_lineno or 0, code.co_name))
        if clear and not code.co_flags & _CAN_PAUSE:  # clearing a paused frame would close it
            with suppress(RuntimeError):  # it is still running
                traceback.tb_frame.clear()
        traceback = traceback.tb_next
    for site in reversed(sites):
        traceback = traceback_entry(site, traceback)
    return traceback


def _stand_in_for(site: Site) -> tuple[FrameType, int]:
    """Make a frame for `site`. A generator has one before it starts, so no code needs to run."""
    filename, line, name = frame_at(site)
    code = _NOTHING.replace(
        co_filename=filename, co_firstlineno=line, co_name=name, co_qualname=name
    )
    return FunctionType(code, {"__name__": _module_of(filename)})().gi_frame, line


@lru_cache(maxsize=1024)
def _module_of(filename: str) -> str:
    """Sentry shows no source for a frame without a module, and groups events by it."""
    for name, module in sys.modules.copy().items():
        if type(module) is ModuleType and vars(module).get("__file__") == filename:
            return name
    return filename
