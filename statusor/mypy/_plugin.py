"""The front end inside mypy.

The rules need the types of a whole module, and mypy has no hook for the end of one. But it does
come back at the end for the functions that it has put off. So the plugin adds a function of its
own to those, and hooks the one call in it. It takes no call away from another plugin.
"""

from collections.abc import Callable

from mypy import nodes
from mypy.checker import DeferredNode, TypeChecker
from mypy.checker_state import checker_state
from mypy.options import Options
from mypy.plugin import FunctionContext, Plugin
from mypy.types import CallableType, NoneType, Type

from ._check import check_module
from ._types import mentions_error

_MARKER = "<statusor>"


class StatusPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        # For each marker that stands first in a queue of deferred functions, that queue.
        self._queues: dict[nodes.Context, list[DeferredNode]] = {}

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        if fullname == _MARKER:
            return self._on_marker
        self._ask_for_a_turn(fullname)
        return None

    def _ask_for_a_turn(self, fullname: str) -> None:
        checker = checker_state.type_checker
        if not isinstance(checker, TypeChecker) or "statusor" not in checker.modules:
            return
        queue = checker.deferred_nodes
        if not (queue and queue[0].node.name == _MARKER) and _is_reported(checker):
            marker, call = _marker(checker)
            queue.insert(0, marker)
            self._queues[call] = queue

    get_method_hook = get_attribute_hook = get_class_attribute_hook = _ask_for_a_turn

    def _on_marker(self, context: FunctionContext) -> Type:
        checker = context.api
        assert isinstance(checker, TypeChecker)
        if (queue := self._queues.pop(context.context, None)) is not None:
            queue.append(_marker(checker)[0])  # let the rest go first
            return context.default_return_type
        waiting = [each.node for each in checker.deferred_nodes if each.node.name != _MARKER]
        if not waiting:
            checker.deferred_nodes.clear()  # the rest have asked for another turn
        types, tree, errors = checker._type_maps[0], checker.tree, checker.errors
        check_module(
            tree,
            types,
            errors,
            checker.options,
            has_statuses=_imports_statusor(tree) or any(map(mentions_error, set(types.values()))),
            unfinished=[node.func if type(node) is nodes.Decorator else node for node in waiting],
        )
        errors.set_file(checker.path, tree.fullname, checker.options, checker.tscope)
        return context.default_return_type


def _imports_statusor(tree: nodes.MypyFile) -> bool:
    return any((symbol.fullname or "").startswith("statusor") for symbol in tree.names.values())


def _is_reported(checker: TypeChecker) -> bool:
    return not checker.is_stub and checker.path not in checker.errors.ignored_files


def _marker(checker: TypeChecker) -> tuple[DeferredNode, nodes.CallExpr]:
    """Make `def marker() -> None: marker()`."""
    signature = CallableType([], [], [], NoneType(), checker.named_type("builtins.function"))
    name = nodes.NameExpr(_MARKER)
    name.node, name.fullname = nodes.Var(_MARKER, signature), _MARKER
    call = nodes.CallExpr(name, [], [], [])
    function = nodes.FuncDef(_MARKER, [], nodes.Block([nodes.ExpressionStmt(call)]), signature)
    if hasattr(function, "def_or_infer_vars"):  # or parallel workers skip it in their first round
        function.def_or_infer_vars = True
    return DeferredNode(function, None), call


def plugin(version: str) -> type[Plugin]:
    """Return the plugin's class. mypy calls this."""
    return StatusPlugin
