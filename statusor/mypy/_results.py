"""Follows a call's result to where it is used: unused-status, unchecked-status, error-commits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mypy import nodes
from mypy.nodes import CallExpr, Expression, MemberExpr, NameExpr, Node
from mypy.types import Type

from . import _types
from ._findings import COMMITS, UNCHECKED, UNUSED, Finding
from ._locals import Binding
from ._names import CHECKS, TESTS, callee_of, name_of
from ._syntax import Syntax

_HOW_TO_USE = "check it, pass it to assign_or_return or return_if_error, or call ignore_error"
_HOW_TO_CHECK = "check it first with is_error, assign_or_return or value_or"
_DISPLAYS = (nodes.ListExpr, nodes.TupleExpr, nodes.SetExpr, nodes.DictExpr)
_COMPREHENSIONS = (nodes.GeneratorExpr, nodes.DictionaryComprehension)


def check_result(
    call: CallExpr, result: Type, syntax: Syntax, type_of: Callable[[Expression], Type | None]
) -> Iterator[Finding]:
    return _Flow(call, syntax, type_of).follow(call, result)


@dataclass
class _Flow:
    call: CallExpr
    syntax: Syntax
    type_of: Callable[[Expression], Type | None]
    # Set once the result has been followed into a local.
    local: Binding | None = None

    def follow(self, node: Node, type_: Type) -> Iterator[Finding]:
        """Climb from `node` while the value only passes through, then judge where it ends up."""
        in_container = False
        for child, parent in self.syntax.outwards(node):
            if isinstance(parent, nodes.AwaitExpr) and (outcome := _types.outcome_of(type_)):
                type_ = outcome
            elif _is_element(child, parent):
                in_container = True
            elif not in_container and (misuse := self._misuse(child, parent, type_)):
                yield Finding(UNCHECKED, child, misuse)
                return
            elif isinstance(parent, nodes.AssignmentExpr):
                self.local = self.local or Binding.of(parent, parent.target, self.syntax)
            elif not _passes_through(child, parent):
                break
        if isinstance(parent, nodes.ReturnStmt):
            if not in_container and _types.can_be_error(type_):
                yield from self._check_return(parent)
        elif _types.is_status_future(type_) and not isinstance(parent, nodes.AssignmentStmt):
            return  # left alone, it logs its own error
        elif isinstance(parent, nodes.ExpressionStmt):
            if self._is_lost() and (self.local is None or type(child) is not NameExpr):
                yield Finding(
                    UNUSED, node, f"This result can hold an Error, and is dropped; {_HOW_TO_USE}"
                )
        elif (
            isinstance(parent, nodes.AssignmentStmt) and len(parent.lvalues) == 1 and not self.local
        ):
            self.local = Binding.of(parent, parent.lvalues[0], self.syntax)
            yield from self._follow_local(parent.lvalues[0], None if in_container else type_)

    def _follow_local(self, name: Expression, type_: Type | None) -> Iterator[Finding]:
        if self.local is None or not isinstance(name, NameExpr):
            return
        if not self.local.reads or self.local.is_overwritten():
            fate = "is overwritten before it is read" if self.local.reads else "is never read"
            if type_ is None or not _types.is_status_future(type_):
                message = f'"{name.name}" can hold an Error, and {fate}; {_HOW_TO_USE}'
                yield Finding(UNUSED, self.call, message)
        elif type_ is not None and (first := self.local.first_read()) is not None:
            yield from self.follow(first, type_)
            if _types.can_be_error(type_):
                yield from self._check_guarded_return(first)

    def _is_lost(self) -> bool:
        """Return whether nothing else can read the error later."""
        if self.local is not None:
            return len(self.local.reads) <= 1 and not self._is_walrus()
        # `await asyncio.gather(*tasks)` only waits, if the tasks can be read afterwards.
        waits = callee_of(self.call).startswith("asyncio.")
        return not (waits and any(map(self._is_kept, self.call.args)))

    def _is_kept(self, argument: Expression) -> bool:
        if "statusor." not in str(self.type_of(argument)):  # a timeout, say
            return False
        if isinstance(argument, NameExpr) and argument.kind == nodes.LDEF:
            mentions = self.syntax.mentions(argument.node)
            return any(self.syntax.is_after(mention, self.call) for mention in mentions)
        return isinstance(argument, MemberExpr)

    def _is_walrus(self) -> bool:
        return any(isinstance(p, nodes.AssignmentExpr) for _, p in self.syntax.outwards(self.call))

    def _misuse(self, child: Node, parent: Node, type_: Type) -> str | None:
        if _is_truth_test(child, parent) and _types.can_be_either(type_):
            return f"This may be an Error, which is neither true nor false; {_HOW_TO_CHECK}"
        if not _types.can_be_value_or_error(type_):
            return None
        if _is_formatted(child, parent):
            return f"This may be an Error, which would print as a value; {_HOW_TO_CHECK}, or add !r"
        if _is_compared_with_none(parent) and not self._is_checked_later():
            return f"This may be an Error, which is not None either; {_HOW_TO_CHECK}"
        return None

    def _is_checked_later(self) -> bool:
        users = map(self.syntax.parent, self.local.reads if self.local else ())
        return any(callee_of(user) in CHECKS or type(user) is nodes.MatchStmt for user in users)

    def _check_guarded_return(self, read: NameExpr) -> Iterator[Finding]:
        """Find `if is_error(result): return result`."""
        test = self.syntax.parent(read)
        branch = self.syntax.parent(test)
        if callee_of(test) in TESTS and isinstance(branch, nodes.IfStmt):
            assert isinstance(test, CallExpr)
            last = branch.body[0].body[-1]
            returned = last.expr if isinstance(last, nodes.ReturnStmt) else None
            tests_for_error = all(name_of(cls) == _types.ERROR for cls in test.args[1:])
            if tests_for_error and isinstance(returned, NameExpr) and returned.node is read.node:
                yield from self._check_return(last)

    def _check_return(self, statement: Node) -> Iterator[Finding]:
        for _, parent in self.syntax.outwards(statement):
            if isinstance(parent, nodes.WithStmt) and any(
                _types.is_transaction(self.type_of(manager)) for manager in parent.expr
            ):
                if not any(
                    isinstance(node, MemberExpr)
                    and node.name == "rollback"
                    and self.syntax.is_after(statement, node)
                    for node in self.syntax.within(parent)
                ):
                    yield Finding(
                        COMMITS,
                        statement,
                        "Returning an Error here commits the transaction; leave with "
                        "assign_or_return, return_if_error or return_error, which roll it back",
                    )
                return


def _is_element(child: Node, parent: Node) -> bool:
    if isinstance(parent, nodes.GeneratorExpr):
        return child is parent.left_expr
    if isinstance(parent, nodes.DictionaryComprehension):
        return child is parent.value
    return isinstance(parent, (*_DISPLAYS, nodes.ListComprehension, nodes.SetComprehension))


def _passes_through(child: Node, parent: Node) -> bool:
    if isinstance(parent, nodes.OpExpr):
        return parent.op in ("and", "or") and child is parent.right
    return isinstance(parent, nodes.ConditionalExpr) and child is not parent.cond


def _is_truth_test(child: Node, parent: Node) -> bool:
    if isinstance(parent, nodes.OpExpr):
        return parent.op in ("and", "or") and child is parent.left
    if isinstance(parent, nodes.UnaryExpr):
        return parent.op == "not"
    if isinstance(parent, nodes.ConditionalExpr):
        return child is parent.cond
    if isinstance(parent, nodes.AssertStmt):
        return child is parent.expr
    if isinstance(parent, nodes.MatchStmt):
        return child is not parent.subject
    if isinstance(parent, _COMPREHENSIONS):
        return any(child in conditions for conditions in parent.condlists)
    return (
        isinstance(parent, nodes.IfStmt | nodes.WhileStmt) or callee_of(parent) == "builtins.bool"
    )


def _is_compared_with_none(parent: Node) -> bool:
    return isinstance(parent, nodes.ComparisonExpr) and any(
        name_of(operand) == "builtins.None" for operand in parent.operands
    )


def _is_formatted(child: Node, parent: Node) -> bool:
    """mypy reads `f"{x}"` as `"{:{}}".format(x, "")`."""
    if not isinstance(parent, CallExpr) or not isinstance(parent.callee, MemberExpr):
        return False
    template = parent.callee.expr
    return isinstance(template, nodes.StrExpr) and template.value in ("{:{}}", "{!s:{}}")
