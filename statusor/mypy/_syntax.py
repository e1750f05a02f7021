"""A module as a list of scopes, whose nodes know their parents, their types and their names.

mypy's nodes know no parent, and its compiled visitors cannot be subclassed.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from mypy import nodes
from mypy.argmap import map_actuals_to_formals
from mypy.literals import literal_hash
from mypy.nodes import CallExpr, Expression, FuncItem, MemberExpr, MypyFile, NameExpr, Node, RefExpr
from mypy.types import AnyType, CallableType, Instance, Type, TypeOfAny, get_proper_type

from . import _names, _types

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
    is_method = isinstance(node, CallExpr) and isinstance(node.callee, MemberExpr)
    return node.callee.name if is_method else ""  # type: ignore[union-attr]


def operands(call: CallExpr) -> list[Expression]:
    """Return a call's arguments, after the object whose method it is."""
    return [call.callee.expr, *call.args] if isinstance(call.callee, MemberExpr) else call.args


class Module:
    """A module that mypy has checked."""

    def __init__(self, tree: MypyFile, types: Mapping[Any, Type]) -> None:
        self.tree, self.type_of = tree, types.get
        self.scope = Scope(self, tree, None)

    def type_or_declared(self, node: Node) -> Type | None:
        """The daemon checks a function again without its decorators, which then have no types."""
        if isinstance(node, CallExpr) and self.type_of(node) is None:
            return next(iter(_types.returns(self.type_or_declared(node.callee))), None)
        return self.type_of(node) or declared_type(node)

    def name_of(self, node: Node | None) -> str:
        """Return `package.name` for a function, a class or a method, under any import alias."""
        if isinstance(node, RefExpr) and node.fullname and not _is_untyped_import(node.node):
            return _names.short(node.fullname)
        if isinstance(node, MemberExpr):
            for owner in _types.members(self.type_or_declared(node.expr)):
                info = owner.type if isinstance(owner, Instance) else None
                if definer := info and info.get_containing_type_info(node.name):
                    return _names.short(f"{definer.fullname}.{node.name}")
        root = node
        while isinstance(root, MemberExpr):
            root = root.expr
        if isinstance(root, NameExpr) and _is_untyped_import(root.node):
            rest = f".{node.name}" if isinstance(node, MemberExpr) else ""
            return _names.short(self.imports.get(root.name, "") + rest)
        return ""

    @cached_property
    def given_to_propagates(self) -> set[Hashable]:
        """The functions and lambdas that stand in a call of `propagates`."""
        calls = (call for scope in [self.scope, *self.scope.descendants()] for call in scope.calls)
        given = (c.args[0] for c in calls if c.args and self.name_of(c.callee) in _names.PROPAGATES)
        return {getattr(function, "node", function) for function in given}

    @cached_property
    def imports(self) -> dict[str, str]:
        """Where each imported name comes from. For a library with no types, mypy forgets that."""
        origins: dict[str, str] = {}
        for statement in self.tree.imports:
            if isinstance(statement, nodes.ImportFrom):
                origins |= {new or old: f"{statement.id}.{old}" for old, new in statement.names}
            elif isinstance(statement, nodes.Import):
                origins |= {new or _names.package_of(old): old for old, new in statement.ids}
        return origins


def declared_type(node: Node) -> Type | None:
    return getattr(node.node, "type", None) if isinstance(node, RefExpr) else None


def _is_untyped_import(symbol: Node | None) -> bool:
    return isinstance(symbol, nodes.Var) and symbol.is_suppressed_import


def _body_of(owner: Node) -> nodes.Block:
    if isinstance(owner, MypyFile):
        return nodes.Block(owner.defs)
    assert isinstance(owner, FuncItem | nodes.ClassDef)
    return owner.body if isinstance(owner, FuncItem) else owner.defs


