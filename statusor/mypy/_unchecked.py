"""unchecked-status: a possible Error is taken for a value, in a way that its type allows."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import TypeAlias

from mypy import nodes, patterns
from mypy.nodes import CallExpr, ComparisonExpr, Node
from mypy.types import Type

from . import _names, _types
from ._conditions import alternatives, classes_matched, error_test, is_truth_test, names_error
from ._findings import UNCHECKED, Finding
from ._flow import Flow
from ._formatting import conversion_of
from ._scopes import Scope, parameter_types
from ._syntax import is_item, items_of, variable_of

_HOW = "check it first with is_error, assign_or_return or value_or"
_CHECKS = (
    _names.TAKE_ONE_RESULT | _names.TAKE_MANY_RESULTS | _names.IGNORE_ERROR | _names.TYPE_TESTS
)
# For each variable, a line and a column.
_Places: TypeAlias = dict[Hashable, tuple[int, int]]


def check_checks(scope: Scope) -> Iterator[Finding]:
    """Find `is_error` and its like, given something that is not the result itself."""
    for call in scope.calls:
        is_check = scope.callee_of(call) in _CHECKS and call.args
        if is_check and (problem := _checks_the_wrong_thing(call, scope)):
            yield Finding(UNCHECKED, call.args[0], problem)


def _checks_the_wrong_thing(call: CallExpr, scope: Scope) -> str | None:
    callee, given = scope.callee_of(call), scope.type_of(call.args[0])
    if callee in _names.TAKE_ONE_RESULT or error_test(call, scope):
        may_be_error = _types.can_be_error(given) or _types.is_vague(given)
        if may_be_error or call.arg_kinds[0] != nodes.ARG_POS:
            return None
        if _types.is_awaitable(given):
            return "This has not finished, so it is never an Error; await it, or take its result()"
        if _types.holds_error(given):
            return "This is never an Error, though its items may be; use collect, or check each"
        if _types.returns_error(given):
            return "This is a function, which is never an Error; call it"
    elif callee in _names.TAKE_MANY_RESULTS:
        items = _item_types(call.args[0], scope)
        if any(map(_types.is_awaitable, items)) and not any(map(_types.can_be_error, items)):
            return "These have not finished, so none is an Error; await them, as with aio.gather"
    elif callee in _names.IGNORE_ERROR and _types.is_coroutine(given):
        return "This has not started, and now never will; await it"
    return None


def _item_types(container: Node, scope: Scope) -> list[Type | None]:
    """mypy may type a list that is written out as whatever is wanted, so look at its items."""
    if (items := items_of(container)) is None:
        return [*_types.contents(scope.type_of(container))]
    if isinstance(container, nodes.ListComprehension):
        return _item_types(container.generator, scope)
    return [scope.type_of(item) for item in items]


def check(scope: Scope, flow: Flow) -> Iterator[Finding]:
    reads = flow.variables.reads
    last_check = {variable_of(read): _place(read) for read in reads if _is_check(read, scope)}
    for node in scope.results:
        is_target = node in flow.variables.writes and node not in reads
        if is_target or not flow.is_doubtful(node):
            continue
        if problem := _misuse(node, scope, flow, last_check):
            yield Finding(UNCHECKED, node, problem)


def _misuse(node: Node, scope: Scope, flow: Flow, last_check: _Places) -> str | None:
    type_, parent = scope.type_of(node), scope.parents[node]
    if is_truth_test(node, parent, scope):
        return _truth(node, type_, scope)
    if _tests_each_item(node, parent, scope):
        return _truth(node, next(iter(_types.contents(type_)), None), scope)
    if isinstance(parent, CallExpr) and scope.callee_of(parent) == "builtins.isinstance":
        wants_exception = scope.name_of(parent.args[-1]) in _names.CATCH_ALLS | _names.STATUS_ERROR
        is_futile = wants_exception and not _types.can_be_exception(type_)
        return "An Error is not an exception; test it with is_error" if is_futile else None
    if _types.is_error(type_) or _is_only_shown(node, scope):
        return None
    # `if found is None: ...` may well come before `if is_error(found): ...`.
    is_checked_later = last_check.get(variable_of(node), (0, 0)) > _place(node)
    if isinstance(parent, nodes.MatchStmt):
        if _matches_errors_as_values(parent, scope) and not is_checked_later:
            return "This may be an Error, which no case tells from a value; add case Error()"
    elif isinstance(parent, ComparisonExpr):
        is_excused = is_checked_later and not _is_futile_test_for_none(node, parent, scope)
        if _compares_with_value(node, parent, scope) and not is_excused:
            return f"This may be an Error, which differs from every value, even None; {_HOW}"
    elif (conversion := conversion_of(node, scope)) is not None:
        if conversion == "s" and _types.holds(type_, _types.is_value_or_error):
            return f"This may be an Error, which would print as a value; {_HOW}, or use its repr"
    elif _is_hidden(node, scope, last_check) and _would_be_missed(node, scope, flow):
        verb = "be" if _types.can_be_error(type_) else "hold"
        return (
            f'This may {verb} an Error, which passes for a value as "Any" or "object"; {_HOW}, '
            "or type that place as StatusOr"
        )
    return None


def _place(node: Node) -> tuple[int, int]:
    return node.line, node.column


def _is_only_shown(node: Node, scope: Scope) -> bool:
    """Return whether this goes into a log, an assertion, an exception or another error."""
    for child, parent in scope.outwards(node):
        if isinstance(parent, nodes.Statement):
            return isinstance(parent, nodes.AssertStmt | nodes.RaiseStmt)
        if isinstance(parent, CallExpr) and child is not parent.callee:
            is_early_return = scope.callee_of(parent) in _names.EARLY_RETURNS
            name, outcome = getattr(parent.callee, "name", ""), scope.type_of(parent)
            if (
                name in _names.LOG_METHODS
                or name.startswith("assert")
                or _types.is_error(outcome)
                or _types.is_never(outcome)
                or (is_early_return and child is not parent.args[0])
            ):
                return True
    return False


# Truth


def _tests_each_item(node: Node, call: Node, scope: Scope) -> bool:
    if not isinstance(call, CallExpr) or node is call.callee:
        return False
    callee = scope.callee_of(call)
    filters = callee == "builtins.filter" and scope.name_of(call.args[0]) == "builtins.None"
    return filters or callee in _names.TEST_TRUTH_OF_ITEMS


def _truth(node: Node, type_: Type | None, scope: Scope) -> str | None:
    if isinstance(node, CallExpr) and _types.is_coroutine(type_):
        return f"This has not finished, so it is always true; await it, and {_HOW}"
    statement = next(p for _, p in scope.outwards(node) if isinstance(p, nodes.Statement))
    # An Error fails an assert, as it should. But so does OK.
    is_asserted = isinstance(statement, nodes.AssertStmt) and _types.is_value_or_error(type_)
    if _types.can_be_error(type_) and not is_asserted:
        return f"This may be an Error, which is neither true nor false; {_HOW}"
    return None


# Comparisons


def _compares_with_value(node: Node, comparison: ComparisonExpr, scope: Scope) -> bool:
    type_ = scope.type_of(node)
    # `Error | None` and `Status | None` are meant to be compared with None.
    is_optional = _types.can_be_none(type_) and not _types.is_value_or_error(type_)
    for operator, left, right in comparison.pairwise():
        other = scope.type_of(right if node is left else left)
        if operator in ("in", "not in") and node is left:
            others: list[Type | None] = [*_types.contents(other)]
        elif operator in ("==", "!=", "is", "is not") and node in (left, right):
            others = [other]
        else:
            continue  # mypy reports the rest
        is_status = any(_types.can_be(each, _names.ERROR | _names.OK) for each in others)
        if not is_status and not (is_optional and _types.can_be_none(other)):
            return _types.can_be_error(type_)
    return False


def _is_futile_test_for_none(node: Node, comparison: ComparisonExpr, scope: Scope) -> bool:
    type_ = scope.type_of(node)
    names_none = any(scope.name_of(each) == "builtins.None" for each in comparison.operands)
    return names_none and not _types.can_be_none(type_) and not _types.is_vague(type_)


def _matches_errors_as_values(match: nodes.MatchStmt, scope: Scope) -> bool:
    type_ = scope.type_of(match.subject)
    classes = [name for pattern in match.patterns for name in classes_matched(pattern)]
    if names_error(classes) or not _types.is_value_or_error(type_):
        return False
    default = alternatives(match.patterns[-1])[-1]
    if isinstance(default, patterns.AsPattern):
        # A default that binds a name is judged by how that is used. One that fails is safe.
        last = match.bodies[-1].body[-1]
        outcome = scope.type_of(getattr(last, "expr", None))
        fails = (
            type(last) is nodes.RaiseStmt or _types.is_error(outcome) or _types.is_never(outcome)
        )
        if default.name is not None or fails:
            return False
    return _types.has_values_beyond(type_, classes)


def _is_check(read: Node, scope: Scope) -> bool:
    """Return whether this read tells an Error from a value, or leaves that to others."""
    user = scope.parents[read]
    callee = scope.callee_of(user)
    wanted = parameter_types(user, scope).get(read, []) if isinstance(user, CallExpr) else []
    return (
        _names.package_of(callee) == "statusor"
        or any(map(_types.mentions_error, wanted))
        or (is_item(read, user) and scope.can_fail(user))
        or callee in _names.TYPE_TESTS
        or isinstance(
            user, nodes.ReturnStmt | nodes.YieldExpr | nodes.MatchStmt | nodes.AssignmentStmt
        )
        or error_test(user, scope) is not None
    )


# Any and object


def _is_hidden(node: Node, scope: Scope, last_check: _Places) -> bool:
    """Return whether, from here on, the value is known only by a type that shows no Error."""
    parent = scope.parents[node]
    if isinstance(parent, CallExpr):
        wanted = parameter_types(parent, scope).get(node, [])
        return (
            bool(wanted)
            and all(map(_types.hides_error, wanted))
            and not _takes_errors(parent, scope)
        )
    if _is_part(node, parent):
        user = next(p for child, p in scope.outwards(node) if not _is_part(child, p))
        is_welcome = isinstance(user, CallExpr) and _takes_errors(user, scope)
        # mypy gives no type to the generator inside a comprehension.
        container = scope.type_of(parent) or scope.type_of(scope.parents[parent])
        return _types.hides_error(container) and not is_welcome
    if isinstance(parent, nodes.AssignmentStmt) and node is parent.rvalue:
        target = parent.lvalues[0]
        if isinstance(target, nodes.IndexExpr):
            return _types.hides_error(scope.type_of(target.base))
        is_discarded = isinstance(target, nodes.NameExpr) and target.name == "_"
        is_checked = last_check.get(variable_of(target), (0, 0)) > _place(node)
        return _types.hides_error(scope.type_of(target)) and not is_discarded and not is_checked
    if isinstance(parent, nodes.ReturnStmt | nodes.YieldExpr):
        is_seen = scope.can_return_error or scope.is_under(_names.THROWS)
        return _types.hides_error(scope.declared_result) and not is_seen
    return False


def _is_part(node: Node, whole: Node) -> bool:
    return node is not whole.cond if type(whole) is nodes.ConditionalExpr else is_item(node, whole)


@lru_cache(maxsize=8)  # it is asked for each argument in turn
def _takes_errors(call: CallExpr, scope: Scope) -> bool:
    callee = scope.callee_of(call)
    if call.analyzed or callee in _names.TAKE_ANYTHING or _names.package_of(callee) == "statusor":
        return True
    if any(
        each.type_is or each.type_guard for each in _types.signatures(scope.type_of(call.callee))
    ):
        return True
    # `partial(report, result)` and `Thread(target=report, args=[result])` only hand it on.
    return any(
        _types.mentions_error(parameter)
        for argument in call.args
        for signature in _types.signatures(scope.type_of(argument))
        for parameter in signature.arg_types
    )


def _would_be_missed(node: Node, scope: Scope, flow: Flow) -> bool:
    """A status or a task is not taken for a value, so it counts only if nothing else reads it."""
    type_ = scope.type_of(node)
    if isinstance(node, nodes.ConditionalExpr):
        return any(_would_be_missed(each, scope, flow) for each in (node.if_expr, node.else_expr))
    if _types.logs_its_own_error(type_) or _types.holds(type_, _types.is_error):
        return False
    is_task = _types.holds(type_, _types.is_awaitable)
    if _types.holds(type_, _types.is_value_or_error) and not is_task:
        return True
    if (variable := variable_of(node)) is None:
        return scope.callee_of(scope.parents[node]) != "builtins.getattr"
    return bool(flow.sources(node)) and flow.variables.read_counts[variable] == 1
