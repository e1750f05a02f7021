"""unused-status: the only copy of a possible Error is dropped."""

from collections.abc import Iterator

from mypy import nodes
from mypy.nodes import Node

from . import _names, _types
from ._conditions import error_test
from ._copies import Copies, reads_future, removes_item
from ._findings import UNUSED, Finding
from ._flow import Flow
from ._scopes import Scope
from ._syntax import COMPREHENSIONS, children, variable_of
from ._variables import Assignment, selects_other_part

_HOW = "check it, return it, pass it to assign_or_return or return_if_error, or call ignore_error"
_DROPPED = f"This can hold an Error, and is dropped; {_HOW}"
_UNPACKINGS = (nodes.TupleExpr, nodes.ListExpr, nodes.StarExpr)


def check(scope: Scope, flow: Flow) -> Iterator[Finding]:
    copies = Copies(scope, flow)
    for finding in _losses(scope, flow, copies):
        assert isinstance(finding.place, Node)
        if not _is_meant_to_raise(finding.place, scope):
            yield finding


def check_unreached(scope: Scope) -> Iterator[Finding]:
    """Find a forgotten `return` in a guard against bad arguments, where mypy gives no types."""
    for call in scope.calls:
        if type(scope.parents[call]) is nodes.ExpressionStmt and scope.type_of(call) is None:
            makes_error = _types.is_error(scope.module.type_or_declared(call))
            if makes_error and scope.callee_of(call) not in _names.RETURN_WHAT_IS_NOT_LOST:
                yield Finding(UNUSED, call, _DROPPED)


def _losses(scope: Scope, flow: Flow, copies: Copies) -> Iterator[Finding]:
    for assignment in flow.variables.assignments.values():
        if fate := _fate(assignment, scope, flow, copies):
            message = f'"{assignment.target.name}" can hold an Error, and {fate}; {_HOW}'
            yield Finding(UNUSED, assignment.target, message)
    for node in scope.nodes:
        if isinstance(node, nodes.ExpressionStmt) and _drops(node.expr, scope, copies):
            yield Finding(UNUSED, node.expr, _DROPPED)
        elif isinstance(node, nodes.WithStmt):
            for manager, target in zip(node.expr, node.target, strict=True):
                if target is None and any(
                    map(_types.can_be_error, _types.entered(scope.type_of(manager)))
                ):
                    yield Finding(
                        UNUSED,
                        manager,
                        f"Entering this can give an Error; bind it with as, and {_HOW}",
                    )
    for node in scope.results:
        if _is_cut_tuple(node, scope) and copies.is_only(node):
            yield Finding(UNUSED, node, f"The rest of this tuple can hold an Error; {_HOW}")
        elif _is_only_counted(node, scope) and copies.is_only(node):
            yield Finding(UNUSED, node, f"These can hold an Error, and are only counted; {_HOW}")


def _is_meant_to_raise(node: Node, scope: Scope) -> bool:
    blocks = (block for _, block in scope.outwards(node) if type(block) is nodes.WithStmt)
    managers = (manager for block in blocks for manager in children(block))
    return any(scope.callee_of(manager) in _names.EXPECT_EXCEPTION for manager in managers)


def _drops(statement: Node, scope: Scope, copies: Copies) -> bool:
    call = statement.expr if isinstance(statement, nodes.AwaitExpr) else statement
    callee = scope.callee_of(call)
    if test := error_test(statement, scope):  # the answer is dropped
        return copies.is_only(test.result)
    # Taking an item out of a container, and no more, is plainly meant.
    if callee in _names.RETURN_WHAT_IS_NOT_LOST or removes_item(call, scope):
        return False
    type_ = scope.type_of(statement)
    if isinstance(statement, nodes.AssignmentExpr) or _types.logs_its_own_error(type_):
        return False
    # A bare `future.result()` is how code with exceptions makes sure that nothing failed.
    is_blind_wait = reads_future(statement, scope) and _types.can_be_error(type_)
    return is_blind_wait or copies.is_only(statement)


def _is_cut_tuple(node: Node, scope: Scope) -> bool:
    """Find `write()[0]`. But `partition(results)[0]` plainly asks for the values alone."""
    return (
        variable_of(node) is None
        and _types.is_tuple(scope.type_of(node))
        and selects_other_part(node, scope.parents[node], scope)
        and scope.callee_of(node) not in _names.TAKE_MANY_RESULTS
    )


def _is_only_counted(node: Node, scope: Scope) -> bool:
    """Find `len(list(steps()))`. The number of errors alone does say whether there was one."""
    return (
        variable_of(node) is None
        and scope.callee_of(scope.parents[node]) == "builtins.len"
        and not any(map(_types.is_error, _types.contents(scope.type_of(node))))
        and not isinstance(node, nodes.ListComprehension | nodes.SetComprehension)  # which may test
    )


def _fate(assignment: Assignment, scope: Scope, flow: Flow, copies: Copies) -> str | None:
    """Say how the assigned value is lost, if it is."""
    if copies.is_shared(assignment.variable) or _is_excused(assignment, scope):
        return None
    is_only = copies.has_only_copy(assignment)
    if not flow.variables.read_counts[assignment.variable]:
        # Whatever else has a copy, `status = future.status()` was written to be looked at.
        is_fetched = assignment.is_whole and reads_future(assignment.source, scope)
        return "is never examined" if is_only or is_fetched else None
    if not is_only or assignment.adds:
        return None
    if not copies.is_read(assignment):
        return "this value is never examined"
    # An Error may be made for some paths only, and an iterator that is not read has not failed.
    if _types.is_error(assignment.type) or _types.is_iterator(assignment.type):
        return None
    if flow.bit(assignment) & flow.overwritten:
        return "can be overwritten before it is examined"
    return "some path does not examine it" if flow.bit(assignment) & flow.abandoned else None


def _is_excused(assignment: Assignment, scope: Scope) -> bool:
    if _types.logs_its_own_error(assignment.type):
        return True
    binder = next(p for _, p in scope.outwards(assignment.target) if type(p) not in _UNPACKINGS)
    if isinstance(binder, (nodes.ForStmt, *COMPREHENSIONS)):
        return False  # `for _ in steps()` says only that the values do not matter
    # Of `done, pending = await asyncio.wait(tasks)`, the second is often known to be empty.
    source, targets = assignment.source, children(scope.parents[assignment.target])
    call = source.expr if isinstance(source, nodes.AwaitExpr) else source
    is_pending = scope.callee_of(call) in _names.WAITS and assignment.target is targets[-1]
    return is_pending or assignment.target.name.startswith("_")
