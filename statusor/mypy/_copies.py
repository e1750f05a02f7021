"""Whether an expression has the only copy of a possible Error, so that to drop it loses it."""

from collections.abc import Hashable

from mypy import nodes
from mypy.nodes import CallExpr, IndexExpr, Node

from . import _names, _types
from ._flow import Flow
from ._scopes import Scope
from ._syntax import items_of, method_called, operands, variable_of
from ._variables import Assignment, Read


class Copies:
    def __init__(self, scope: Scope, flow: Flow) -> None:
        self._scope, self._flow = scope, flow
        self._shows_locals = any(scope.callee_of(c) in _names.SHOW_LOCALS for c in scope.calls)
        # The assignments that are read at all, and those that are read in two places or more.
        self._read = self._read_twice = 0
        for node, kind in flow.variables.reads.items():
            if kind is Read.FULL:
                self._read_twice |= self._read & flow.sources(node)
                self._read |= flow.sources(node)
        self._only = 0
        for assignment in flow.variables.assignments.values():
            # A user's own iterable or context manager shows no Error, and makes its results afresh.
            if self.is_only(assignment.source) or not scope.can_fail(assignment.source):
                self._only |= flow.bit(assignment)

    def is_read(self, assignment: Assignment) -> bool:
        return bool(self._read & self._flow.bit(assignment))

    def has_only_copy(self, assignment: Assignment) -> bool:
        return bool(self._only & self._flow.bit(assignment))

    def is_shared(self, variable: Hashable) -> bool:
        """Return whether other code can read the variable, at times that cannot be known."""
        return self._shows_locals or self._scope.is_in_closure(variable)

    def is_only(self, node: Node) -> bool:
        scope = self._scope
        if (parts := _parts(node)) is not None:
            return any(map(self.is_only, parts))
        if not scope.can_fail(node):
            return False
        if isinstance(node, nodes.AssignmentExpr | nodes.RefExpr):
            return self._is_only_read(node)
        if isinstance(node, nodes.AwaitExpr | IndexExpr):
            holder = node.base if isinstance(node, IndexExpr) else node.expr
            return self.is_only(holder) or not scope.can_fail(holder)
        if isinstance(node, CallExpr) and _only_passes_on(node, scope):
            return any(
                self.is_only(operand) or _types.returns_error(scope.type_of(operand))
                for operand in operands(node)
            )
        return isinstance(node, CallExpr | nodes.OpExpr | nodes.UnaryExpr | nodes.YieldFromExpr)

    def _is_only_read(self, node: Node) -> bool:
        variable, type_ = variable_of(node), self._scope.type_of(node)
        sources = self._flow.sources(node)
        if _types.is_iterator(type_):  # which gives each item to one reader
            return not sources or bool(sources & self._only)
        if self.is_shared(variable):
            return False
        if sources:
            return bool(sources & self._only) and not sources & self._read_twice
        # It came from elsewhere, where a value or a collection may be looked at too.
        is_used_up = _types.is_awaitable(type_) or _types.may_be_iterator(type_)
        return is_used_up and self._flow.variables.read_counts[variable] <= 1


def _parts(node: Node) -> list[Node] | None:
    """Return the expressions whose values make up this one's, if it only puts them together."""
    if isinstance(node, nodes.ConditionalExpr):
        return [node.if_expr, node.else_expr]
    if isinstance(node, nodes.OpExpr) and node.op in ("and", "or"):
        return [node.right]
    return items_of(node)


def _only_passes_on(call: CallExpr, scope: Scope) -> bool:
    """The standard library makes no Error of its own, and nor does reading a future."""
    is_standard = _names.is_standard(scope.callee_of(call))
    return reads_future(call, scope) or (is_standard and not removes_item(call, scope))


def reads_future(node: Node, scope: Scope) -> bool:
    if not isinstance(node, CallExpr) or not method_called(node):
        return False
    return _types.is_awaitable(scope.type_of(operands(node)[0]))


def removes_item(node: Node, scope: Scope) -> bool:
    return scope.callee_of(node) in _names.REMOVE_ITEM
