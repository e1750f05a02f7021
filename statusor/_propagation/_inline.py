"""Recompiles a function so that it needs no wrapper.

Most early returns become type tests. One that may not be evaluated at all, as in a comprehension,
stays a call, and raises the signal. A function gets a handler for that only if it needs one, since
`torch.compile` gives up on a whole function that has a graph break inside a `try`.
"""

import ast
from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ._early_return import assign_or_return
from ._hoist import hoisted
from ._nodes import NEW, At, handlers
from ._scope import Scope, look_up
from ._source import Definition, recompile

# These would see the temporaries.
_READS_LOCALS = frozenset(["locals", "vars", "dir", "eval", "exec"])
_GUARDS = (ast.Try, ast.TryStar, ast.With, ast.AsyncWith)
_BLOCKS = (*_GUARDS, ast.If, ast.For, ast.AsyncFor, ast.While, ast.Match)
_RUNS_LATER = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)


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
        or any(look_up(path, namespace) is not callee for path, callee in entry.callees.items())
    ):
        scope = Scope(code, namespace)
        try:
            new = recompile(function, partial(_rewrite, scope))
        except Exception:  # source that is stale or odd in any way: the wrapper means the same
            new = None
        if new is not None and "_@EarlyReturn" in new.co_names:
            new = new.replace(co_consts=(*new.co_consts, scope.owner))  # for `catcher_of`
        entry = _cache[code] = _Entry(place, scope.callees, new)
    return entry.code


def _rewrite(scope: Scope, definition: Definition, line_offset: int) -> bool:
    start = int(ast.get_docstring(definition, clean=False) is not None)
    if not (body := definition.body[start:]):
        return True
    # Such a generator runs code as it is closed, and only a wrapper can tell that it is.
    if scope.is_generator and any(map(_pauses_in_a_guard, body)):
        return False
    scope.line_offset = line_offset
    scope.read(body)
    if _READS_LOCALS.isdisjoint(scope.code.co_names):
        body = _block(body, scope, guarded=False)
    if scope.mentions_left:
        _name_the_sites(body, scope)
    # With no early return in sight, one may still arrive in a variable.
    if scope.raises_signal or scope.mentions_left or not scope.callees:
        body = _with_handler(body, scope, At(definition))
    definition.body[start:] = body
    return True


def _block(statements: list[ast.stmt], scope: Scope, guarded: bool) -> list[ast.stmt]:
    rewritten = []
    for statement in statements:
        if not scope.has_mentions(statement):
            rewritten.append(statement)
            continue
        if isinstance(statement, _BLOCKS):
            inside = guarded or isinstance(statement, _GUARDS)
            clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
            for holder in statement, *clauses:
                for field in "body", "orelse", "finalbody":
                    if inner := getattr(holder, field, None):
                        setattr(holder, field, _block(inner, scope, inside))
        rewritten += hoisted(statement, scope, guarded)
    return rewritten


def _name_the_sites(nodes: Iterable[ast.AST], scope: Scope) -> None:
    """Tell the calls that remain where they are, which spares them a look at the stack."""
    for node in nodes:
        if not isinstance(node, _RUNS_LATER):
            _name_the_sites(ast.iter_child_nodes(node), scope)
        if isinstance(node, ast.Call) and scope.early_return(node.func) is assign_or_return:
            scope.replaced(node.func, assign_or_return)
            scope.raises_signal, at = True, At(node)
            node.func = at.load("_@assign_at")
            node.args[:0] = at(ast.Constant, scope.site(at.line)), at(ast.Constant, scope.owner)


def _with_handler(body: list[ast.stmt], scope: Scope, at: At) -> list[ast.stmt]:
    guard = At(body[0])(ast.Try, body, handlers(at, scope.owner, scope.is_generator), [], [])
    if not scope.is_generator:
        return [guard]
    guard.orelse = [at(ast.Return)]
    # As if the body had ended: an inner generator is closed before the error is read.
    variables = [*sorted(scope.steady), *scope.temporaries]
    cleared = [at.clear(*variables)] if variables else []
    return [guard, *cleared, at(ast.Expr, at(ast.Yield, at.take(NEW)))]


def _pauses_in_a_guard(statement: ast.stmt) -> bool:
    return any(
        isinstance(inner, ast.Yield | ast.YieldFrom)
        for node in ast.walk(statement)
        if isinstance(node, _GUARDS)
        for inner in ast.walk(node)
    )
