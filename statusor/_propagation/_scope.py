"""What the names in a function stand for, as far as the recompiler can know."""

import ast
import inspect
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType

from ._early_return import assign_or_return, return_error, return_if_error

_EARLY_RETURNS = (assign_or_return, return_if_error, return_error)
_NAMES = frozenset(function.__name__ for function in _EARLY_RETURNS)
_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Scope:
    """One function, while it is being rewritten."""

    def __init__(self, code: CodeType, namespace: Mapping[str, object]) -> None:
        self.code = code
        self.namespace = namespace
        self.is_generator = bool(code.co_flags & _GENERATOR_FLAGS)
        shared = {*code.co_cellvars, *code.co_freevars}
        self.globals = set(code.co_names) - shared - set(code.co_varnames)
        # Locals that nothing else can see, and that no expression changes.
        self.steady = set(code.co_varnames) - shared - set(code.co_names)
        # The early returns that were replaced, by their dotted names.
        self.callees: dict[tuple[str, ...], object] = {}
        self.mentions_left = 0
        self.raises_signal = False
        self.temporaries: list[str] = []
        self.line_offset = 0

    def read(self, body: list[ast.stmt]) -> None:
        """Count all that may name an early return, and find the variables that `:=` sets."""
        for node in ast.walk(ast.Module(body, [])):
            if type(node) is ast.Name or type(node) is ast.Attribute:
                value = look_up(path := _path_of(node), self.namespace)
                value = value.func if type(value) is partial else value
                self.mentions_left += path[-1] in _NAMES or _is_early_return(value)
            elif type(node) is ast.alias:
                self.mentions_left += node.name in _NAMES
            elif type(node) is ast.NamedExpr:
                self.steady.discard(node.target.id)

    def early_return(self, callee: ast.expr) -> object:
        """Return the early return that a global, or an attribute of a module, names."""
        path = _path_of(callee)
        if path[0] not in self.globals or callee.lineno != callee.end_lineno:
            return None  # Pythons differ on which line makes a call whose name is split
        return value if _is_early_return(value := look_up(path, self.namespace)) else None

    def replaced(self, callee: ast.expr, early_return: object) -> None:
        self.callees[_path_of(callee)] = early_return
        self.mentions_left -= 1

    def temporary(self) -> str:
        self.temporaries.append(f"_@{len(self.temporaries)}")
        return self.temporaries[-1]


def look_up(path: tuple[str, ...], namespace: Mapping[str, object]) -> object:
    value = namespace.get(path[0])
    for name in path[1:]:
        value = vars(value).get(name) if type(value) is ModuleType else None
    return value


def _is_early_return(value: object) -> bool:
    return type(value) is FunctionType and value in _EARLY_RETURNS


def _path_of(node: ast.expr) -> tuple[str, ...]:
    """Return the parts of a dotted name. If it is none, the first part is empty."""
    if type(node) is ast.Attribute:
        return (*_path_of(node.value), node.attr)
    return (node.id if type(node) is ast.Name else "",)
