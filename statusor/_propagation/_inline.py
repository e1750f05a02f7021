"""Rewrites a function so that its early returns are type tests and real returns.

    shard = assign_or_return(find(name), "sizing")

becomes, inside one `try` that turns the function's own signal back into its error:

    shard = find(name)
    if type(shard) is Error:
        return <shard with one more frame and the context>
"""

import ast
from collections.abc import Mapping
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from .._error import Error, allocate
from .._status import OK
from .._trace import Site
from ._early_return import assign_or_return, hop, return_error, return_if_error
from ._signal import SIGNALS, EarlyReturn, recover_here
from ._source import Definition, recompile

N = TypeVar("N", bound=ast.AST)

# The new code needs these objects, and may add nothing to the user's globals or closure. So each
# is compiled as a placeholder string, which is then swapped for the object among the constants.
_OBJECTS = (type, list.pop, Error, OK, allocate, hop, SIGNALS, recover_here)
_PLACEHOLDERS = {id(value): f"\0statusor {index}" for index, value in enumerate(_OBJECTS)}
_SWAPS = {_PLACEHOLDERS[id(value)]: value for value in _OBJECTS}
# Temporaries have names that no source can spell.
_RESULT, _NEW = ".result", ".new"
_READS_LOCALS = frozenset(["locals", "vars", "dir", "eval", "exec"])
_LOAD, _STORE, _DEL = ast.Load(), ast.Store(), ast.Del()


class _Entry(NamedTuple):
    place: tuple[str, str]
    callees: dict[tuple[str, ...], object]
    code: CodeType | None


# A nested `def` is decorated each time that it runs.
_cache: WeakKeyDictionary[CodeType, _Entry] = WeakKeyDictionary()


def inlined_code(function: FunctionType) -> CodeType | None:
    """Return code that means the same as `function` under `@propagates`, if it can be had."""
    code, namespace = function.__code__, function.__globals__
    place = (code.co_filename, code.co_qualname)  # code objects compare equal without these
    entry = _cache.get(code)
    if (
        entry is None
        or entry.place != place
        or any(_look_up(path, namespace) is not callee for path, callee in entry.callees.items())
    ):
        rewriter = _Rewriter(code, namespace)
        try:
            new = recompile(function, rewriter.rewrite)
        except Exception:  # source that is stale or odd in any way: the wrapper means the same
            new = None
        if new is not None:
            constants = [_SWAPS.get(c, c) if type(c) is str else c for c in new.co_consts]
            new = new.replace(co_consts=(*constants, EarlyReturn))  # see `is_recompiled`
        entry = _cache[code] = _Entry(place, rewriter.callees, new)
    return entry.code


def _look_up(path: tuple[str, ...], namespace: Mapping[str, object]) -> object:
    value = namespace.get(path[0])
    for name in path[1:]:
        value = vars(value).get(name) if type(value) is ModuleType else None
    return value


class _Rewriter:
    def __init__(self, code: CodeType, namespace: Mapping[str, object]) -> None:
        self.code = code
        self.namespace = namespace
        self.callees: dict[tuple[str, ...], object] = {}
        shared = {*code.co_cellvars, *code.co_freevars}
        self.globals = set(code.co_names) - shared - set(code.co_varnames)
        self.plain_locals = set(code.co_varnames) - shared - set(code.co_names)
        self.line_offset = 0

    def rewrite(self, definition: Definition, line_offset: int) -> None:
        self.line_offset = line_offset
        start = int(ast.get_docstring(definition, clean=False) is not None)
        body = definition.body[start:]
        if not body:
            return
        if _READS_LOCALS.isdisjoint(self.code.co_names):
            body = self.block(body)
        handlers = [_handler(definition.lineno, definition.col_offset)]
        definition.body[start:] = [_Nodes(body[0])(ast.Try, body, handlers, [], [])]

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Rewrite a block. `with`, `try` and nested definitions are left as they are."""
        rewritten = []
        for statement in statements:
            if isinstance(statement, (ast.If, ast.For, ast.AsyncFor, ast.While)):
                statement.body = self.block(statement.body)
                statement.orelse = self.block(statement.orelse)
            elif isinstance(statement, ast.Match):
                for case in statement.cases:
                    case.body = self.block(case.body)
            rewritten += self.statement(statement)
        return rewritten

    def statement(self, statement: ast.stmt) -> list[ast.stmt]:
        if not isinstance(statement, (ast.Expr, ast.Assign, ast.AnnAssign, ast.Return)):
            return [statement]
        call = statement.value
        if not isinstance(call, ast.Call) or (options := _options(call)) is None:
            return [statement]
        if (callee := self.early_return(call.func)) is None:
            return [statement]
        at = _Nodes(call)
        site = (self.code.co_filename, call.lineno + self.line_offset, self.code.co_name)

        # Options run on success too, as arguments do, unless nobody could tell.
        evaluated = [(_RESULT, call.args[0])]
        body: list[ast.stmt] = []
        for name, value in options.items():
            if not _is_inert(value):
                evaluated.append((f".{name}", value))
                options[name] = at.load(f".{name}")
            elif value.lineno != call.lineno:
                body.append(_Nodes(value)(ast.Pass))  # for line coverage

        target = self.plain_target(statement)
        if callee is assign_or_return and target and _is_plain(options):
            return [at.assign(target, call.args[0]), *body, _leave(at, target, site, options)]

        body += [_leave(at, _RESULT, site, options), statement]
        # The other two are still called, to refuse what is no status.
        call.args, call.keywords = [at.load(_RESULT)], []
        if callee is assign_or_return:
            statement.value = at.load(_RESULT)
        elif callee is return_if_error and isinstance(statement, ast.Expr):
            not_ok = at(ast.Compare, at.load(_RESULT), [ast.IsNot()], [at.constant(OK)])
            body[-1] = at(ast.If, not_ok, [statement], [])
        for name, value in reversed(evaluated):
            body = [at.assign(name, value), at.then_delete(body, name)]
        return body

    def early_return(self, callee: ast.expr) -> object:
        """Return the early return that a global, or an attribute of a module, names."""
        if callee.lineno != callee.end_lineno:  # Pythons differ on which line makes this call
            return None
        path: tuple[str, ...] = ()
        while isinstance(callee, ast.Attribute):
            path, callee = (callee.attr, *path), callee.value
        if not isinstance(callee, ast.Name) or callee.id not in self.globals:
            return None
        path = (callee.id, *path)
        value = _look_up(path, self.namespace)
        if value is assign_or_return or value is return_if_error or value is return_error:
            self.callees[path] = value
            return value
        return None

    def plain_target(self, statement: ast.stmt) -> str | None:
        """Return the one local that `statement` binds, if no other code can see it."""
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                return name if name in self.plain_locals else None
        return None


@cache  # positions count from the function's first line, so few of them occur
def _handler(line: int, column: int) -> ast.ExceptHandler:
    """Build `except SIGNALS:`, which returns the function's own error and raises all else."""
    at = _Nodes(ast.Pass(lineno=line, col_offset=column))
    errors = at(ast.NamedExpr, at(ast.Name, _NEW, _STORE), at.call(recover_here))
    recovered = at(ast.Return, at.call(list.pop, at.load(_NEW)))
    body = [at(ast.If, errors, [recovered], [at(ast.Raise)])]
    return at(ast.ExceptHandler, at.constant(SIGNALS), None, body)


