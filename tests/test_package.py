"""The public surface, and which way imports point."""

import ast
import graphlib
import importlib
import inspect
import re
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from support import ROOT, output_of, run_python

PUBLIC = re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text(), re.M)
PACKAGES = [name for name in PUBLIC if "." not in name]
CORE = ["statusor", "statusor._boundary", "statusor._propagation"]
ALIASES = {"Status", "StatusOr"}


def imports_in(path, package):
    """Yield the dotted name of everything that a file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_of(package):
    paths = Path(str(files(package))).glob("*.py")
    names = {name for path in paths for name in imports_in(path, package)}
    return {name for name in names if name.partition(".")[0] not in sys.stdlib_module_names}


@pytest.mark.parametrize("name", PUBLIC)
def test_all_that_is_public_is_listed_and_documented(name):
    module = importlib.import_module(name)
    defined = {
        key
        for key, value in vars(module).items()
        if not key.startswith("_")
        and not inspect.ismodule(value)
        and (hasattr(module, "__path__") or getattr(value, "__module__", None) == name)
    }
    assert set(module.__all__) <= defined
    assert all(len(key) == 1 for key in defined - set(module.__all__))  # a TypeVar
    assert {key for key in module.__all__ if not getattr(module, key).__doc__} <= ALIASES


def test_imports_form_no_circle():
    graph = {}
    for package in PACKAGES:
        root = Path(str(files(package)))
        for path in root.rglob("*.py"):
            parts = path.relative_to(root.parent).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            graph[name] = set(imports_in(path, ".".join(parts[:-1])))
    for name, imported in graph.items():
        graph[name] = {each if each in graph else each.rpartition(".")[0] for each in imported}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("statusor._code") < order.index("statusor")
    folders = {
        (name.split(".")[1], other.split(".")[1])
        for name, imported in graph.items()
        for other in imported
        if name.startswith("statusor._") and other.startswith("statusor._")
    }
    assert {source for source, target in folders if target == "_propagation"} == {"_propagation"}
    assert {source for source, target in folders if target == "_boundary"} == {
        "_boundary",
        "_propagation",
    }


def test_the_core_stands_alone():
    names = set().union(*map(imports_of, CORE))
    outside = {name for name in names if not name.startswith(("statusor._", "annotationlib"))}
    assert {name.partition(".")[0] for name in outside} == {"typing_extensions"}
    loaded = output_of("import sys, statusor; print(*sys.modules)").split()
    assert not {"asyncio", "mypy", "numpy", "statusor.runtime"} & set(loaded)


@pytest.mark.parametrize("package", ["statusor.runtime", *PACKAGES[1:]])
def test_only_public_names_cross_a_package(package):
    borrowed = {
        name
        for name in imports_of(package)
        if name.startswith("statusor") and not name.startswith(f"{package}.")
    }
    offered = {
        f"{name}.{key}"
        for name in PUBLIC
        if name.partition(".")[0] == "statusor"
        for key in importlib.import_module(name).__all__
    }
    assert borrowed and borrowed <= offered


@pytest.mark.parametrize(
    ("extra", "missing"),
    [("device", "numpy"), ("grpc", "grpc_status"), ("dask", "distributed"), ("ranks", "torch")],
)
def test_a_missing_extra_is_named(extra, missing):
    done = run_python(f"import sys; sys.modules[{missing!r}] = None; import statusor_{extra}")
    assert f"statusor[{extra}]" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_is_marked_as_typed(package):
    assert files(package).joinpath("py.typed").is_file()
