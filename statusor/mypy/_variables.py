"""Where one scope puts possible Errors into variables, and where it reads them."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from mypy import nodes
from mypy.nodes import CallExpr, Expression, IndexExpr, MemberExpr, NameExpr, Node
from mypy.types import Type

from . import _names, _types
from ._conditions import is_truth_test
from ._scopes import Scope
from ._syntax import COMPREHENSIONS, method_called, variable_of

_SEQUENCES = (nodes.TupleExpr, nodes.ListExpr)
_CAN_STORE = {
    *COMPREHENSIONS,
    nodes.AssignmentStmt,
    nodes.AssignmentExpr,
    nodes.OperatorAssignmentStmt,
    nodes.ForStmt,
    nodes.WithStmt,
    nodes.DelStmt,
    CallExpr,
}
# What a future offers that does not tell how it ended.
_BLIND_TO_OUTCOME = ("done", "running", "cancelled", "exception", "get_name", "set_name")


@dataclass(frozen=True, eq=False)
class Assignment:
    """A possible Error goes into a local."""

    target: NameExpr
    # It is this expression's value, or a part of it.
    source: Node
    type: Type | None
    is_whole: bool = False
    # Whether it joins what the variable holds, as with `results.append(save())`.
    adds: bool = False

    @property
    def variable(self) -> Hashable:
        return self.target.node


class Read(Enum):
    # Anything that may look at the Error, or pass it on.
    FULL = auto()
    # `len(results)` or `sorted(by_name)` sees no Error, but a path may rightly end on it.
    SIZE = auto()
    # `pair[0]` and `task.done()` see another part.
    BLIND = auto()

    @property
    def may_decide(self) -> bool:
        return self is not Read.BLIND


class Variables:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        # By the node after which each takes effect.
        self.assignments: dict[Node, Assignment] = {}
        self.writes: dict[Node, Hashable] = {}
        self.reads: dict[Node, Read] = {}
        # The locals that were only ever given a new container, which nothing else can hold.
        self._aliases: set[Hashable] = set()
        self._own: set[Hashable] = set()
        statements = [node for node in scope.nodes if type(node) in _CAN_STORE]
        for node in statements:
            for target, source, is_whole in _bindings(node):
                self._bind(target, source, is_whole)
        for node in statements:
            self._add(node)
        followed = {variable_of(node) for node in scope.results}
        followed |= {assignment.variable for assignment in self.assignments.values()}
        self.writes = {node: name for node, name in self.writes.items() if name in followed}
        for node in scope.nodes:
            variable = variable_of(node)
            if variable is not None and variable in followed and self._is_read(node):
                self.reads[node] = self._kind_of_read(node)
        self.read_counts = Counter(
            variable_of(node) for node, kind in self.reads.items() if kind is Read.FULL
        )

    def _bind(self, target: Node, source: Node | None, is_whole: bool) -> None:
        if isinstance(target, _SEQUENCES):
            parts = source.items if is_whole and isinstance(source, _SEQUENCES) else []
            if len(parts) == len(target.items) and not _has_star([*parts, *target.items]):
                for item, part in zip(target.items, parts, strict=True):
                    self._bind(item, part, True)
            else:
                for item in target.items:
                    self._bind(item, source, False)
        elif isinstance(target, nodes.StarExpr):
            self._bind(target.expr, source, False)
        elif (variable := variable_of(target)) is not None:
            self.writes[target] = variable
            is_new = isinstance(source, nodes.ListExpr | nodes.SetExpr | nodes.DictExpr) or (
                isinstance(source, CallExpr) and not source.args and not method_called(source)
            )
            (self._own if is_whole and is_new else self._aliases).add(variable)
            if source is not None and isinstance(target, NameExpr) and _is_local(target):
                type_ = self._type_given(target, source, is_whole)
                if _types.holds_error(type_):
                    self.assignments[target] = Assignment(target, source, type_, is_whole)

    def _type_given(self, target: NameExpr, source: Node, is_whole: bool) -> Type | None:
        scope = self._scope
        if is_whole:
            return scope.type_of(source) if scope.can_fail(source) else None
        # mypy types `_` as Any.
        if target.name == "_" and isinstance(
            scope.parents[target], (nodes.ForStmt, *COMPREHENSIONS)
        ):
            return next(iter(_types.contents(scope.type_of(source))), None)
        return scope.type_of(target)

    def _add(self, node: Node) -> None:
        container, item = _addition(node)
        variable = variable_of(container)
        is_own = variable in self._own and variable not in self._aliases
        if is_own and item is not None and _is_local(container) and self._scope.can_fail(item):
            assert isinstance(container, NameExpr)
            self.writes[node] = variable
            type_ = self._scope.type_of(item)
            self.assignments[node] = Assignment(container, item, type_, adds=True)

    def _is_read(self, node: Node) -> bool:
        if isinstance(node, nodes.AssignmentExpr):
            return not isinstance(self._scope.parents[node], nodes.ExpressionStmt)
        return node not in self.writes

    def _kind_of_read(self, node: Node) -> Read:
        scope = self._scope
        parent, type_ = scope.parents[node], scope.type_of(node)
        if type_ is None or _types.can_be_error(type_):
            return Read.FULL
        if _addition(parent)[0] is node or _addition(scope.parents.get(parent))[0] is node:
            return Read.BLIND
        if isinstance(parent, IndexExpr | MemberExpr) and selects_other_part(node, parent, scope):
            return Read.BLIND
        if _types.is_awaitable(type_):
            is_blind = isinstance(parent, MemberExpr) and parent.name in _BLIND_TO_OUTCOME
            is_key = isinstance(parent, IndexExpr) and parent.index is node
            return Read.SIZE if is_blind or is_key else Read.FULL
        if _reads_only_keys(node, parent, scope):
            return Read.SIZE
        is_size = scope.callee_of(parent) == "builtins.len" or is_truth_test(node, parent, scope)
        # The size of a list of nothing but errors says that there was one.
        if is_size and not any(map(_types.is_error, _types.contents(type_))):
            return Read.SIZE
        return Read.FULL


def _reads_only_keys(node: Node, user: Node, scope: Scope) -> bool:
    type_ = scope.type_of(node)
    if not _types.is_mapping(type_) or any(map(_types.holds_error, _types.contents(type_)[:1])):
        return False
    return (
        scope.callee_of(user) in _names.COLLECT_ITEMS
        or isinstance(user, nodes.ForStmt)
        or (isinstance(user, nodes.ComparisonExpr) and user.operators[0] in ("in", "not in"))
        or (isinstance(user, MemberExpr) and user.name == "keys")
    )


def selects_other_part(whole: Node, selection: Node, scope: Scope) -> bool:
    """Return whether `selection` takes a part of a tuple or a dict that can hold no Error."""
    if isinstance(selection, IndexExpr):
        selects = selection.base is whole
    else:
        selects = isinstance(selection, MemberExpr) and _types.is_tuple(scope.type_of(whole))
    part = scope.type_of(selection)
    is_other = part is not None and not _types.mentions_error(part) and not _types.is_vague(part)
    return selects and is_other and scope.can_fail(whole) and not _types.signatures(part)


def _bindings(node: Node) -> Iterator[tuple[Node, Node | None, bool]]:
    """Yield each target that a node binds, its source, and whether it gets the whole source."""
    if isinstance(node, nodes.AssignmentStmt):
        if not isinstance(node.rvalue, nodes.TempNode):  # as in `status: Status`
            # In `self.last = status = save()`, the other target keeps it.
            source = node.rvalue if len(node.lvalues) == 1 else None
            yield from ((target, source, True) for target in node.lvalues)
    elif isinstance(node, nodes.AssignmentExpr):
        yield node.target, node.value, True
    elif isinstance(node, nodes.ForStmt):
        yield node.index, node.expr, False
    elif isinstance(node, COMPREHENSIONS):
        yield from ((t, s, False) for t, s in zip(node.indices, node.sequences, strict=True))
    elif isinstance(node, nodes.WithStmt):
        yield from ((t, s, False) for t, s in zip(node.target, node.expr, strict=True) if t)
    elif isinstance(node, nodes.DelStmt):
        yield node.expr, None, False


def _addition(node: Node | None) -> tuple[Node | None, Node | None]:
    """Return the container and the item of `x.append(item)`, `x[key] = item` or `x += item`."""
    if isinstance(node, CallExpr) and isinstance(node.callee, MemberExpr):
        if node.callee.name in _names.ADD_METHODS and node.args:
            return node.callee.expr, node.args[-1]
    elif isinstance(node, nodes.AssignmentStmt):
        if isinstance(target := node.lvalues[0], IndexExpr) and len(node.lvalues) == 1:
            return target.base, node.rvalue
    elif isinstance(node, nodes.OperatorAssignmentStmt):
        return node.lvalue, node.rvalue
    return None, None


def _has_star(items: list[Expression]) -> bool:
    return any(isinstance(item, nodes.StarExpr) for item in items)


def _is_local(node: Node | None) -> bool:
    return isinstance(node, NameExpr) and node.kind == nodes.LDEF
