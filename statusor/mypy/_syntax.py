"""The shape of mypy's syntax tree. Its compiled visitors cannot be subclassed."""

from collections.abc import Hashable, Iterable, Iterator

from mypy import nodes
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Expression, MemberExpr, NameExpr, Node

# Each kind of node's children in its own scope, in the order in which they run.
_CHILDREN = {
    "Block": "body",
    "ClassDef": "decorators",
    "Decorator": "original_decorators func",
    "OverloadedFuncDef": "items impl",
    "FuncDef": "arguments",
    "LambdaExpr": "arguments",
    "Argument": "initializer",
    "ExpressionStmt": "expr",
    "AssignmentStmt": "rvalue lvalues",
    "OperatorAssignmentStmt": "lvalue rvalue",
    "ReturnStmt": "expr",
    "AssertStmt": "expr msg",
    "DelStmt": "expr",
    "RaiseStmt": "expr from_expr",
    "IfStmt": "expr body else_body",
    "WhileStmt": "expr body else_body",
    "ForStmt": "expr index body else_body",
    "TryStmt": "body types handlers else_body finally_body",
    "WithStmt": "expr target body",
    "MatchStmt": "subject guards bodies",
    "CallExpr": "callee args",
    "MemberExpr": "expr",
    "IndexExpr": "base index",
    "SliceExpr": "begin_index end_index stride",
    "UnaryExpr": "expr",
    "OpExpr": "left right",
    "ComparisonExpr": "operands",
    "ConditionalExpr": "cond if_expr else_expr",
    "AssignmentExpr": "value target",
    "AwaitExpr": "expr",
    "YieldExpr": "expr",
    "YieldFromExpr": "expr",
    "StarExpr": "expr",
    "ListExpr": "items",
    "TupleExpr": "items",
    "SetExpr": "items",
    "DictExpr": "items",
    "TemplateStrExpr": "items",
    "GeneratorExpr": "sequences indices condlists left_expr",
    "ListComprehension": "generator",
    "SetComprehension": "generator",
    "DictionaryComprehension": "sequences indices condlists key value",
}
# By name, since an older mypy lacks some of the classes.
_ATTRIBUTES = {getattr(nodes, name, None): names.split() for name, names in _CHILDREN.items()}
PARENT_KINDS = frozenset(_ATTRIBUTES)
COMPREHENSIONS = (nodes.GeneratorExpr, nodes.DictionaryComprehension)
_DISPLAYS = (nodes.ListExpr, nodes.TupleExpr, nodes.SetExpr, nodes.DictExpr, nodes.StarExpr)


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for attribute in _ATTRIBUTES.get(type(node), ()):
        value = getattr(node, attribute)
        if type(value) is list:
            _flatten(value, found)
        elif value is not None:
            found.append(value)
    return found


def _flatten(values: Iterable[object], found: list[Node]) -> None:
    for value in values:
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is list or type(value) is tuple:
            _flatten(value, found)


def within(root: Node) -> Iterator[Node]:
    """Yield a node and all below it in the same scope."""
    yield root
    for child in children(root):
        yield from within(child)


def items_of(node: Node) -> list[Node] | None:
    """Return what a display or a comprehension puts into its container, or None for the rest."""
    if isinstance(node, nodes.ListComprehension | nodes.SetComprehension):
        return [node.generator]
    if isinstance(node, nodes.GeneratorExpr):
        return [node.left_expr]
    if isinstance(node, nodes.DictionaryComprehension):
        return [*filter(None, [node.key, node.value])]
    return children(node) if isinstance(node, _DISPLAYS) else None


def is_item(node: Node, container: Node) -> bool:
    """Like `node in items_of(container)`, and as quick for a long display."""
    return isinstance(container, _DISPLAYS) or node in (items_of(container) or ())


def variable_of(node: Node | None) -> Hashable:
    """Return what all mentions of one variable, `self.attribute` or `items[0]` have in common."""
    if isinstance(node, nodes.AssignmentExpr):
        node = node.target
    if isinstance(node, NameExpr):
        return node.node
    return literal_hash(node) if isinstance(node, MemberExpr | nodes.IndexExpr) else None


def method_called(node: Node | None) -> str:
    callee = node.callee if isinstance(node, CallExpr) else None
    return callee.name if isinstance(callee, MemberExpr) else ""


def operands(call: CallExpr) -> list[Expression]:
    """Return a call's arguments, after the object whose method it is."""
    return [call.callee.expr, *call.args] if isinstance(call.callee, MemberExpr) else call.args
