"""What a condition or a pattern says about a possible Error."""

from collections.abc import Hashable
from typing import NamedTuple

from mypy import nodes, patterns
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Node

from . import _names, _types
from ._scopes import Scope
from ._syntax import COMPREHENSIONS, within


class ErrorTest(NamedTuple):
    result: Node
    is_true_of_errors: bool


def error_test(test: Node, scope: Scope) -> ErrorTest | None:
    """Recognize a condition that tells errors from the rest."""
    if isinstance(test, CallExpr) and test.args:
        callee = scope.callee_of(test)
        is_instance = (
            callee == "builtins.isinstance" and scope.name_of(test.args[-1]) in _names.ERROR
        )
        return ErrorTest(test.args[0], True) if is_instance or callee in _names.IS_ERROR else None
    if isinstance(test, nodes.MemberExpr) and test.name == "ok" and scope.can_fail(test.expr):
        return ErrorTest(test.expr, False)
    if isinstance(test, nodes.ComparisonExpr) and test.operators[0] in ("is", "is not", "==", "!="):
        return _compared(
            test.operands[0], test.operands[1], test.operators[0] in ("is", "=="), scope
        )
    return None


def _compared(left: Node, right: Node, is_same: bool, scope: Scope) -> ErrorTest | None:
    name, type_ = scope.name_of(right), scope.type_of(left)
    if (
        name in _names.ERROR
        and isinstance(left, CallExpr)
        and scope.callee_of(left) == "builtins.type"
    ):
        return ErrorTest(left.args[0], is_same)
    is_optional_error = name == "builtins.None" and not _types.has_values_beyond(type_, [name])
    if _types.can_be_error(type_) and (name in _names.OK_ITSELF or is_optional_error):
        return ErrorTest(left, not is_same)
    return None


def partial_type_test(test: Node, scope: Scope) -> Node | None:
    """Return what `isinstance` tests, if an Error and some value would both fail the test."""
    if not isinstance(test, CallExpr) or scope.callee_of(test) != "builtins.isinstance":
        return None
    result, type_ = test.args[0], scope.type_of(test.args[0])
    classes = [node.fullname for node in within(test.args[-1]) if isinstance(node, nodes.RefExpr)]
    is_partial = _types.is_value_or_error(type_) and _types.has_values_beyond(type_, classes)
    return result if is_partial and not names_error(classes) else None


def condition_of(test: nodes.Expression) -> tuple[Hashable, bool]:
    """Return what equal tests share, or None if this one calls something, and False after `not`."""
    if isinstance(test, nodes.UnaryExpr) and test.op == "not":
        condition, is_positive = condition_of(test.expr)
        return condition, not is_positive
    return literal_hash(test), True


def names_error(classes: list[str]) -> bool:
    return any(_names.short(name) in _names.ERROR for name in classes)


def alternatives(pattern: patterns.Pattern) -> list[patterns.Pattern]:
    """Look through `|` and `as`."""
    if isinstance(pattern, patterns.OrPattern):
        return [each for part in pattern.patterns for each in alternatives(part)]
    if isinstance(pattern, patterns.AsPattern) and pattern.pattern is not None:
        return alternatives(pattern.pattern)
    return [pattern]


def classes_matched(pattern: patterns.Pattern) -> list[str]:
    """Return the full names of the classes that a pattern tests for."""
    found = []
    for each in alternatives(pattern):
        if isinstance(each, patterns.ClassPattern):
            found.append(each.class_ref.fullname)
        elif isinstance(each, patterns.SingletonPattern) and each.value is None:
            found.append("builtins.None")
    return found


def is_truth_test(child: Node, parent: Node, scope: Scope) -> bool:
    if isinstance(parent, nodes.OpExpr):
        is_tested = child is parent.left or is_truth_test(parent, scope.parents[parent], scope)
        return parent.op in ("and", "or") and is_tested
    if isinstance(parent, nodes.UnaryExpr):
        return parent.op == "not"
    if isinstance(parent, nodes.ConditionalExpr):
        return child is parent.cond
    if isinstance(parent, nodes.AssertStmt):
        return child is parent.expr
    if isinstance(parent, nodes.MatchStmt):
        return child is not parent.subject
    if isinstance(parent, COMPREHENSIONS):
        return any(child in conditions for conditions in parent.condlists)
    is_head = isinstance(parent, nodes.IfStmt | nodes.WhileStmt)
    return is_head or scope.callee_of(parent) == "builtins.bool"
