"""missing-propagates and swallowed-status: whether an error that should end a function does."""

from collections.abc import Iterator

from mypy import nodes
from mypy.nodes import CallExpr, Expression, Node, RefExpr

from . import _names, _types
from ._findings import MISSING, SWALLOWED, Finding
from ._scopes import Scope
from ._syntax import children, within


def check(scope: Scope) -> Iterator[Finding]:
    for call in scope.calls:
        # With no type, mypy has not come this way.
        if scope.type_of(call) is not None and (name := _early_return_name(call, scope)):
            if problem := _why_it_cannot_leave(call, scope):
                yield Finding(MISSING, call, f'"{name}" {problem}')
            elif swallower := _swallower(call, scope):
                yield Finding(
                    SWALLOWED,
                    call,
                    f'{swallower} swallows the error that "{name}" returns; name narrower '
                    "exceptions, move this line out, or handle it with raise or from_exception",
                )
    if isinstance(scope.node, nodes.FuncDef) and scope.node.is_generator:
        yield from _check_generator(scope)


def _early_return_name(call: CallExpr, scope: Scope) -> str | None:
    callee = call.callee
    if (name := scope.name_of(callee)) in _names.EARLY_RETURNS:
        return name.partition(".")[2]
    if not isinstance(callee, RefExpr) or not isinstance(callee.node, nodes.Var):
        return None
    # `take = assign_or_return` keeps only the signature.
    is_alias = any(
        alias.arg_names == [None, "context", "code"]
        and _types.can_be(alias.arg_types[2], _names.CODE)
        for alias in _types.signatures(callee.node.type)
    )
    return callee.node.name if is_alias else None


def _why_it_cannot_leave(call: CallExpr, scope: Scope) -> str | None:
    function = scope.node
    if not isinstance(function, nodes.FuncItem):
        return "has no function to leave here; use value_or_throw or throw_if_error"
    if scope.is_under(_names.CONTEXT_MANAGERS):
        return "would give its error to the with block as a value; use value_or_throw instead"
    if not _propagates(scope):
        if isinstance(function, nodes.LambdaExpr):
            return "cannot leave a lambda; use a comprehension, or a def with @propagates"
        return f'cannot leave "{function.name}"; decorate it with @propagates'
    for child, parent in scope.outwards(call):
        # A generator expression evaluates only its first sequence at once.
        is_lazy = isinstance(child, nodes.GeneratorExpr) and call not in within(child.sequences[0])
        if is_lazy and isinstance(parent, nodes.ReturnStmt):
            return "would run after its function has returned; build a list, or yield"
    return None


def _propagates(scope: Scope) -> bool:
    for decorator in scope.decorators:
        if scope.widens(decorator) and scope.decorator_name(decorator) not in _names.CATCHES:
            return True
    # `propagates(function)` and `propagates(lambda: ...)` count as well.
    given = scope.module.given_to_propagates
    assert scope.outer is not None
    return scope.node in given or scope.outer.parents[scope.node] in given


def _swallower(call: CallExpr, scope: Scope) -> str | None:
    for child, parent in scope.outwards(call):
        if isinstance(parent, nodes.TryStmt) and child is parent.body:
            for caught, handler in zip(parent.types, parent.handlers, strict=True):
                if caught is None or _catches_all(caught, scope):
                    if not any(_passes_it_on(node, scope) for node in within(handler)):
                        return "A catch-all"
                    break
        is_inside = isinstance(parent, nodes.WithStmt) and child is parent.body
        if is_inside and any(_suppresses_all(manager, scope) for manager in children(parent)):
            return '"suppress"'
    return None


def _suppresses_all(manager: Node, scope: Scope) -> bool:
    if not isinstance(manager, CallExpr) or scope.callee_of(manager) not in _names.SUPPRESS:
        return False
    return any(_catches_all(caught, scope) for caught in manager.args)


def _catches_all(caught: Expression, scope: Scope) -> bool:
    return any(scope.name_of(node) in _names.CATCH_ALLS for node in within(caught))


def _passes_it_on(node: Node, scope: Scope) -> bool:
    return isinstance(node, nodes.RaiseStmt) or scope.callee_of(node) in _names.FROM_EXCEPTION


def _check_generator(scope: Scope) -> Iterator[Finding]:
    declared = scope.declared_result
    hides_items = _types.is_plain_iterable(declared) and not _types.mentions_error(declared)
    if hides_items and not scope.is_under(_names.THROWS | _names.CONTEXT_MANAGERS):
        for decorator in scope.decorators:
            if scope.decorator_name(decorator) in _names.PROPAGATES | _names.CATCHES:
                yield Finding(
                    MISSING,
                    decorator,
                    "The items of an Iterator are not typed as possible errors; "
                    "annotate this function Generator[T] or AsyncGenerator[T]",
                )
    for node in scope.results:
        parent = scope.parents[node]
        passes_on = isinstance(parent, nodes.YieldFromExpr)
        if passes_on and _types.is_generator(scope.type_of(node)) and _runs_on(parent, scope):
            yield Finding(
                SWALLOWED,
                parent,
                '"yield from" passes an Error on as an item, and the code after it still runs; '
                "write a loop that yields assign_or_return(item)",
            )


def _runs_on(node: Node, scope: Scope) -> bool:
    """Return whether more than cleanup follows `node`."""
    for child, parent in scope.outwards(node):
        if isinstance(child, nodes.ReturnStmt):
            return False
        if isinstance(parent, nodes.Block) and child is not parent.body[-1]:
            following = parent.body[parent.body.index(child) + 1]  # type: ignore[arg-type]
            return not isinstance(following, nodes.ReturnStmt)
        if isinstance(parent, nodes.ForStmt | nodes.WhileStmt) and child is parent.body:
            return True
        if isinstance(parent, nodes.TryStmt) and child is parent.body and parent.else_body:
            return True
    return False
