"""Whether an early return can leave its function: missing-propagates and swallowed-status."""

from collections.abc import Iterator

from mypy import nodes
from mypy.nodes import CallExpr, Expression, Node

from ._findings import MISSING, SWALLOWED, Finding
from ._names import FROM_EXCEPTION, PROPAGATES, callee_of, may_propagate, name_of
from ._syntax import Syntax

_CONTEXT_MANAGERS = ("contextlib.contextmanager", "contextlib.asynccontextmanager")
_CATCH_ALLS = ("builtins.Exception", "builtins.BaseException")


def check_early_return(name: str, call: CallExpr, syntax: Syntax) -> Iterator[Finding]:
    if (problem := _why_it_cannot_leave(call, syntax)) is not None:
        yield Finding(MISSING, call, f'"{name}" {problem}')
    elif (swallower := _swallower(call, syntax)) is not None:
        yield Finding(
            SWALLOWED,
            call,
            f'{swallower} swallows the error that "{name}" returns; name narrower exceptions, '
            "move this line out, or handle it with raise or from_exception",
        )


def _why_it_cannot_leave(call: CallExpr, syntax: Syntax) -> str | None:
    scope = syntax.scope(call)
    if not isinstance(scope, nodes.FuncItem):
        return "has no function to leave here; use value_or_throw or throw_if_error"
    holder = syntax.parent(scope)
    decorators = holder.original_decorators if isinstance(holder, nodes.Decorator) else []
    if any(name_of(decorator) in _CONTEXT_MANAGERS for decorator in decorators):
        return "would give its error to the with block as a value; use value_or_throw instead"
    # `propagates(function)` and `propagates(lambda: ...)` count as well.
    users = [holder, *map(syntax.parent, syntax.mentions(holder if decorators else scope))]
    if not any(map(may_propagate, decorators)) and PROPAGATES not in map(callee_of, users):
        if isinstance(scope, nodes.LambdaExpr):
            return "cannot leave a lambda; use a comprehension, or a def with @propagates"
        return f'cannot leave "{scope.name}"; decorate it with @propagates'
    for child, parent in syntax.outwards(call):
        # A generator expression evaluates only its first sequence at once.
        is_lazy = isinstance(child, nodes.GeneratorExpr) and not syntax.is_within(
            call, child.sequences[0]
        )
        if is_lazy and isinstance(parent, nodes.ReturnStmt):
            return "would run after its function has returned; build a list, or yield"
    return None


def _swallower(call: CallExpr, syntax: Syntax) -> str | None:
    for child, parent in syntax.outwards(call):
        if isinstance(parent, nodes.TryStmt) and child is parent.body:
            for caught, handler in zip(parent.types, parent.handlers, strict=True):
                if caught is None or _catches_all(caught):
                    if not any(map(_passes_it_on, syntax.within(handler))):
                        return "A catch-all"
                    break
        managers = (
            parent.expr if isinstance(parent, nodes.WithStmt) and child is parent.body else []
        )
        if any(map(_suppresses_all, managers)):
            return '"suppress"'
    return None


def _suppresses_all(manager: Expression) -> bool:
    arguments = manager.args if isinstance(manager, CallExpr) else []
    return callee_of(manager) == "contextlib.suppress" and any(map(_catches_all, arguments))


def _catches_all(caught: Expression) -> bool:
    if isinstance(caught, nodes.TupleExpr):
        return any(map(_catches_all, caught.items))
    return name_of(caught) in _CATCH_ALLS


def _passes_it_on(node: Node) -> bool:
    return isinstance(node, nodes.RaiseStmt) or callee_of(node) == FROM_EXCEPTION
