"""Which function a name stands for, under any alias."""

from mypy.nodes import CallExpr, Expression, Node, RefExpr, Var
from mypy.types import CallableType, Instance, get_proper_type

from ._types import ERROR

_EARLY_RETURNS = [
    f"statusor._propagation._early_return.{name}"
    for name in ("assign_or_return", "return_if_error", "return_error")
]
PROPAGATES = "statusor._propagation._propagates.propagates"
FROM_EXCEPTION = "statusor._boundary._catch.from_exception"
TESTS = ("statusor._status.is_error", "builtins.isinstance")
CHECKS = (
    *TESTS,
    "statusor._propagation._early_return.assign_or_return",
    "statusor._boundary._throw.value_or_throw",
)
_WIDENS = "statusor._signatures.Widens"
_CONTAINERS = ("builtins.", "typing.", "collections.", "queue.", "asyncio.queues.", "weakref.")


def name_of(expression: Node | None) -> str:
    return expression.fullname if isinstance(expression, RefExpr) else ""


def callee_of(node: Node | None) -> str:
    return name_of(node.callee) if isinstance(node, CallExpr) else ""


def early_return_name(call: CallExpr) -> str | None:
    callee = call.callee
    if not isinstance(callee, RefExpr):
        return None
    if callee.fullname in _EARLY_RETURNS:
        return callee.fullname.rpartition(".")[2]
    if isinstance(callee.node, Var):  # `take = assign_or_return` keeps only the signature
        alias = get_proper_type(callee.node.type)
        if isinstance(alias, CallableType) and alias.arg_names == [None, "context", "code"]:
            return callee.node.name if "statusor._code.Code" in str(alias.arg_types[2]) else None
    return None


def may_propagate(decorator: Expression) -> bool:
    """Return whether this is `propagates`, an alias, or a decorator that widens as it does."""
    reference = decorator.callee if isinstance(decorator, CallExpr) else decorator
    if not isinstance(reference, RefExpr) or reference.fullname.startswith("statusor."):
        return name_of(reference) == PROPAGATES
    signature = get_proper_type(getattr(reference.node, "type", None))
    if isinstance(signature, Instance):
        return signature.type.fullname == _WIDENS
    items = getattr(signature, "items", [signature])
    return any(isinstance(item, CallableType) and ERROR in str(item.ret_type) for item in items)


def is_exempt(fullname: str, is_method: bool) -> bool:
    if is_method:
        resumes = fullname.rpartition(".")[2] in ("send", "throw", "asend", "athrow")
        return fullname.startswith(_CONTAINERS) and not resumes
    return fullname in ("statusor.testing.assert_error", "_heapq.heappop")
