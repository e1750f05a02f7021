"""The pieces of code that the recompiler puts into a function.

Their names start with `_@`, which no source can spell, so none can clash with the user's.
"""

import ast
from typing import Any, TypeVar

from .._error import Error, allocate
from .._status import OK
from .._trace import Site
from ._early_return import assign_at, hop, return_error, return_if_error
from ._signal import EarlyReturn, recover, signals_in

N = TypeVar("N", bound=ast.AST)

# `@propagates` adds these to the function's globals, as pytest does for a rewritten assert.
HELPERS = {
    "_@type": type,
    "_@Error": Error,
    "_@OK": OK,
    "_@allocate": allocate,
    "_@hop": hop,
    "_@assign_at": assign_at,
    "_@return_error": return_error,
    "_@return_if_error": return_if_error,
    "_@EarlyReturn": EarlyReturn,
    "_@Group": BaseExceptionGroup,
    "_@signals_in": signals_in,
    "_@recover": recover,
}
NEW, _SIGNAL = "_@new", "_@signal"
_LOAD, _STORE, _DEL = ast.Load(), ast.Store(), ast.Del()


class At:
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

    def delete(self, *names: str) -> ast.stmt:
        return self(ast.Delete, [self(ast.Name, name, _DEL) for name in names])

    def clear(self, *names: str) -> ast.stmt:
        targets = [self(ast.Name, name, _STORE) for name in names]
        return self(ast.Assign, targets, self(ast.Constant, None))

    def call(self, helper: str, *arguments: ast.expr) -> ast.Call:
        return self(ast.Call, self.load(helper), list(arguments), [])

    def item(self, sequence: ast.expr, index: int) -> ast.expr:
        return self(ast.Subscript, sequence, self(ast.Constant, index), _LOAD)

    def is_(self, value: ast.expr, helper: str) -> ast.expr:
        return self(ast.Compare, value, [ast.Is()], [self.load(helper)])

    def take(self, name: str) -> ast.expr:
        """Build `(name, name := None)[0]`, so that a large value lives no longer than before."""
        cleared = self(ast.NamedExpr, self(ast.Name, name, _STORE), self(ast.Constant, None))
        return self.item(self(ast.Tuple, [self.load(name), cleared], _LOAD), 0)


def leave_if_error(
    at: At, name: str, site: Site, options: dict[str, ast.expr], owner: str | None
) -> ast.stmt:
    """Build `if type(name) is Error: return hop(name, site, **options)`.

    With an `owner`, it raises the signal for that owner in place of the `return`.
    """
    error = at.load(name)
    body: list[ast.stmt]
    if is_plain(options):  # spell `hop` out, since calling it would cost more than its work
        text = at(ast.Attribute, error, "_text", _LOAD)
        fields = {
            "_facts": at(ast.Attribute, error, "_facts", _LOAD),
            "_text": at(ast.Tuple, [options["context"], text], _LOAD) if options else text,
            "_previous": error,
            "_site": at(ast.Constant, site),
        }
        body = [at.assign(NEW, at.call("_@allocate"))]
        for slot, value in fields.items():
            body.append(at(ast.Assign, [at(ast.Attribute, at.load(NEW), slot, _STORE)], value))
    else:
        call = at.call("_@hop", error, at(ast.Constant, site))
        call.keywords = [at(ast.keyword, *option) for option in options.items()]
        body = [at.assign(NEW, call)]
    # The frame must not end with the error in a variable: see `_wrap`.
    body.append(at.delete(name))
    if owner is not None:
        signal = at.call("_@EarlyReturn", at.take(NEW), at(ast.Constant, owner))
        body.append(at(ast.Raise, signal))
    else:
        body.append(at(ast.Try, [at(ast.Return, at.load(NEW))], [], [], [at.delete(NEW)]))
    return at(ast.If, at.is_(at.call("_@type", error), "_@Error"), body, [])


def is_plain(options: dict[str, ast.expr]) -> bool:
    """Return whether there is at most a literal context."""
    return all(
        name == "context" and isinstance(value, ast.Constant) and isinstance(value.value, str)
        for name, value in options.items()
    )


def handlers(at: At, owner_name: str, is_generator: bool) -> list[ast.ExceptHandler]:
    """Build the `except` clauses that take the function's own signal, and raise all else.

    A function returns the error. A generator leaves it in `NEW`, to be yielded.
    """
    signal, owner = at.load(_SIGNAL), at(ast.Constant, owner_name)
    arguments = at(ast.Attribute, signal, "args", _LOAD)
    owners = at(ast.List, [owner], _LOAD)

    def clause(cls: str, is_own: ast.expr, error: ast.expr) -> ast.ExceptHandler:
        keep = at.assign(NEW, error) if is_generator else at(ast.Return, error)
        body = [at(ast.If, is_own, [keep], [at(ast.Raise)])]
        return at(ast.ExceptHandler, at.load(cls), _SIGNAL, body)

    is_own = at(ast.Compare, at.item(arguments, 1), [ast.Eq()], [owner])
    return [
        clause("_@EarlyReturn", is_own, at.item(arguments, 0)),
        clause(
            "_@Group", at.call("_@signals_in", signal, owners), at.call("_@recover", signal, owners)
        ),
    ]
