"""Which parts of a statement or an expression Python always evaluates, and in what order."""

import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple


class Operand(NamedTuple):
    """A place in the tree that holds an expression: a field of a node, or an index of a list."""

    holder: Any
    key: str | int

    def get(self) -> ast.expr:
        holder, key = self
        node: ast.expr = holder[key] if isinstance(key, int) else getattr(holder, key)
        return node

    def set(self, node: ast.expr) -> None:
        if isinstance(self.key, int):
            self.holder[self.key] = node
        else:
            setattr(self.holder, self.key, node)


def operands(node: ast.AST) -> list[Operand]:
    """Return the expressions that `node` evaluates before it does anything else, in order."""
    match node:
        case ast.Name() | ast.Constant():
            return []
        case ast.Call(func=callee, args=arguments):
            if callee.lineno < (
                callee.end_lineno or 0
            ):  # setting it aside would move the call's line
                return [Operand(callee, "value")] if isinstance(callee, ast.Attribute) else []
            found = [Operand(node, "func"), *_items(arguments)]
            if len(found) > len(arguments):
                named = takewhile(lambda keyword: keyword.arg is not None, node.keywords)
                found += [Operand(keyword, "value") for keyword in named]
            return found
        case ast.BinOp():
            return [Operand(node, "left"), Operand(node, "right")]
        case ast.UnaryOp():
            return [Operand(node, "operand")]
        case ast.Compare():
            return [Operand(node, "left"), Operand(node.comparators, 0)]
        case ast.BoolOp():
            return [Operand(node.values, 0)]
        case ast.Subscript(slice=ast.Slice() | ast.Tuple()):  # a slice cannot be set aside
            return [Operand(node, "value")]
        case ast.Subscript():
            return [Operand(node, "value"), Operand(node, "slice")]
        case ast.Tuple() | ast.List():
            return list(_items(node.elts))
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return [Operand(each, index) for index in range(len(keys)) for each in (keys, values)]
        case ast.If() | ast.IfExp():
            return [Operand(node, "test")]
        case ast.For() | ast.AsyncFor():
            return [Operand(node, "iter")]
        case ast.With() | ast.AsyncWith():
            return [Operand(node.items[0], "context_expr")]
        case ast.Match():
            return [Operand(node, "subject")]
    has_value = isinstance(node, _VALUE_FIRST) and node.value is not None
    return [Operand(node, "value")] if has_value else []


_VALUE_FIRST = (
    *(ast.Expr, ast.Assign, ast.AnnAssign, ast.Return),
    *(ast.Attribute, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr),
)


def _items(nodes: list[ast.expr]) -> Iterator[Operand]:
    """Stop at a `*`, since unpacking runs the user's code between two operands."""
    for index, node in enumerate(nodes):
        if isinstance(node, ast.Starred):
            return
        yield Operand(nodes, index)
