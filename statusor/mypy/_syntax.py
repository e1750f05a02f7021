"""Where each node of a module stands. mypy's nodes know no parent, and its compiled visitors
cannot be subclassed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mypy import nodes
from mypy.nodes import CallExpr, FuncItem, MypyFile, NameExpr, Node

from ._names import callee_of

# Each kind of node's children, in the order in which they run.
_CHILDREN = {
    nodes.MypyFile: "defs",
    nodes.Block: "body",
    nodes.ClassDef: "decorators defs",
    nodes.Decorator: "original_decorators func",
    nodes.OverloadedFuncDef: "items impl",
    nodes.FuncDef: "arguments body",
    nodes.LambdaExpr: "arguments body",
    nodes.Argument: "initializer",
    nodes.ExpressionStmt: "expr",
    nodes.AssignmentStmt: "rvalue lvalues",
    nodes.OperatorAssignmentStmt: "lvalue rvalue",
    nodes.ReturnStmt: "expr",
    nodes.AssertStmt: "expr msg",
    nodes.DelStmt: "expr",
    nodes.RaiseStmt: "expr from_expr",
    nodes.IfStmt: "expr body else_body",
    nodes.WhileStmt: "expr body else_body",
    nodes.ForStmt: "expr index body else_body",
    nodes.TryStmt: "body types vars handlers else_body finally_body",
    nodes.WithStmt: "expr target body",
    nodes.MatchStmt: "subject guards bodies",
    nodes.CallExpr: "callee args",
    nodes.MemberExpr: "expr",
    nodes.IndexExpr: "base index",
    nodes.SliceExpr: "begin_index end_index stride",
    nodes.UnaryExpr: "expr",
    nodes.OpExpr: "left right",
    nodes.ComparisonExpr: "operands",
    nodes.ConditionalExpr: "cond if_expr else_expr",
    nodes.AssignmentExpr: "value target",
    nodes.AwaitExpr: "expr",
    nodes.YieldExpr: "expr",
    nodes.YieldFromExpr: "expr",
    nodes.StarExpr: "expr",
    nodes.ListExpr: "items",
    nodes.TupleExpr: "items",
    nodes.SetExpr: "items",
    nodes.DictExpr: "items",
    nodes.GeneratorExpr: "sequences indices condlists left_expr",
    nodes.ListComprehension: "generator",
    nodes.SetComprehension: "generator",
    nodes.DictionaryComprehension: "sequences indices condlists key value",
}
_ATTRIBUTES = {cls.__name__: names.split() for cls, names in _CHILDREN.items()}
_ATTRIBUTES["TemplateStrExpr"] = ["items"]  # which older mypys lack


class Syntax:
    def __init__(self, module: MypyFile) -> None:
        self.statements = module.defs
        self.nodes: list[Node] = []
        self._parents: dict[Node, Node] = {}
        self._scopes: dict[Node, Node] = {}
        self._starts: dict[Node, int] = {}
        self._ends: dict[Node, int] = {}
        self._mentions: dict[object, list[NameExpr]] = defaultdict(list)
        pending: list[tuple[Node, Node | None]] = [(module, module)]
        while pending:
            node, parent = pending.pop()
            if parent is None:
                self._ends[node] = len(self.nodes)
            elif node not in self._starts:
                self._parents[node], self._starts[node] = parent, len(self.nodes)
                self.nodes.append(node)
                if isinstance(node, NameExpr):
                    self._mentions[node.node].append(node)
                children = [getattr(node, n) for n in _ATTRIBUTES.get(type(node).__name__, ())]
                pending.append((node, None))
                pending += [(child, node) for child in reversed(list(_flatten(children)))]
        self._by_place: dict[object, CallExpr] = {}
        self.nonlocals: set[tuple[Node, str]] = set()
        self._calls: dict[str, list[CallExpr]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, CallExpr):
                self._calls[callee_of(node)].append(node)
                self._by_place[_place(node)] = node
            elif isinstance(node, nodes.NonlocalDecl):
                self.nonlocals.update((self.scope(node), name) for name in node.names)

    def __contains__(self, node: Node) -> bool:
        return node in self._starts

    def original(self, call: CallExpr) -> CallExpr | None:
        """mypy checks copies of a function that takes an AnyStr, and calls of its own making."""
        return call if call in self else self._by_place.get(_place(call))

    def parent(self, node: Node) -> Node:
        return self._parents[node]

    def outwards(self, node: Node) -> Iterator[tuple[Node, Node]]:
        """Yield (child, parent) from `node` up to the function, class or module that runs it."""
        while True:
            parent = self._parents[node]
            yield node, parent
            is_scope = isinstance(parent, FuncItem | nodes.ClassDef) and type(node) is nodes.Block
            if is_scope or isinstance(parent, MypyFile):
                return
            node = parent

    def scope(self, node: Node) -> Node:
        if node not in self._scopes:
            self._scopes[node] = [*self.outwards(node)][-1][1]
        return self._scopes[node]

    def within(self, node: Node) -> list[Node]:
        return self.nodes[self._starts[node] : self._ends[node]]

    def is_within(self, node: Node, outer: Node) -> bool:
        return self._starts[outer] <= self._starts[node] < self._ends[outer]

    def is_after(self, node: Node, earlier: Node) -> bool:
        return self._starts[node] >= self._ends[earlier]

    def calls(self, fullname: str, inside: Node) -> list[CallExpr]:
        return [call for call in self._calls.get(fullname, []) if self.is_within(call, inside)]

    def mentions(self, definition: object) -> list[NameExpr]:
        return self._mentions.get(definition, [])


def _place(call: CallExpr) -> object:
    return call.line, call.column, callee_of(call), type(call.callee), len(call.args)


def _flatten(value: Any) -> Iterator[Node]:
    for each in value:
        if isinstance(each, list | tuple):
            yield from _flatten(each)
        elif isinstance(each, Node):
            yield each
