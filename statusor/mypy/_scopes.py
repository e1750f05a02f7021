"""A checked module as a tree of scopes, which know each node's parent, type and name."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from itertools import compress
from typing import Any

from mypy import nodes
from mypy.argmap import map_actuals_to_formals
from mypy.nodes import CallExpr, Expression, FuncItem, MemberExpr, MypyFile, NameExpr, Node, RefExpr
from mypy.types import AnyType, CallableType, Instance, Type, TypeOfAny, get_proper_type

from . import _names, _types
from ._syntax import PARENT_KINDS, children, operands


class Module:
    """A module that mypy has checked."""

    def __init__(self, tree: MypyFile, types: Mapping[Any, Type]) -> None:
        self.tree, self.type_of = tree, types.get
        self.mentions_error = cache(_types.mentions_error)  # most types come up many times

    @cached_property
    def scopes(self) -> list["Scope"]:
        top = Scope(self, self.tree, None)
        return [top, *top.descendants()]

    def declared_type(self, node: Node) -> Type | None:
        """Return the type of a name or a method as it is written, with its type variables."""
        if isinstance(node, RefExpr) and node.node is not None:
            return getattr(node.node, "type", None)
        if isinstance(node, MemberExpr) and (definer := self._definer(node)):
            return definer.names[node.name].type
        return None

    def type_or_declared(self, node: Node) -> Type | None:
        """Some code has no types: what mypy takes to be unreachable, and in the daemon, the
        decorators of a function that it checks again."""
        if isinstance(node, CallExpr) and self.type_of(node) is None:
            return next(iter(_types.returns(self.type_or_declared(node.callee))), None)
        return self.type_of(node) or self.declared_type(node)

    def _definer(self, member: MemberExpr) -> nodes.TypeInfo | None:
        for owner in _types.members(self.type_or_declared(member.expr)):
            if isinstance(owner, Instance):
                return owner.type.get_containing_type_info(member.name)
        return None

    def name_of(self, node: Node | None) -> str:
        """Return `package.name` for a function, a class or a method, under any import alias."""
        if isinstance(node, RefExpr) and node.fullname and not is_untyped_import(node.node):
            return _names.short(node.fullname)
        if isinstance(node, MemberExpr) and (definer := self._definer(node)):
            return _names.short(f"{definer.fullname}.{node.name}")
        root = node
        while isinstance(root, MemberExpr):
            root = root.expr
        if isinstance(root, NameExpr) and is_untyped_import(root.node):
            rest = f".{node.name}" if isinstance(node, MemberExpr) else ""
            return _names.short(self.imports.get(root.name, "") + rest)
        return ""

    @cached_property
    def given_to_propagates(self) -> set[Hashable]:
        """The functions and lambdas that stand in a call of `propagates`."""
        calls = (call for scope in self.scopes for call in scope.calls)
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


def is_untyped_import(symbol: Node | None) -> bool:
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
                if type(child) in PARENT_KINDS:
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
        callees = {call.callee for call in self.calls}
        mention = map(self.module.mentions_error, map(self.type_of, self.nodes))
        return [node for node in compress(self.nodes, mention) if node not in callees]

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
        if not isinstance(node, CallExpr) or node.analyzed:  # as a `cast` is
            return True
        declared = _types.signatures(self.module.declared_type(node.callee))
        is_generic = any(signature.variables for signature in declared)
        if not is_generic and not _names.is_standard(self.callee_of(node)):
            return True
        return any(map(_types.mentions_error, declared)) or any(
            _types.mentions_error(self.type_of(operand)) and self._has_origin(operand)
            for operand in operands(node)
        )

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
        results = _types.returns(self.module.declared_type(reference))
        if not results and isinstance(reference, NameExpr) and reference.kind == nodes.LDEF:
            return True  # an untyped local, such as a test's fixture, could be anything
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
