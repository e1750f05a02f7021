"""error-unseen: a function that can return an Error goes to code that takes that for success."""

import ast
from collections.abc import Iterator
from pathlib import Path
from tokenize import open as open_source

from mypy import nodes
from mypy.nodes import CallExpr, Context, Node

from . import _names, _types
from ._commits import commits
from ._findings import UNSEEN, Finding
from ._scopes import Module, Scope, parameter_types

_ADAPT = "wrap the decorator in sees_errors(...), or put @throws below it"
_THROW = "decorate the function with @throws"
_HARMS = [
    (_names.CACHES, f"would cache a returned Error; {_ADAPT}"),
    (_names.RETRIES, f"would not retry after a returned Error; {_ADAPT}"),
    (_names.TRANSACTIONS, f"would commit after a returned Error; {_ADAPT}"),
    (_names.SPANS, f"would record a returned Error as success; {_ADAPT}"),
    (_names.VALIDATORS, f"would accept a returned Error as valid; {_THROW}"),
    (_names.ROUTES, f"would take a returned Error for success; {_THROW}"),
    (_names.FILTERS, f"would test a returned Error for truth; {_THROW}"),
    (_names.DISCARD_RESULTS, f"would throw away a returned Error; {_THROW}"),
]


def check_callbacks(scope: Scope) -> Iterator[Finding]:
    # A dependency is often an object, whose own type does not show what it returns.
    routes = (call for call in scope.calls if scope.callee_of(call) in _names.ROUTES)
    for function in dict.fromkeys(
        [*scope.fallible, *(arg for call in routes for arg in call.args)]
    ):
        call = scope.parents[function]
        if not isinstance(call, CallExpr) or not _types.returns_error(scope.type_of(function)):
            continue
        harm = _harm(call.callee, scope) if function is _main_function(call, scope) else None
        if harm := harm or _discards(call, function, scope):
            yield Finding(UNSEEN, function, harm)


def _main_function(call: CallExpr, scope: Scope) -> Node | None:
    """Return the function that a call is about. A later one is only an argument for it."""
    functions = (
        argument
        for argument, keyword in zip(call.args, call.arg_names, strict=True)
        if keyword in (None, *_names.FUNCTION_KEYWORDS)
        and _types.signatures(scope.type_of(argument))
    )
    return next(functions, None)


def _discards(call: CallExpr, function: Node, scope: Scope) -> str | None:
    """By custom, a callback whose result is not used is typed to return `object`."""
    wanted = [
        s for type_ in parameter_types(call, scope)[function] for s in _types.signatures(type_)
    ]
    if not wanted or _types.mentions_error(scope.type_of(call)):
        return None
    callee = scope.callee_of(call)
    if callee.startswith("statusor") and callee not in _names.ADD_DONE_CALLBACK:
        return None
    for signature in wanted:
        if not _types.holds(signature.ret_type, _types.is_object):
            return None
        # `Callable[..., object]` is also how code that does examine the result says "any function".
        if signature.is_ellipsis_args and not _names.is_standard(callee):
            return None
    return f"This function's result is thrown away, and it can be an Error; {_THROW}"


def check_function(scope: Scope) -> Iterator[Finding]:
    """Follow a function's result out through its decorators."""
    function, outer = scope.node, scope.outer
    if not isinstance(function, nodes.FuncDef) or outer is None:
        return
    # An early return is an exception until it gets to `@propagates`.
    can_fail = _types.mentions_error(scope.declared_result) and any(
        isinstance(scope.parents[node], nodes.ReturnStmt | nodes.YieldExpr | nodes.YieldFromExpr)
        for node in scope.results
    )
    holder = outer.parents[function]
    outcome = holder.var.type if isinstance(holder, nodes.Decorator) else function.type
    for decorator in scope.decorators:
        if scope.widens(decorator):
            can_fail = True
        elif scope.decorator_name(decorator) in _names.THROWS:
            can_fail = False
        elif can_fail and (harm := _harm(decorator, outer)):
            yield Finding(UNSEEN, decorator, harm)
            return
        elif can_fail and not _types.mentions_error(outcome):
            # This may be a decorator of the user's own that raises the error.
            package = _names.package_of(scope.decorator_name(decorator))
            can_fail = package in ("builtins", "statusor")
    if can_fail and (caller := _blind_caller(function, scope)):
        yield Finding(UNSEEN, function, f"{caller} throws away a returned Error; {_THROW}")


