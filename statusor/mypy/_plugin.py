"""Hooks every call, lets the plugin that it displaced answer, and reports what the checks find."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from mypy.checker import TypeChecker
from mypy.nodes import CallExpr, IndexExpr
from mypy.options import Options
from mypy.plugin import FunctionContext, MethodContext, Plugin
from mypy.types import AnyType, CallableType, Overloaded, Type, get_proper_type

from ._early_returns import check_early_return
from ._findings import Finding
from ._names import early_return_name, is_exempt
from ._results import check_result
from ._syntax import Syntax
from ._types import ERROR_MODULE, holds_error

_Context: TypeAlias = FunctionContext | MethodContext


class StatusPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._delegating = False
        self._syntax: Syntax | None = None

    def get_function_hook(self, fullname: str) -> Callable[[Any], Type] | None:
        return partial(self._on_call, fullname) if self._is_needed() else None

    get_method_hook = get_function_hook

    def _is_needed(self) -> bool:
        return not self._delegating and ERROR_MODULE in (self._modules or ())

    def _on_call(self, fullname: str, context: _Context) -> Type:
        checker = context.api
        assert isinstance(checker, TypeChecker)
        result = self._delegate(fullname, context, checker.plugin)
        if not checker.current_node_deferred:
            for finding in self._check(fullname, result, context, checker):
                _report(finding, checker)
        return result

    def _delegate(self, fullname: str, context: Any, plugins: Plugin) -> Type:
        """mypy calls only the first hook that matches, and this one matches everything."""
        find = (
            plugins.get_method_hook if type(context) is MethodContext else plugins.get_function_hook
        )
        self._delegating = True
        try:
            hook = find(fullname)
        finally:
            self._delegating = False
        result: Type = context.default_return_type if hook is None else hook(context)
        return result

    def _check(
        self, fullname: str, result: Type, context: _Context, checker: TypeChecker
    ) -> Iterator[Finding]:
        node = context.context
        if not isinstance(node, CallExpr | IndexExpr):
            return
        # No hook runs for the outer call of `handlers[0]()` or `catches(OSError)(open)(path)`.
        function = get_proper_type(result)
        if isinstance(function, CallableType) and holds_error(function.ret_type):
            syntax = self._syntax_of(checker)
            outer = syntax.parent(node) if node in syntax else None
            if isinstance(outer, CallExpr) and outer.callee is node:
                yield from check_result(
                    outer, function.ret_type, syntax, checker.lookup_type_or_none
                )
        if not isinstance(node, CallExpr):
            return
        early_return = early_return_name(node)
        holds = holds_error(result) and not is_exempt(fullname, type(context) is MethodContext)
        if not (early_return or holds) or _is_doubtful_overload(node, context, checker):
            return
        syntax = self._syntax_of(checker)
        if (call := syntax.original(node)) is not None:
            if early_return:
                yield from check_early_return(early_return, call, syntax)
            if holds:
                yield from check_result(call, result, syntax, checker.lookup_type_or_none)

    def _syntax_of(self, checker: TypeChecker) -> Syntax:
        if self._syntax is None or self._syntax.statements is not checker.tree.defs:
            self._syntax = Syntax(checker.tree)
        return self._syntax


def _is_doubtful_overload(call: CallExpr, context: _Context, checker: TypeChecker) -> bool:
    """Hooks also run for the overloads that mypy tries and then rejects."""
    if not isinstance(get_proper_type(checker.lookup_type_or_none(call.callee)), Overloaded):
        return False
    trial = next(checker.msg.errors.get_watchers(), None)
    arguments = [get_proper_type(each) for formal in context.arg_types for each in formal]
    return trial is None or trial.has_new_errors() or any(type(a) is AnyType for a in arguments)


def _report(finding: Finding, checker: TypeChecker) -> None:
    # While mypy tries an overload it watches for errors, and would take this one for a mismatch.
    errors = checker.msg.errors
    watchers, errors._watchers = errors._watchers, []
    try:
        checker.fail(finding.message, finding.place, code=finding.code)
    finally:
        errors._watchers = watchers


def plugin(version: str) -> type[Plugin]:
    """The entry point that mypy calls."""
    return StatusPlugin
