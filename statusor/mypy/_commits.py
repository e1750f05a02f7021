"""error-commits: a `with` block ends normally, and so commits, though an Error has come up."""

from collections.abc import Iterator

from mypy import nodes
from mypy.nodes import Node
from mypy.types import Instance, Type

from . import _names, _types
from ._findings import COMMITS, UNSEEN, Finding
from ._flow import Flow
from ._scopes import Scope
from ._syntax import within

_HOW = "leave with assign_or_return, return_if_error or return_error"


def check(scope: Scope, flow: Flow) -> Iterator[Finding]:
    transactions = []
    for block in scope.nodes:
        if not isinstance(block, nodes.WithStmt):
            continue
        if any(commits(manager, scope) for manager in block.expr):
            transactions.append(block)
            for statement in _failing_returns(block, scope, flow):
                message = f"Returning an Error here commits the transaction; {_HOW}, to roll back"
                yield Finding(COMMITS, statement, message)
        elif any(_types.can_be(scope.type_of(manager), _names.RETRIES) for manager in block.expr):
            for statement in _failing_returns(block, scope, flow):
                message = (
                    f"A returned Error ends the retries; {_HOW}, or use sees_errors or @throws"
                )
                yield Finding(UNSEEN, statement, message)
    if transactions:
        yield from _check_ends(transactions, scope, flow)


def commits(manager: Node, scope: Scope) -> bool:
    """Return whether a context manager is a transaction, or gives one."""
    type_ = scope.module.type_or_declared(manager)
    if scope.decorator_name(manager) in _names.TRANSACTIONS:
        return True
    if _types.can_be(type_, _names.NEVER_COMMIT):
        return False
    managers = [member for member in _types.members(type_) if isinstance(member, Instance)]
    return _types.can_be(type_, _names.TRANSACTIONS) or any(
        _is_transaction(each) or any(map(_is_transaction, each.args[:1]))
        for each in managers
        if each.type.get("__enter__") or each.type.get("__aenter__")
    )


def _is_transaction(type_: Type) -> bool:
    return any(
        isinstance(member, Instance) and all(map(member.type.get, ["commit", "rollback"]))
        for member in _types.members(type_)
    )


def _failing_returns(block: nodes.WithStmt, scope: Scope, flow: Flow) -> Iterator[Node]:
    inside = list(within(block.body))
    written = set(map(flow.variables.writes.get, inside))
    for node in inside:
        if not isinstance(node, nodes.ReturnStmt) or not node.expr or flow.is_rolled_back(node):
            continue
        # A result from before the block says nothing of it, as when the block records a failure.
        if (
            isinstance(node.expr, nodes.NameExpr)
            and node.expr.kind == nodes.LDEF
            and node.expr.node not in written
        ):
            continue
        type_ = scope.type_of(node.expr)
        is_doubtful = _types.is_error(type_) or flow.is_doubtful(node.expr)
        parts = _types.contents(type_) if _types.is_tuple(type_) else []
        if (
            any(map(_types.can_be_error, [type_, *parts]))
            and scope.can_fail(node.expr)
            and is_doubtful
        ):
            yield node


def _check_ends(blocks: list[nodes.WithStmt], scope: Scope, flow: Flow) -> Iterator[Finding]:
    """Find the results from inside that are first examined, or are returned, after the commit."""
    assignments = flow.variables.assignments
    # For each node, the assignments in the outermost transaction around it.
    beside: dict[Node, int] = {}
    for block in blocks:
        if block not in beside:
            inside = list(within(block.body))
            made = sum(flow.bit(assignments[node]) for node in inside if node in assignments)
            beside |= dict.fromkeys(inside, made)
    late = 0
    for read in flow.variables.reads:
        if scope.can_fail(read) and flow.is_doubtful(read):
            user = scope.parents[read]
            leaves = (
                type(user) is nodes.ReturnStmt or scope.callee_of(user) in _names.LEAVE_ON_ERROR
            )
            sources = flow.sources(read) if leaves else flow.unseen_sources(read)
            late |= sources & ~beside.get(read, 0)
    for node, assignment in assignments.items():
        is_late = node in beside and flow.bit(assignment) & late
        if is_late and not _types.holds(assignment.type, _types.is_awaitable):
            yield Finding(
                COMMITS,
                assignment.target,
                f'"{assignment.target.name}" can still hold an Error when the transaction commits; '
                f"inside the block, {_HOW}",
            )
