"""What the names in a function stand for, as far as the recompiler can know."""

import ast
import inspect
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .._trace import Site
from ._early_return import assign_or_return, return_error, return_if_error
from ._signal import OWNER

_EARLY_RETURNS = (assign_or_return, return_if_error, return_error)
_NAMES = frozenset(function.__name__ for function in _EARLY_RETURNS)
_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Scope:
    """One function, while it is being rewritten."""

    def __init__(self, code: CodeType, namespace: Mapping[str, object]) -> None:
        self.code = code
        self.namespace = namespace
        self.owner = f"{OWNER}{code.co_filename}:{code.co_firstlineno}:{code.co_qualname}"
        self.is_generator = bool(code.co_flags & _GENERATOR_FLAGS)
        shared = {*code.co_cellvars, *code.co_freevars}
        self.variables = _variables_in(code)
        # Locals that nothing else can see, and that no expression changes.
        self.steady = set(code.co_varnames) - shared - set(code.co_names)
        # The early returns that were replaced, by their dotted names.
        self.callees: dict[tuple[str, ...], object] = {}
        self.mentions_left = 0
        self.lines_with_mentions: set[int] = set()
        self.raises_signal = False
        self.temporaries: list[str] = []
        self.line_offset = 0

    def read(self, body: list[ast.stmt]) -> None:
        """Count all that may name an early return, and find the variables that `:=` sets."""
        nodes: list[Any] = [*body]
        for node in nodes:  # `ast.walk` would take twice as long, at every import
            for field in getattr(node, "_fields", ()):
                child = getattr(node, field)
                if type(child) is list:
                    nodes += child
                elif isinstance(child, ast.AST) and field != "ctx":
                    nodes.append(child)
            if type(node) is ast.Name or type(node) is ast.Attribute:
                value = look_up(path := _path_of(node), self.namespace)
                value = value.func if type(value) is partial else value
                if path[-1] in _NAMES or _is_early_return(value):
                    self.mentions_left += 1
                    self.lines_with_mentions.add(node.lineno)
            elif type(node) is ast.alias:
                self.mentions_left += node.name in _NAMES
            elif type(node) is ast.NamedExpr:
                self.steady.discard(node.target.id)

    def has_mentions(self, statement: ast.stmt) -> bool:
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        return not self.lines_with_mentions.isdisjoint(lines)

    def early_return(self, callee: ast.expr) -> object:
        """Return the early return that a global, or an attribute of a module, names."""
        path = _path_of(callee)
        if path[0] in self.variables or callee.lineno != callee.end_lineno:
            return None  # Pythons differ on which line makes a call whose name is split
        return value if _is_early_return(value := look_up(path, self.namespace)) else None

    def replaced(self, callee: ast.expr, early_return: object) -> None:
        self.callees[_path_of(callee)] = early_return
        self.mentions_left -= 1

    def site(self, line: int) -> Site:
        return self.code.co_filename, line + self.line_offset, self.code.co_name

    def temporary(self) -> str:
        self.temporaries.append(f"_@{len(self.temporaries)}")
        return self.temporaries[-1]


def look_up(path: tuple[str, ...], namespace: Mapping[str, object]) -> object:
    value = namespace.get(path[0])
    for name in path[1:]:
        value = vars(value).get(name) if type(value) is ModuleType else None
    return value


def _variables_in(code: CodeType) -> set[str]:
    """Return every name that is not a global, in the function or in a scope inside it."""
    inner = [_variables_in(each) for each in code.co_consts if type(each) is CodeType]
    return {*code.co_varnames, *code.co_cellvars, *code.co_freevars}.union(*inner)


def _is_early_return(value: object) -> bool:
    return type(value) is FunctionType and value in _EARLY_RETURNS


def _path_of(node: ast.expr) -> tuple[str, ...]:
    """Return the parts of a dotted name. If it is none, the first part is empty."""
    if type(node) is ast.Attribute:
        return (*_path_of(node.value), node.attr)
    return (node.id if type(node) is ast.Name else "",)
