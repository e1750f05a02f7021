"""`python -m statusor.mypy [mypy's options] PATH ...` runs these checks alone.

The exit status is 0 for no findings, 1 for some, and 2 if the code could not be checked.
"""

import sys
import traceback
from collections.abc import Iterator

from mypy import build
from mypy.errorcodes import ATTR_DEFINED, IMPORT_NOT_FOUND
from mypy.errors import CompileError
from mypy.main import maybe_write_junit_xml, process_options, show_messages
from mypy.nodes import ImportFrom
from mypy.options import Options
from mypy.plugin import Plugin, ReportConfigContext
from mypy.util import FancyFormatter, hard_exit

from ._check import check_module
from ._names import package_of
from ._scopes import is_untyped_import

_RECURSION_LIMIT = 2**14  # mypy's own
_CLEAN, _FOUND, _NOT_CHECKED = range(3)


def main(arguments: list[str]) -> int:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    sources, options = process_options(arguments, program="python -m statusor.mypy")
    names = {source.module for source in sources}
    _keep_types(options, names)
    try:
        result = build.build(
            sources, options, flush_errors=_show_blockers, extra_plugins=[_Recheck(options, names)]
        )
    except CompileError:
        return _NOT_CHECKED
    modules = [result.graph[source.module] for source in sources]
    packages = {"statusor", *map(package_of, names)}
    missing = {
        module: [*_missing_imports(module, packages), *_missing_names(module, packages)]
        for module in modules
    }
    errors = result.manager.errors
    errors.reset()  # which drops mypy's own
    for module in modules:
        _check(module, missing[module], result)
    _show(result.manager, options)
    codes = {info.code for infos in errors.error_info_map.values() for info in infos}
    return _NOT_CHECKED if IMPORT_NOT_FOUND in codes else _FOUND if codes else _CLEAN


def _check(module: build.State, missing: list[tuple[int, str]], result: build.BuildResult) -> None:
    tree, errors = module.tree, result.manager.errors
    assert tree is not None
    errors.set_file_ignored_lines(module.xpath, tree.ignored_lines, module.options.ignore_errors)
    errors.set_file(module.xpath, module.id, module.options)
    for line, name in missing:
        message = (
            f'Cannot check this file without "{name}"; install it or set mypy_path, or if it '
            "returns no Error, set ignore_missing_imports for it"
        )
        errors.report(line, None, message, IMPORT_NOT_FOUND)
    # mypy counts every module whose types an expression has among the dependencies.
    has_statuses = "statusor" in map(package_of, module.dependencies)
    if not tree.is_stub:
        check_module(tree, result.types, errors, module.options, has_statuses=has_statuses)


def _keep_types(options: Options, names: set[str]) -> None:
    """Have mypy type every function of these modules, and keep what it finds."""
    options.export_types = options.preserve_asts = True
    if hasattr(options, "num_workers"):
        options.num_workers = 0  # a worker would keep the types to itself
    if options.follow_imports != "normal":
        options.follow_imports = "silent"  # what is skipped would be Any
    sections = options.per_module_options
    # For any other module, `preserve_asts` would make mypy check the bodies of its functions.
    sections["*.*"] = sections.get("*.*", {}) | {"preserve_asts": False}
    changes = {"preserve_asts": True, "check_untyped_defs": True}
    for name in names:
        sections[name] = sections.get(name, {}) | changes
    options.build_per_module_cache()


class _Recheck(Plugin):
    """Makes mypy's cache miss for the modules to check, since it holds no types of expressions."""

    def __init__(self, options: Options, names: set[str]) -> None:
        super().__init__(options)
        self._names = names

    def report_config_data(self, ctx: ReportConfigContext) -> bool | None:
        return ctx.is_check if ctx.id in self._names else None  # never what was stored


def _missing_imports(module: build.State, packages: set[str]) -> Iterator[tuple[int, str]]:
    """Yield the line and the name of each import that leaves the checker blind.

    Those are the ones that mypy reports, and any from `packages` that is not excused by name.
    """
    reported = module.manager.errors.error_info_map.get(module.xpath, [])
    lines = {info.line for info in reported if info.code is IMPORT_NOT_FOUND}
    for name in module.suppressed:
        line = module.dep_line_map.get(name)
        options = module.manager.options.clone_for_module(name)
        is_excused = options.ignore_missing_imports and options.ignore_missing_imports_per_module
        if line and (line in lines or (package_of(name) in packages and not is_excused)):
            yield line, name


def _missing_names(module: build.State, packages: set[str]) -> Iterator[tuple[int, str]]:
    """Yield the same for `from package import name`, where it is neither a name nor a module."""
    assert module.tree is not None
    reported = module.manager.errors.error_info_map.get(module.xpath, [])
    lines = {info.line for info in reported if info.code is ATTR_DEFINED}
    for statement in module.tree.imports:
        if not isinstance(statement, ImportFrom) or statement.line not in lines:
            continue
        is_own = statement.relative or package_of(statement.id) in packages
        for name, alias in statement.names if is_own else []:
            symbol = module.tree.names.get(alias or name)
            if symbol is not None and is_untyped_import(symbol.node):
                yield statement.line, name


def _show_blockers(file: str | None, messages: list[str], is_serious: bool) -> None:
    if file is None:
        print(*messages, sep="\n", file=sys.stderr if is_serious else sys.stdout)


def _show(manager: build.BuildManager, options: Options) -> None:
    errors = manager.errors
    by_file: dict[str | None, list[str]] = {
        errors.simplify_path(path): _messages(manager, path) for path in errors.error_info_map
    }
    messages = [message for each in by_file.values() for message in each]
    maybe_write_junit_xml(0, False, messages, by_file, options)
    formatter = FancyFormatter(sys.stdout, sys.stderr, options.hide_error_codes)
    lines = formatter.fit_in_terminal(messages) if options.pretty else messages
    show_messages(lines, sys.stdout, formatter, options)
    if not messages and options.error_summary and not options.output:
        print("No error is dropped.")


def _messages(manager: build.BuildManager, path: str) -> list[str]:
    errors, formatter = manager.errors, manager.error_formatter
    if hasattr(errors, "format_messages_default"):
        return errors.format_messages(path, errors.file_messages(path), formatter)
    return errors.file_messages(path, formatter)  # type: ignore  # as in mypy 1.18


if __name__ == "__main__":
    try:
        status = main(sys.argv[1:])
    except Exception:  # Python's own status for this would mean "some findings"
        traceback.print_exc()
        status = _NOT_CHECKED
    hard_exit(status)  # as mypy does: freeing its trees takes long
