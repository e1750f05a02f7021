"""unused-status: the only copy of a possible Error is dropped."""

from collections import Counter
from collections.abc import Hashable, Iterator

from mypy import nodes
from mypy.nodes import CallExpr, IndexExpr, MemberExpr, Node

from . import _names, _types
from ._findings import UNUSED, Finding
from ._flow import Flow
from ._syntax import COMPREHENSIONS, Scope, items_of, method_called, operands, variable_of
from ._variables import Assignment, Read, selects_other_part

_HOW = "check it, pass it to assign_or_return or return_if_error, or call ignore_error"


def check(scope: Scope, flow: Flow) -> Iterator[Finding]:
    copies = _Copies(scope, flow)
    for assignment in flow.variables.assignments.values():
        if flow.bit(assignment) & copies.only and (fate := _fate(assignment, scope, flow, copies)):
            message = f'"{assignment.target.name}" can hold an Error, and {fate}; {_HOW}'
            yield Finding(UNUSED, assignment.target, message)
    for node in scope.nodes:
        if isinstance(node, nodes.ExpressionStmt) and _drops(node.expr, scope, copies):
            yield Finding(UNUSED, node.expr, f"This can hold an Error, and is dropped; {_HOW}")
    for node in scope.results:
        is_cut = variable_of(node) is None and selects_other_part(node, scope.parents[node], scope)
        is_meant = scope.callee_of(node) in _names.TAKE_MANY_RESULTS  # `partition(results)[0]`
        if (
            is_cut
            and not is_meant
            and _types.is_tuple(scope.type_of(node))
            and copies.is_only(node)
        ):
            yield Finding(UNUSED, node, f"The rest of this tuple can hold an Error; {_HOW}")


def _drops(statement: Node, scope: Scope, copies: "_Copies") -> bool:
    if isinstance(statement, CallExpr):
        callee = scope.callee_of(statement)
        if callee in _names.IS_ERROR:  # the answer is dropped
            return any(map(copies.is_only, statement.args))
        # Taking an item out of a container, and no more, is plainly meant.
        if callee in _names.RETURN_WHAT_IS_NOT_LOST or _removes(statement, scope):
            return False
    if isinstance(statement, nodes.AwaitExpr) and _removes(statement.expr, scope):
        return False
    is_bound = isinstance(statement, nodes.AssignmentExpr)
    return not is_bound and not _logs_itself(scope, statement) and copies.is_only(statement)


def _fate(assignment: Assignment, scope: Scope, flow: Flow, copies: "_Copies") -> str | None:
    """Say how the assigned value is lost, if it is."""
    bit = flow.bit(assignment)
    if assignment.variable in copies.shared or _is_excused(assignment, scope):
        return None
    if not copies.reads[assignment.variable]:
        return "is never examined"
    # What is surely an Error is made or kept to be used on some paths only.
    if assignment.adds or (_types.is_error(assignment.type) and bit & copies.read):
        return None
    if bit & flow.overwritten:
        return "can be overwritten before it is examined"
    if not bit & copies.read:
        return "this value is never examined"
    return "some path does not examine it" if bit & flow.abandoned else None


def _is_excused(assignment: Assignment, scope: Scope) -> bool:
    holders = (parent for _, parent in scope.outwards(assignment.target))
    holder = next(
        p for p in holders if not isinstance(p, nodes.TupleExpr | nodes.ListExpr | nodes.StarExpr)
    )
    if _types.holds(assignment.type, lambda type_: _types.can_be(type_, _names.STATUS_FUTURE)):
        return not _types.can_be_error(assignment.type)  # left alone, it logs its own error
    if isinstance(holder, (nodes.ForStmt, *COMPREHENSIONS)):
        return False  # `for _ in steps()` says only that the values do not matter
    # Of `done, pending = await asyncio.wait(tasks)`, one is often known to be empty.
    source = assignment.source.expr if type(assignment.source) is nodes.AwaitExpr else None
    waited = scope.callee_of(source or assignment.source) in _names.WAITS
    return waited or assignment.target.name.startswith("_")