def _blind_caller(function: nodes.FuncDef, scope: Scope) -> str | None:
    if function.name in _names.DISCARDED_METHODS:
        return "Python"
    if any(getattr(decorator, "name", "") == "setter" for decorator in scope.decorators):
        return "An assignment"
    file = Path(scope.module.tree.path).stem
    is_test_file = file.startswith("test") or file.endswith("_test")
    is_nested = any(isinstance(outer.node, nodes.FuncItem) for outer in scope.enclosing()[:-1])
    is_test = is_test_file and function.name.startswith("test_") and not is_nested
    return "The test runner" if is_test else None


def _harm(user: Node, scope: Scope) -> str | None:
    """Say what a decorator or a function does wrong with a function that returns an Error."""
    if _may_retry_on_result(user, scope):
        return None
    type_ = scope.type_of(user)
    classes = map(_types.class_name, _types.members(type_))
    if harm := _harm_by_name(scope.decorator_name(user), *classes):
        return harm
    return f"This would commit after a returned Error; {_ADAPT}" if commits(user, scope) else None


def _may_retry_on_result(user: Node, scope: Scope) -> bool:
    """tenacity looks at the result, if it is given `retry=retry_if_result(is_error)`."""
    if not isinstance(user, CallExpr) or "retry" not in user.arg_names:
        return False
    condition = scope.module.type_or_declared(user.args[user.arg_names.index("retry")])
    return not _types.inherits(condition, _names.RETRY_ON_EXCEPTION)


def _harm_by_name(*names: str) -> str | None:
    harms = (f'"{name}" {harm}' for name in names for known, harm in _HARMS if name in known)
    return next(harms, None)


def uses_frameworks(module: Module) -> bool:
    """Such a module can hand on a function that returns an Error with no type that shows one."""
    packages = set(map(_names.package_of, module.imports.values()))
    return not packages.isdisjoint(map(_names.package_of, _names.ROUTES | _names.VALIDATORS))


def check_annotations(module: Module) -> Iterator[Finding]:
    """Find `Annotated[User, Depends(auth)]`. mypy drops that part, so this reads the file."""
    if not uses_frameworks(module):
        return
    try:
        with open_source(module.tree.path) as file:
            source = file.read()
        tree = ast.parse(source if "Annotated" in source else "")
    except (OSError, SyntaxError):  # as with `-c`, or code for a newer Python
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("Annotated"):
            for call in getattr(node.slice, "elts", []):
                if isinstance(call, ast.Call) and (harm := _harm_in_annotation(call, module)):
                    yield Finding(UNSEEN, Context(call.lineno, call.col_offset), harm)


def _harm_in_annotation(call: ast.Call, module: Module) -> str | None:
    callee = _lookup(call.func, module)
    for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
        symbol = _lookup(argument, module)
        if isinstance(argument, ast.Call):  # as in `Depends(RequireRole("admin"))`
            cls = getattr(_lookup(argument.func, module), "node", None)
            symbol = cls.get("__call__") if isinstance(cls, nodes.TypeInfo) else None
        if callee and symbol and _types.returns_error(symbol.type):
            return _harm_by_name(_names.short(callee.fullname or ""))
    return None


def _lookup(name: ast.expr, module: Module) -> nodes.SymbolTableNode | None:
    if isinstance(name, ast.Attribute) and (owner := _lookup(name.value, module)):
        table: nodes.SymbolTable | None = getattr(owner.node, "names", None)
        return table.get(name.attr) if table else None
    return module.tree.names.get(name.id) if isinstance(name, ast.Name) else None
