"""Whether an expression is turned into text. mypy reads `f"{x}"` as `"{:{}}".format(x, "")`."""

import re
from string import Formatter

from mypy import nodes
from mypy.nodes import CallExpr, MemberExpr, Node, StrExpr

from . import _names, _types
from ._scopes import Scope

_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?[-+ #0-9.]*([a-zA-Z%])")


def conversion_of(node: Node, scope: Scope) -> str | None:
    """Return "r" where `node` is shown by its repr, "s" for other text, or else None."""
    parent = scope.parents[node]
    if isinstance(parent, CallExpr) and node is not parent.callee:
        if scope.callee_of(parent) in _names.MAKE_TEXT:
            return _in_braces(parent, node)
        is_mapped = scope.callee_of(parent) == "builtins.map"
        return "s" if is_mapped and scope.name_of(parent.args[0]) in _names.MAKE_TEXT else None
    given = parent if isinstance(parent, nodes.TupleExpr | nodes.DictExpr) else node
    operation = scope.parents[given]
    if not isinstance(operation, nodes.OpExpr) or operation.op != "%" or given is operation.left:
        return None
    if not isinstance(operation.left, StrExpr):
        return "s" if _types.can_be(scope.type_of(operation.left), ["builtins.str"]) else None
    if isinstance(node, nodes.TupleExpr | nodes.DictExpr):
        return "r"  # each of its items is judged
    fields = [each for each in _PERCENT_FIELD.findall(operation.left.value) if each != "%"]
    if isinstance(given, nodes.TupleExpr) and len(given.items) == len(fields):
        fields = [field for field, item in zip(fields, given.items, strict=True) if item is node]
    return "r" if {"r", "a"} & set(fields) else "s"


def _in_braces(call: CallExpr, node: Node) -> str:
    template = call.callee.expr if isinstance(call.callee, MemberExpr) else None
    if not isinstance(template, StrExpr):
        return "s"
    try:
        fields = [field for field in Formatter().parse(template.value) if field[1] is not None]
    except ValueError:  # which mypy reports
        return "s"
    keys = {
        name or str(position)
        for position, (name, argument) in enumerate(zip(call.arg_names, call.args, strict=True))
        if argument is node
    }
    for position, (_, name, _, conversion) in enumerate(fields):
        if (name or str(position)) in keys and conversion not in ("r", "a"):
            return "s"
    return "r"