class Scope:
    """The code that one module, class, function or lambda runs itself."""

    def __init__(self, module: Module, node: Node, outer: "Scope | None") -> None:
        self.module, self.node, self.outer = module, node, outer
        self.type_of, self.name_of = module.type_of, module.name_of
        # mypy checks copies of a function that takes an AnyStr, and only they have types.
        self._checked = node.expanded[-1] if isinstance(node, FuncItem) and node.expanded else node
        self.body = _body_of(self._checked)
        # In the order in which they begin.
        self.nodes: list[Node] = [self.body]
        self.parents: dict[Node, Node] = {}
        self._add_children(self.body)
        self.calls = [node for node in self.nodes if type(node) is CallExpr]
        self._callees: dict[Node | None, str] = {c: self.name_of(c.callee) for c in self.calls}

    def _add_children(self, node: Node) -> None:
        for child in children(node):
            if child not in self.parents:  # an overload's last item may be its `impl` too
                self.nodes.append(child)
                self.parents[child] = node
                if type(child) in _ATTRIBUTES:
                    self._add_children(child)

    @cached_property
    def inner(self) -> list["Scope"]:
        kinds = (nodes.FuncDef, nodes.LambdaExpr, nodes.ClassDef)
        return [Scope(self.module, node, self) for node in self.nodes if type(node) in kinds]

    def descendants(self) -> Iterator["Scope"]:
        for scope in self.inner:
            yield scope
            yield from scope.descendants()

    def is_in_closure(self, variable: Hashable) -> bool:
        """Return whether a function around this one, or inside it, knows the variable too."""
        outer = [scope for scope in self.enclosing()[:-1] if isinstance(scope.node, FuncItem)]
        return variable in self._named_inside or any(variable in scope._named for scope in outer)

    @cached_property
    def _named(self) -> set[Hashable]:
        arguments = self._checked.arguments if isinstance(self._checked, FuncItem) else []
        names = {node.node for node in self.nodes if type(node) is NameExpr}
        return {*names, *(argument.variable for argument in arguments)}

    @cached_property
    def _named_inside(self) -> set[Hashable]:
        return {variable for scope in self.descendants() for variable in scope._named}

    @cached_property
    def fallible(self) -> list[Node]:
        """The expressions whose types mention Error, but for callees. Most functions have none."""
        callees, type_of = {call.callee for call in self.calls}, self.type_of
        return [
            node
            for node in self.nodes
            if (type_ := type_of(node)) is not None
            and node not in callees
            and _types.mentions_error(type_)
        ]

    @cached_property
    def results(self) -> list[Node]:
        """The expressions that can be or hold an Error."""
        return [node for node in self.fallible if self.can_fail(node)]

    def can_fail(self, node: Node | None) -> bool:
        return _types.holds_error(self.type_of(node)) and self._has_origin(node)

    def _has_origin(self, node: Node | None) -> bool:
        """In `return await wait_for(x)`, mypy may take an Error from the type that is wanted."""
        if isinstance(node, nodes.AwaitExpr):
            return self._has_origin(node.expr)
        if not isinstance(node, CallExpr) or not _names.is_standard(self.callee_of(node)):
            return True
        return any(
            _types.mentions_error(self.type_of(operand)) and self._has_origin(operand)
            for operand in operands(node)
        ) or _types.can_be_error(self.type_of(node))

    def callee_of(self, node: Node | None) -> str:
        return self._callees.get(node, "")

    def outwards(self, node: Node) -> Iterator[tuple[Node, Node]]:
        """Yield (child, parent), from `node` up to this scope's body."""
        while (parent := self.parents.get(node)) is not None:
            yield node, parent
            node = parent

    def enclosing(self) -> list["Scope"]:
        """Return this scope and those around it, outermost first."""
        return [*self.outer.enclosing(), self] if self.outer else [self]

    @cached_property
    def decorators(self) -> list[Expression]:
        """The function's decorators, innermost first."""
        holder = self.outer.parents[self.node] if self.outer else None
        return holder.original_decorators[::-1] if isinstance(holder, nodes.Decorator) else []

    def decorator_name(self, decorator: Node) -> str:
        return self.name_of(decorator.callee if isinstance(decorator, CallExpr) else decorator)

    def is_under(self, names: frozenset[str]) -> bool:
        return any(self.decorator_name(decorator) in names for decorator in self.decorators)

    def widens(self, decorator: Node) -> bool:
        """Return whether a decorator adds `| Error`, as `propagates` and `catches` do."""
        name = self.decorator_name(decorator)
        if _names.package_of(name) == "statusor":
            return name in _names.PROPAGATES | _names.CATCHES
        reference = decorator.callee if isinstance(decorator, CallExpr) else decorator
        symbol = getattr(reference, "node", None)
        if getattr(symbol, "is_argument", False) and not _types.returns(declared_type(reference)):
            return True  # it could be anything, as a test's fixture could
        results = _types.returns(declared_type(reference))
        results += [inner for result in results for inner in _types.returns(result)]
        return any(map(_types.mentions_error, results))

    @cached_property
    def declared_result(self) -> Type | None:
        """The annotation after `->`, if there is one."""
        function = self.node
        if not isinstance(function, nodes.FuncDef) or not isinstance(function.type, CallableType):
            return None
        result: Type = function.type.ret_type
        if function.is_coroutine and not function.is_async_generator:
            result = _types.contents(result)[0] if _types.is_coroutine(result) else result
        proper = get_proper_type(result)
        is_missing = isinstance(proper, AnyType) and proper.type_of_any == TypeOfAny.unannotated
        return None if is_missing else result

    @cached_property
    def can_return_error(self) -> bool:
        return _types.mentions_error(self.declared_result) or any(map(self.widens, self.decorators))


@lru_cache(maxsize=8)  # it is asked for each argument in turn
def parameter_types(call: CallExpr, scope: Scope) -> dict[Node, list[Type]]:
    """For each argument, return the type of its parameter in each signature that has one."""
    callee, unknown = scope.type_of(call.callee), AnyType(TypeOfAny.special_form)
    found: dict[Node, list[Type]] = {
        argument: [unknown] if _types.is_any(callee) else [] for argument in call.args
    }
    for signature in _types.signatures(callee):
        given = map_actuals_to_formals(
            call.arg_kinds,
            call.arg_names,
            signature.arg_kinds,
            signature.arg_names,
            lambda index: scope.type_of(call.args[index]) or unknown,
        )
        for type_, indexes in zip(signature.arg_types, given, strict=True):
            for index in indexes:
                found[call.args[index]].append(type_)
    return found
