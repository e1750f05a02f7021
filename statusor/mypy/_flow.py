"""Follows every path through one scope, and notes what becomes of each possible Error.

This is a forward analysis over sets of assignments. A set is an int with one bit for each member,
which keeps a long function cheap. Paths meet by union, and loops repeat until nothing changes.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mypy import nodes, patterns
from mypy.nodes import CallExpr, Node

from . import _names, _types
from ._conditions import classes_matched, condition_of, error_test, names_error, partial_type_test
from ._scopes import Scope
from ._syntax import children, method_called, variable_of
from ._variables import Assignment, Variables

# Stands among the variables for "no rollback since the last `with` began".
_TRANSACTION = "transaction"


class State(NamedTuple):
    """What may hold at one place. Where no path arrives, all three are empty."""

    # The assignments whose values the variables may have.
    current: int = 0
    # Those of them that nothing has looked at, on some path that has not failed anyway.
    unseen: int = 0
    # The variables that no check has shown to be free of an Error.
    doubtful: int = 0

    def __or__(self, other: "State") -> "State":
        return State(*map(int.__or__, self, other))

    def forgiven(self) -> "State":
        return self._replace(unseen=0)


_NOWHERE = State()


class Flow:
    """The outcome of following one scope."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.variables = Variables(scope)
        # The state just before each read of a variable, and at the end of each `return`.
        self.before: dict[Node, State] = defaultdict(State)
        # The assignments that some path overwrites unseen, and those that it leaves behind.
        self.overwritten = self.abandoned = 0
        self._bits: dict[Hashable, int] = {}
        # What flows back to the head of each loop.
        self._loops: dict[Node, State] = defaultdict(State)
        # The assignments that stand in a branch, by its condition and whether that holds there.
        self._made_when: dict[tuple[Hashable, bool], int] = defaultdict(int)
        self._of_variable: dict[Hashable, int] = defaultdict(int)
        # The statuses, as against values, if the function has a way to say that one has failed.
        self._actions = 0
        for assignment in self.variables.assignments.values():
            self._of_variable[assignment.variable] |= self.bit(assignment)
            is_value = _types.holds(assignment.type, _types.is_value_or_error)
            if scope.can_return_error and not is_value:
                self._actions |= self.bit(assignment)
        self._is_stable = False
        while not self._is_stable:
            self._follow_scope()

    def bit(self, member: Assignment | Hashable) -> int:
        return 1 << self._bits.setdefault(member, len(self._bits))

    def is_doubtful(self, node: Node) -> bool:
        """Return False for a variable that a check has cleared, which mypy's types may not show."""
        if node not in self.variables.reads:
            return True
        return bool(self.before[node].doubtful & self.bit(variable_of(node)))

    def is_rolled_back(self, statement: nodes.ReturnStmt) -> bool:
        return not self.before[statement].doubtful & self.bit(_TRANSACTION)

    def sources(self, read: Node) -> int:
        """Return the assignments whose value a read may find."""
        return self.before[read].current & self._of_variable[variable_of(read)]

    def unseen_sources(self, read: Node) -> int:
        return self.before[read].unseen & self._of_variable[variable_of(read)]

    def _follow_scope(self) -> None:
        self._is_stable = True
        self._state = State(doubtful=-1)  # every bit
        self._jumps: dict[str, State] = defaultdict(State)
        self._visit(self._scope.body)
        result = self._scope.declared_result
        may_be_none = result is None or _types.can_be_none(result) or _types.is_vague(result)
        # Otherwise mypy has shown that no path gets to the end, or has said that one does.
        if may_be_none or getattr(self._scope.node, "is_generator", False):
            self._jump("return")
        self.abandoned |= self._jumps["return"].unseen

    def _visit(self, *nodes_in_order: Node | None) -> None:
        for node in filter(None, nodes_in_order):
            if (special := _VISITORS.get(type(node))) is not None:
                special(self, node)
            else:
                self._visit(*children(node))
            if node in self.variables.writes:
                self._write(node)
            if node in self.variables.reads:
                self._read(node)

    # Variables

    def _read(self, node: Node) -> None:
        self.before[node] |= self._state
        if self.variables.reads[node].may_decide:
            mine = self._of_variable[variable_of(node)]
            self._state = self._state._replace(unseen=self._state.unseen & ~mine)

    def _write(self, node: Node) -> None:
        current, unseen, doubtful = self._state
        variable = self.variables.writes[node]
        assignment = self.variables.assignments.get(node)
        old = 0 if assignment and assignment.adds else self._of_variable[variable]
        new = self.bit(assignment) if assignment else 0
        self.overwritten |= unseen & old
        self._state = State(
            current & ~old | new, unseen & ~old | new, doubtful | self.bit(variable)
        )
        self._jumps["raise"] |= self._state.forgiven()  # as whatever comes next may

    def _cleared(self, state: State, result: Node) -> State:
        return state._replace(doubtful=state.doubtful & ~self.bit(variable_of(result)))

    def _failed(self, state: State, result: Node) -> State:
        """Once one error has been met, others may go. But a value's error may be mended with a
        default, and a failed action would then pass for success."""
        is_value = _types.is_value_or_error(self._scope.type_of(result))
        return state._replace(unseen=state.unseen & self._actions if is_value else 0)

    def _visit_CallExpr(self, call: CallExpr) -> None:
        self._visit(call.callee, *call.args)
        if call.args and self._scope.callee_of(call) in _names.LEAVE_ON_ERROR:
            self._state = self._cleared(self._state, call.args[0])
        elif method_called(call) in _names.ROLLBACK_METHODS:
            self._state = self._state._replace(doubtful=0)
        type_ = self._scope.type_of(call)
        if _types.is_never(type_):
            self._jump("raise")
        elif type_ is None or any(map(self._is_new_error, call.args)):
            # mypy has shown that no path gets here, or this one fails by `promise.set(an error)`.
            self._state = self._state.forgiven()

    def _is_new_error(self, node: Node) -> bool:
        return isinstance(node, CallExpr) and _types.is_error(self._scope.type_of(node))

    # Branches

    def _test(self, test: Node) -> tuple[State, State]:
        """Follow a condition, and return the states in which it is true and false."""
        if isinstance(test, nodes.UnaryExpr) and test.op == "not":
            yes, no = self._test(test.expr)
            return no, yes
        if isinstance(test, nodes.OpExpr) and test.op in ("and", "or"):
            yes, no = self._test(test.left)
            self._state = yes if test.op == "and" else no
            right_yes, right_no = self._test(test.right)
            return (right_yes, no | right_no) if test.op == "and" else (yes | right_yes, right_no)
        self._visit(test)
        state = self._state
        if (constant := self._constant(test)) is not None:
            return (state, _NOWHERE) if constant else (_NOWHERE, state)
        if (found := error_test(test, self._scope)) is not None:
            failed, cleared = self._failed(state, found.result), self._cleared(state, found.result)
            return (failed, cleared) if found.is_true_of_errors else (cleared, failed)
        if (result := partial_type_test(test, self._scope)) is not None:
            return state, state | State(unseen=self.unseen_sources(result))
        return state, state

    def _constant(self, test: Node) -> bool | None:
        if isinstance(test, nodes.IntExpr):
            return bool(test.value)
        name = test.fullname if isinstance(test, nodes.NameExpr) else ""
        return {"builtins.True": True, "builtins.False": False}.get(name)

    def _from(self, state: State, node: Node | None) -> State:
        """Follow `node` from `state`, and return the state at its end."""
        self._state = state
        self._visit(node)
        return self._state

    def _visit_Block(self, block: nodes.Block) -> None:
        if block.is_unreachable:  # as on another platform
            self._state = _NOWHERE
        else:
            self._visit(*block.body)

    def _visit_IfStmt(self, statement: nodes.IfStmt) -> None:
        yes, no = self._test(statement.expr[0])
        condition, is_positive = condition_of(statement.expr[0])
        end = self._branch(yes, statement.body[0], condition, is_positive)
        self._state = end | self._branch(no, statement.else_body, condition, not is_positive)

    def _branch(self, state: State, body: Node | None, condition: Hashable, holds: bool) -> State:
        """What was made under `if flag:` is not there to be lost where a later `if flag:` fails."""
        if condition is None:
            return self._from(state, body)
        possible = state.unseen & ~self._made_when[condition, not holds]
        end = self._from(state._replace(unseen=possible), body)
        self._made_when[condition, holds] |= end.current & ~state.current
        return end

    def _visit_ConditionalExpr(self, choice: nodes.ConditionalExpr) -> None:
        yes, no = self._test(choice.cond)
        self._state = self._from(yes, choice.if_expr) | self._from(no, choice.else_expr)

    def _visit_OpExpr(self, operation: nodes.OpExpr) -> None:
        if operation.op in ("and", "or"):
            yes, no = self._test(operation)
            self._state = yes | no
        else:
            self._visit(operation.left, operation.right)

    def _visit_AssertStmt(self, statement: nodes.AssertStmt) -> None:
        yes, no = self._test(statement.expr)
        self._from(no, statement.msg)
        self._state = yes

    def _visit_MatchStmt(self, match: nodes.MatchStmt) -> None:
        self._visit(match.subject)
        unmatched, end = self._cleared(self._state, match.subject), _NOWHERE
        for pattern, guard, body in zip(match.patterns, match.guards, match.bodies, strict=True):
            is_error = names_error(classes_matched(pattern))
            self._state = self._failed(unmatched, match.subject) if is_error else unmatched
            if guard is not None:
                self._state, no = self._test(guard)
                unmatched |= no
            end |= self._from(self._state, body)
        # A subject of one of these types is not used up by any list of cases.
        last, subject = match.patterns[-1], self._scope.type_of(match.subject)
        has_default = isinstance(last, patterns.AsPattern) and last.pattern is None
        falls_through = not has_default and _types.can_be(subject, ["builtins.str", "builtins.int"])
        self._state = end | (unmatched if falls_through else unmatched.forgiven())

    # Jumps

    def _jump(self, kind: str) -> None:
        self._jumps[kind] |= self._state.forgiven() if kind == "raise" else self._state
        self._state = _NOWHERE

    @contextmanager
    def _catching(self, *kinds: str) -> Iterator[dict[str, State]]:
        """Keep these kinds of jump from the code around, and give them to the caller."""
        outer = {kind: self._jumps.pop(kind, _NOWHERE) for kind in kinds}
        caught: dict[str, State] = {}
        yield caught
        caught |= {kind: self._jumps[kind] for kind in kinds}
        self._jumps |= outer

    def _visit_BreakStmt(self, statement: Node) -> None:
        self._jump("break")

    def _visit_ContinueStmt(self, statement: Node) -> None:
        self._jump("continue")

    def _visit_RaiseStmt(self, statement: nodes.RaiseStmt) -> None:
        self._visit(statement.expr, statement.from_expr)
        self._jump("raise")

    def _visit_ReturnStmt(self, statement: nodes.ReturnStmt) -> None:
        self._return(statement, statement.expr)

    def _return(self, statement: nodes.ReturnStmt, value: Node | None) -> None:
        if isinstance(value, nodes.ConditionalExpr):
            self._state, no = self._test(value.cond)
            self._return(statement, value.if_expr)
            self._state = no
            self._return(statement, value.else_expr)
            return
        self._visit(value)
        self.before[statement] |= self._state
        type_ = self._scope.type_of(value)
        is_unreachable = value is not None and (type_ is None or _types.is_never(type_))
        if _types.is_error(type_) or is_unreachable:  # one error is enough
            self._state = self._state.forgiven()
        self._jump("return")

    def _visit_WithStmt(self, statement: nodes.WithStmt) -> None:
        self._visit(*statement.expr, *statement.target)
        self._state |= State(doubtful=self.bit(_TRANSACTION))
        self._visit(statement.body)

    def _visit_TryStmt(self, statement: nodes.TryStmt) -> None:
        if statement.finally_body is None:
            self._try(statement)
            return
        with self._catching("raise", "return", "break", "continue") as jumps:
            self._try(statement)
        end = self._state
        for kind, state in jumps.items():
            if state != _NOWHERE:
                self._from(state, statement.finally_body)
                self._jump(kind)
        self._from(end, statement.finally_body)

    def _try(self, statement: nodes.TryStmt) -> None:
        start = self._state.forgiven()
        with self._catching("raise") as jumps:
            self._visit(statement.body)
        raised = start | jumps["raise"]
        self._jumps["raise"] |= raised
        end = self._from(self._state, statement.else_body)
        for handler in statement.handlers:
            end |= self._from(raised, handler)
        self._state = end

    # Loops

    def _visit_WhileStmt(self, loop: nodes.WhileStmt) -> None:
        head = self._state = self._state | self._loops[loop]
        self._state, done = self._test(loop.expr)
        broken = self._turn(loop, head)
        self._state = self._from(done, loop.else_body) | broken

    def _visit_ForStmt(self, loop: nodes.ForStmt) -> None:
        self._visit(loop.expr)
        skipped = self._state.forgiven() if self._surely_runs(loop.expr) else self._state
        head = self._state = self._state | self._loops[loop]
        self._visit(loop.index)
        broken = self._turn(loop, head)
        self._state = self._from(skipped | self._loops[loop], loop.else_body) | broken

    def _surely_runs(self, items: Node) -> bool:
        """A count of attempts, or a list that is written out, is taken not to be empty."""
        counts = self._scope.callee_of(items) in ("builtins.range", "itertools.count")
        return counts or isinstance(items, nodes.ListExpr | nodes.TupleExpr)

    def _turn(self, loop: nodes.WhileStmt | nodes.ForStmt, head: State) -> State:
        """Follow the body once, and return the state in which `break` leaves it."""
        with self._catching("break", "continue") as jumps:
            self._visit(loop.body)
        self._loops[loop] |= self._state | jumps["continue"]
        self._is_stable &= head | self._loops[loop] == head
        return jumps["break"]

    def _visit_GeneratorExpr(
        self, loop: nodes.GeneratorExpr | nodes.DictionaryComprehension
    ) -> None:
        for items, target, tests in zip(loop.sequences, loop.indices, loop.condlists, strict=True):
            self._visit(items, target, *tests)
        if isinstance(loop, nodes.GeneratorExpr):
            self._visit(loop.left_expr)
        else:
            self._visit(loop.key, loop.value)

    _visit_DictionaryComprehension = _visit_GeneratorExpr


# The method `_visit_X` follows a node of class X. Any other node just runs its children.
_VISITORS = {
    getattr(nodes, name.removeprefix("_visit_")): method
    for name, method in vars(Flow).items()
    if name.startswith("_visit_")
}
