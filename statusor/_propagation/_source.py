"""Finds a function's syntax tree, and proves that it compiles to that very function."""

import __future__

import ast
import inspect
import linecache
import os
import re
import warnings
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from types import CodeType, FunctionType
from typing import TypeAlias, cast

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
# Changes a definition whose lines are off by the offset, and returns whether it could.
Edit: TypeAlias = Callable[[Definition, int], bool]

# Compiling under this name lets one filter hide the SyntaxWarnings that the import already gave.
_FILENAME = "<statusor>"
_IGNORE_WARNINGS = ("ignore", None, Warning, re.compile(_FILENAME), 0)
_TOP_LEVEL_DEFINITION = re.compile(r"\n(?:async def|def|class) .*(?:\n[ \t#)].*|\n(?=\n))*")
_SCOPE = re.compile(r"(\w+)\.(<locals>\.)?")
_IMPORT = re.compile(r"import[ \t]+(\([^)]*|(?:[^\n;\\]|\\\n)*)")
_BOUND_NAME = re.compile(r"(?:^\(?|,)[\s\\]*(?:[\w.]+\s+as\s+)?(\w+)")


def recompile(function: FunctionType, edit: Edit) -> CodeType | None:
    """Return the function's code after `edit`, or None if that cannot be had."""
    # `catch_warnings` and `filterwarnings` would make every warning that has shown once show again.
    filters = cast(list[object], warnings.filters)
    filters.insert(0, _IGNORE_WARNINGS)
    try:
        return _recompile(function, edit)
    finally:
        filters.remove(_IGNORE_WARNINGS)


def _recompile(function: FunctionType, edit: Edit) -> CodeType | None:
    code = function.__code__
    lines = _file_lines(function)
    text = _own_text(code, lines)
    # From 3.13 a class body holds its own line number, so it must be compiled in its true place.
    padding = code.co_firstlineno - 1 if "class " in text else int(text[:1].isspace())
    offset = code.co_firstlineno - 1 - padding
    prefix = "if 1:" if text[:1].isspace() else ""

    parsed = ast.parse(prefix + "\n" * padding + text, _FILENAME).body
    definition = parsed[0].body[0] if prefix and isinstance(parsed[0], ast.If) else parsed[0]
    if not isinstance(definition, Definition):
        return None
    # Decorators are not part of the function's code, but for the line that it starts on.
    definition.decorator_list, definition.lineno = [], padding + 1
    imported = [name for name in _imported_names(code.co_filename, id(lines)) if name in text]
    module = _in_its_scopes(definition, code, imported)

    def build() -> CodeType | None:
        flags = code.co_flags & __future__.annotations.compiler_flag
        built = _find(compile(module, _FILENAME, "exec", flags, dont_inherit=True), code)
        return built and _relocate(built, code.co_filename, offset)

    if (rebuilt := build()) is None or _nested_like(rebuilt, code) != code:
        return None
    edited = build() if edit(definition, offset) else None
    if edited is None or _shared_variables(edited) != _shared_variables(code):
        return None  # an edit must not change which variables other functions see
    return _nested_like(edited, code)


def _shared_variables(code: CodeType) -> tuple[object, ...]:
    return set(code.co_cellvars), code.co_freevars


def _file_lines(function: FunctionType) -> list[str]:
    filename = function.__code__.co_filename
    linecache.checkcache(filename)
    if (
        filename not in linecache.cache
        and os.path.exists(filename)
        and not os.path.isfile(filename)
    ):
        return []  # reading a pipe or a terminal could block
    is_home = function.__globals__.get("__file__") == filename
    return linecache.getlines(filename, function.__globals__ if is_home else None)


def _own_text(code: CodeType, lines: list[str]) -> str:
    """Guess the function's lines. Parsing the whole file would slow every import of it."""
    first = lines[code.co_firstlineno - 1]
    depth = len(first) - len(first.lstrip())
    end = max(filter(None, map(itemgetter(1), code.co_positions())))
    while end < len(lines):
        line = lines[end].lstrip()
        if line[:1] not in "#)]}" and len(lines[end]) - len(line) <= depth:
            break
        end += 1
    return "".join(lines[code.co_firstlineno - 1 : end])


@lru_cache(maxsize=16)
def _imported_names(filename: str, version: int) -> set[str]:
    """Guess the names that the module imports: `name.method()` compiles differently for those."""
    text = _TOP_LEVEL_DEFINITION.sub("", "\n" + "".join(linecache.getlines(filename)))
    text = re.sub(r"#.*", "", text)
    return {name for names in _IMPORT.findall(text) for name in _BOUND_NAME.findall(names)}


def _in_its_scopes(definition: Definition, code: CodeType, imported: list[str]) -> ast.Module:
    """Rebuild the classes and functions around `definition`, for its closure and private names."""
    scopes = _SCOPE.findall(code.co_qualname)
    headers = [f"def {name}():" if local else f"class {name}:" for name, local in scopes]
    if code.co_freevars:
        if not any(local for _, local in scopes):  # type parameters are free in a method
            headers.insert(0, f"def _():\n global {code.co_qualname.partition('.')[0]}")
        index = max(i for i, header in enumerate(headers) if header.startswith("def"))
        headers[index] = headers[index].replace("()", f"({', '.join(code.co_freevars)})")
    lines = [" " * depth + header for depth, header in enumerate(headers)]
    body: list[ast.stmt] = [definition]
    if lines:
        body = innermost = ast.parse("\n".join([*lines, " " * len(lines) + "pass"])).body
        while isinstance(scope := innermost[-1], ast.FunctionDef | ast.ClassDef):
            innermost = scope.body
        innermost[-1] = definition
    aliases = [ast.alias(name, lineno=1, col_offset=0) for name in imported]
    imports = [ast.Import(aliases, lineno=1, col_offset=0)] if aliases else []
    return ast.Module([*imports, *body], [])


def _find(outer: CodeType, original: CodeType) -> CodeType | None:
    for inner in outer.co_consts:
        if isinstance(inner, CodeType):
            if inner.co_qualname == original.co_qualname:
                return inner
            if found := _find(inner, original):
                return found
    return None


def _relocate(code: CodeType, filename: str, offset: int) -> CodeType:
    constants = [
        _relocate(value, filename, offset) if type(value) is CodeType else value
        for value in code.co_consts
    ]
    return code.replace(
        co_filename=filename,
        co_firstlineno=code.co_firstlineno + offset,
        co_consts=tuple(constants),
    )


def _nested_like(code: CodeType, original: CodeType) -> CodeType:
    """Copy the one flag that the rebuilt scopes can change. It has no effect at run time."""
    flags = code.co_flags & ~inspect.CO_NESTED | original.co_flags & inspect.CO_NESTED
    return code if flags == code.co_flags else code.replace(co_flags=flags)