def _options(call: ast.Call) -> dict[str, ast.expr] | None:
    """Return the context and the code in the order written, or None for an unusual call."""
    if not call.args or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    options = dict(zip(["context"], call.args[1:], strict=False))
    options |= {k.arg: k.value for k in call.keywords if k.arg in ("context", "code")}
    return options if len(options) == len(call.args) + len(call.keywords) - 1 else None


def _is_inert(value: ast.expr) -> bool:
    if isinstance(value, ast.Lambda):
        return not value.args.defaults and not value.args.kw_defaults
    return isinstance(value, ast.Constant)


def _is_plain(options: dict[str, ast.expr]) -> bool:
    return all(
        name == "context" and isinstance(value, ast.Constant) and isinstance(value.value, str)
        for name, value in options.items()
    )


def _leave(at: "_Nodes", name: str, site: Site, options: dict[str, ast.expr]) -> ast.stmt:
    """Build `if type(name) is Error: return hop(name, site, **options)`."""
    error = at.load(name)
    body: list[ast.stmt]
    if _is_plain(options):  # spell `hop` out, since calling it would cost more than its work
        text = at(ast.Attribute, error, "_text", _LOAD)
        fields = {
            "_facts": at(ast.Attribute, error, "_facts", _LOAD),
            "_text": at(ast.Tuple, [options["context"], text], _LOAD) if options else text,
            "_previous": error,
            "_site": at(ast.Constant, site),
        }
        new = at.load(_NEW)
        body = [at.assign(_NEW, at.call(allocate))]
        for slot, value in fields.items():
            body.append(at(ast.Assign, [at(ast.Attribute, new, slot, _STORE)], value))
        # A cause's traceback can hold this frame, which must not hold the error in turn.
        names = [_NEW] if name == _RESULT else [_NEW, name]
        body.append(at.then_delete([at(ast.Return, new)], *names))
    else:
        call = at.call(hop, error, at(ast.Constant, site))
        call.keywords = [at(ast.keyword, *option) for option in options.items()]
        body = [at(ast.Return, call)]
    is_error = at(ast.Compare, at.call(type, error), [ast.Is()], [at.constant(Error)])
    return at(ast.If, is_error, body, [])


class _Nodes:
    """Makes nodes on the first line of an existing one, so that no other line seems to run."""

    def __init__(self, node: ast.stmt | ast.expr) -> None:
        self.line, self.column = node.lineno, node.col_offset

    def __call__(self, cls: type[N], *fields: object) -> N:
        node: Any = cls(*fields)
        node.lineno = self.line
        node.col_offset = self.column
        return node  # type: ignore[no-any-return]

    def load(self, name: str) -> ast.expr:
        return self(ast.Name, name, _LOAD)

    def assign(self, name: str, value: ast.expr) -> ast.stmt:
        return self(ast.Assign, [self(ast.Name, name, _STORE)], value)

    def constant(self, value: Any) -> ast.expr:
        return self(ast.Constant, _PLACEHOLDERS[id(value)])

    def call(self, function: Any, *arguments: ast.expr) -> ast.Call:
        return self(ast.Call, self.constant(function), list(arguments), [])

    def then_delete(self, body: list[ast.stmt], *names: str) -> ast.stmt:
        delete = self(ast.Delete, [self(ast.Name, name, _DEL) for name in names])
        return self(ast.Try, body, [], [], [delete])