def _logs_itself(scope: Scope, node: Node) -> bool:
    type_ = scope.type_of(node)
    return not _types.holds(type_, _types.can_be_error) and _types.holds_error(type_)


def _removes(node: Node, scope: Scope) -> bool:
    callee = scope.callee_of(node)
    is_queue = callee in _names.QUEUE_GETS
    removes = _names.is_standard(callee) and callee.partition(".")[2] in _names.REMOVE_METHODS
    return is_queue or removes


class _Copies:
    """Tells whether a possible Error can still be found elsewhere, once an expression has it."""

    def __init__(self, scope: Scope, flow: Flow) -> None:
        self._scope, self._flow = scope, flow
        self.shared = _shared_variables(scope, flow)
        # How often each variable is read, and the assignments that are read once or more.
        self.reads: Counter[Hashable] = Counter()
        self.read = self._read_twice = 0
        for node, kind in flow.variables.reads.items():
            if kind is Read.FULL:
                self.reads[variable_of(node)] += 1
                self._read_twice |= self.read & flow.sources(node)
                self.read |= flow.sources(node)
        # The assignments that hold the only copy.
        self.only = 0
        for assignment in flow.variables.assignments.values():
            if self.is_only(assignment.source) or self._is_entered(assignment):
                self.only |= flow.bit(assignment)

    def _is_entered(self, assignment: Assignment) -> bool:
        """A user's own iterable or context manager makes its results afresh."""
        return not self._scope.can_fail(assignment.source)

    def is_only(self, node: Node) -> bool:
        scope = self._scope
        if (parts := _parts(node)) is not None:
            return any(map(self.is_only, parts))
        if not scope.can_fail(node):
            return False
        if isinstance(node, nodes.AssignmentExpr | nodes.NameExpr | MemberExpr):
            return self._is_last_use(node)
        if isinstance(node, nodes.AwaitExpr | IndexExpr):
            holder = node.base if isinstance(node, IndexExpr) else node.expr
            return self.is_only(holder) or not scope.can_fail(holder)
        if isinstance(node, CallExpr) and self._only_passes_on(node):
            return any(
                self.is_only(operand) or _types.returns_error(scope.type_of(operand))
                for operand in operands(node)
            )
        return isinstance(node, CallExpr | nodes.OpExpr | nodes.YieldFromExpr | nodes.UnaryExpr)

    def _only_passes_on(self, call: CallExpr) -> bool:
        """The standard library makes no Error of its own, and nor does reading a future."""
        scope = self._scope
        if method_called(call) and _types.is_awaitable(scope.type_of(operands(call)[0])):
            return True
        return _names.is_standard(scope.callee_of(call)) and not _removes(call, scope)

    def _is_last_use(self, node: Node) -> bool:
        variable = variable_of(node)
        if variable in self.shared:
            return False
        if sources := self._flow.sources(node):
            return bool(sources & self.only) and not sources & self._read_twice
        # It came from elsewhere, where a value or a list may be looked at. Not so one of these.
        type_ = self._scope.type_of(node)
        is_used_up = _types.is_awaitable(type_) or _types.is_iterator(type_)
        return is_used_up and self.reads[variable] <= 1


def _parts(node: Node) -> list[Node] | None:
    """Return the expressions whose values make up this one's, if it only puts them together."""
    if isinstance(node, nodes.ConditionalExpr):
        return [node.if_expr, node.else_expr]
    if isinstance(node, nodes.OpExpr) and node.op in ("and", "or"):
        return [node.right]
    return items_of(node)


def _shared_variables(scope: Scope, flow: Flow) -> set[Hashable]:
    """Return the variables that another function can see, at times that cannot be known."""
    mine = set(flow.variables.writes.values())
    if any(scope.callee_of(c) in ("builtins.locals", "builtins.vars") for c in scope.calls):
        return mine
    shared = scope.mentioned_inside()
    names = {name for n in scope.nodes if type(n) is nodes.NonlocalDecl for name in n.names}
    return shared | {variable for variable in mine if getattr(variable, "name", "") in names}
