"""Runs every rule on a module, and reports through mypy, which applies `# type: ignore`."""

from collections.abc import Collection, Iterator, Mapping

from mypy import nodes
from mypy.errors import Errors
from mypy.options import Options
from mypy.scope import Scope as Target
from mypy.types import Type

from . import _commits, _early_returns, _unchecked, _unseen, _unused
from ._findings import Finding
from ._flow import Flow
from ._scopes import Module, Scope


def check_module(
    tree: nodes.MypyFile,
    types: Mapping[nodes.Expression, Type],
    errors: Errors,
    options: Options,
    *,
    has_statuses: bool,
    unfinished: Collection[nodes.Node] = (),
) -> None:
    """Report the findings in `tree`, but for the functions that mypy is to check again."""
    module, target = Module(tree, types), Target()
    if not has_statuses and not _unseen.uses_frameworks(module):
        return  # to walk it would only take time
    errors.set_file(tree.path, tree.fullname, options, target)
    for scope in module.scopes:
        # The daemon forgets and remakes errors for one outermost function at a time.
        functions = (each.node for each in scope.enclosing() if type(each.node) is nodes.FuncDef)
        function = next(functions, None)
        if function not in unfinished:
            assert function is None or isinstance(function, nodes.FuncDef)
            with target.saved_scope(
                (tree.fullname, (function and function.info) or None, function)
            ):
                for finding in _findings(scope):
                    _report(finding, errors)


def _findings(scope: Scope) -> Iterator[Finding]:
    if scope.outer is None:
        yield from _unseen.check_annotations(scope.module)
    yield from _unseen.check_function(scope)
    yield from _unseen.check_callbacks(scope)
    yield from _early_returns.check(scope)
    yield from _unchecked.check_checks(scope)
    yield from _unused.check_unreached(scope)
    if scope.results:
        flow = Flow(scope)
        for rule in _unused, _unchecked, _commits:
            yield from rule.check(scope, flow)


def _report(finding: Finding, errors: Errors) -> None:
    code, place, message = finding
    # A `# type: ignore` may stand on any line of an expression, but not in a function's body.
    last = place.line if isinstance(place, nodes.FuncDef) else place.end_line or place.line
    errors.report(
        place.line,
        place.column,
        message,
        code,
        origin_span=range(place.line, last + 1),
        end_line=last,
        end_column=place.end_column if last == place.end_line else None,
    )
