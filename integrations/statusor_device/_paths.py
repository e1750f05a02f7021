"""Where a value lies in a tree. A path is spelled out only for an error."""

from enum import Enum, auto
from typing import TypeAlias

# None for the root, or the parent's path and one step: a key, an index, a Label or a Mark.
Path: TypeAlias = "tuple[Path, object] | None"


class Label(str):
    """A step that is written as it is, such as `.weight`."""


class Mark(Enum):
    """A step that is not written."""

    # Into an object's state, whose keys are the names of its attributes.
    STATE = auto()
    # Into an object that is no mere container, and whose code depends on what it holds.
    PRIVATE = auto()


def _steps_of(path: Path) -> list[object]:
    steps = []
    while path is not None:
        path, step = path
        steps.append(step)
    return steps[::-1]


def is_private(path: Path) -> bool:
    return any(step is Mark.PRIVATE for step in _steps_of(path))


def spell(root: str, path: Path) -> str:
    text, in_state = root, False
    for step in _steps_of(path):
        if isinstance(step, Mark):
            in_state = step is Mark.STATE
        elif in_state and type(step) is int:  # with slots, the state is a pair of dicts
            continue
        elif isinstance(step, Label):
            text += step
        else:
            text += f".{step}" if in_state else f"[{_key_text(step)}]"
            in_state = False
    return text


def _key_text(key: object) -> str:
    try:
        return repr(key)
    except Exception:  # which must not hide the error that is being named
        return f"<{type(key).__name__}>"
