"""Recompiling happens where it can, and odd source costs nothing but the speed."""

import ast
import asyncio.base_events
import dataclasses
import functools
import importlib
import inspect
import marshal
import os
import pickle
import subprocess
import sys
import tarfile
import types
import zipapp

import coverage
import pytest

from statusor import Code, PropagationError, assign_or_return, not_found_error, propagates
from statusor._propagation._source import recompile
from statusor.testing import assert_error
from support import is_recompiled, load_module, output_of

MISSING = not_found_error("missing")
HEADER = "from statusor import *\n"
ADD = HEADER + "def add(x):\n    y = assign_or_return(x)\n    return y + 1\n"
CHECK = "add = propagates(add)\nprint(add(1), add(not_found_error('x')).trace[-1].function)\n"


@pytest.fixture(autouse=True)
def inlining_on(monkeypatch):
    monkeypatch.delenv("STATUSOR_INLINE", raising=False)


def python_calls(function, *args):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(
    "statement",
    [
        "y = assign_or_return(x)",
        "y: int = so.assign_or_return(x, 'context')",
        "y = z = take(x)",
        "return assign_or_return(x)",
        "return_if_error(x, context='c')",
        "for _ in 'a':\n        if x is not None: assign_or_return(x)",
        "match 1:\n        case 1: assign_or_return(x)",
        "return [id(x), assign_or_return(x).__class__][0] + 1",
        "return {'a': id(assign_or_return(take(x))), 'b': take(x)}",
        "if assign_or_return(x).__class__: pass",
        "for _ in [assign_or_return(x)]: pass",
        "n = 0\n    n += id(assign_or_return(x))",
        "try: y = assign_or_return(x)\n    except OSError: pass",
    ],
)
def test_a_statement_makes_no_call(tmp_path, statement):
    source = f"{HEADER}import statusor as so\ntake = assign_or_return\n"
    module = load_module(tmp_path / "m.py", f"{source}@propagates\ndef f(x):\n    {statement}\n")
    assert python_calls(module.f, module.OK) == python_calls(module.f, MISSING) == ["f"]
    assert module.f(MISSING).trace[-1].function == "f"


SOURCES = {
    "future": "from __future__ import annotations\n"
    + HEADER
    + "@propagates\ndef f(x):\n    def g(a: Later): pass\n    return assign_or_return(x)\n",
    "imports": HEADER
    + "from os import (sep,  # why\n  path as p)\ntry:\n  import json, re as r\nfinally: pass\n"
    "def other():\n    import x\n"
    "@propagates\ndef f(x):\n    p.join(sep.strip(), json.dumps(r.escape('')))\n"
    "    x.__eq__(1)\n    return assign_or_return(x)\n",
    "a comprehension variable that is a global too": HEADER
    + "y = 1\n@propagates\ndef f(x):\n    [y for y in 'a']\n    return assign_or_return(x) * y\n",
    "tabs and a string at the margin": HEADER
    + "if True:\n\t@propagates\n\tdef f(\n\t\tx\n):\n\t\treturn assign_or_return(x, '''\né\n''')\n",
    "an annotation from the closure": HEADER
    + "def make(T):\n    @propagates\n    def f(x):\n        y: T = assign_or_return(x)\n"
    "        return y\n    return f\nf = make(int)\n",
    "one line": HEADER + "@propagates\ndef f(x): return assign_or_return(x)",
    "a class inside": HEADER
    + "@propagates\ndef f(x):\n    class A: pass\n    return assign_or_return(x)\n",
    "crlf": (HEADER + "@propagates\ndef f(x):\n    return assign_or_return(x)\n").replace(
        "\n", "\r\n"
    ),
}
if sys.version_info >= (3, 12):
    SOURCES["type parameters"] = (
        HEADER + "class A[T]:\n    @propagates\n    def f[U](x: U):\n        T, U\n"
        "        return assign_or_return(x)\nf = A.f\n"
    )


@pytest.mark.parametrize("name", SOURCES)
def test_unusual_source_is_recompiled(tmp_path, name):
    path = tmp_path / "m.py"
    path.write_bytes(SOURCES[name].encode())
    module = load_module(path)
    assert is_recompiled(module.f)
    assert module.f(1) == 1
    assert_error(module.f(MISSING), Code.NOT_FOUND)


def test_decorating_repeats_no_warning(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"{HEADER}import warnings\nbefore = list(warnings.filters)\n"
        "def warn(): warnings.warn('once')\nwarn()\n"
        "@propagates\ndef f(x):\n    '\\d'\n    x is 1\n    return assign_or_return(x)\n"
        "warn()\nprint(f.__code__.co_filename == __file__, warnings.filters == before)\n"
    )
    done = subprocess.run([sys.executable, "-Wd", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("Warning: ")) == ("True True\n", 3), done.stderr


def test_the_code_is_plain_data():
    @propagates
    def add(first, rest):
        return assign_or_return(first) + sum([assign_or_return(each) for each in rest])

    assert is_recompiled(add)
    twin = types.FunctionType(marshal.loads(marshal.dumps(add.__code__)), add.__globals__)
    assert (twin(1, [2]), twin(MISSING, []), twin(1, [MISSING])) == (3, MISSING, MISSING)


def test_a_star_import_does_not_take_the_helpers(tmp_path):
    module = load_module(tmp_path / "m.py", ADD + "add = propagates(add)")
    assert [name for name in vars(module) if not name.isidentifier() and name[0] != "_"] == []


def test_an_early_return_that_cannot_be_seen(tmp_path):
    source = HEADER + (
        "import functools\nrecoded = functools.partial(assign_or_return, code=Code.ABORTED)\n"
        "@propagates\ndef only(leave, x): return leave(x)\n"
        "@propagates\ndef partly(x): return assign_or_return(1) + recoded(x)\n"
        "@propagates\ndef mixed(leave, x): return assign_or_return(1) + leave(x)\n"
    )
    module = load_module(tmp_path / "m.py", source)
    assert module.only(assign_or_return, MISSING) == MISSING
    assert_error(module.partly(MISSING), Code.ABORTED)
    with pytest.raises(PropagationError, match=r"by its own name.*NOT_FOUND: missing"):
        module.mixed(assign_or_return, MISSING)


@pytest.mark.parametrize("module", [asyncio.base_events, dataclasses, inspect, tarfile])
def test_real_code_compiles_back_to_itself(module):
    owners = [module, *(c for c in vars(module).values() if isinstance(c, type))]
    functions = [
        function
        for owner in owners
        for function in vars(owner).values()
        if inspect.isfunction(function) and function.__code__.co_filename == module.__file__
    ]
    assert len(functions) > 20
    assert [f for f in functions if recompile(f, lambda *_: True) != f.__code__] == []


@pytest.mark.parametrize(
    "edit",
    [
        lambda path: path.write_text(ADD.replace("+ 1", "+ 2")),
        lambda path: path.write_text(ADD.replace("+ 1", "+ 1.")),
        lambda path: path.write_text("\n" + ADD),
        lambda path: path.write_text(""),
        lambda path: path.write_text(ADD[:-8] + "((("),
        lambda path: path.write_bytes(b"\xff\0" * 50),
        lambda path: path.unlink(),
        lambda path: (path.unlink(), os.mkfifo(path)),
    ],
)
def test_stale_source_gives_the_wrapper(tmp_path, edit):
    module = load_module(tmp_path / "m.py", ADD)
    edit(tmp_path / "m.py")
    add = propagates(module.add)
    assert not is_recompiled(add)
    assert (repr(add(1)), add(MISSING)) == ("2", MISSING)


def test_reload_and_pickle(tmp_path, monkeypatch):
    path = tmp_path / "reloaded.py"
    path.write_text(ADD + "add = propagates(add)")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("reloaded")
    path.write_text(ADD.replace("+ 1", "+ 100") + "add = propagates(add)")
    old = module.add
    importlib.reload(module)
    assert (old(1), module.add(1), is_recompiled(module.add)) == (2, 101, True)
    assert pickle.loads(pickle.dumps(module.add)) is module.add
    del sys.modules["reloaded"]


def test_the_same_text_in_two_files(tmp_path):
    for name in "a.py", "b.py":
        module = load_module(tmp_path / name, ADD)
        assert propagates(module.add)(MISSING).trace[-1].filename == str(tmp_path / name)
    module.assign_or_return = lambda x: 41
    assert propagates(module.add)(MISSING) == 42


def test_a_local_of_the_same_name_is_not_inlined():
    @propagates
    def call(assign_or_return):
        return assign_or_return(MISSING)

    assert is_recompiled(call)
    assert call(str) == "NOT_FOUND: missing"


def test_a_rewritten_assert_gives_the_wrapper():
    @propagates
    def checked(result):
        assert result is not None
        return assign_or_return(result)

    assert (is_recompiled(checked), checked(MISSING)) == (False, MISSING)


def test_exec_repl_and_zipapp(tmp_path):
    assert output_of(ADD + CHECK, "-W", "error") == "2 add"
    assert output_of(f"exec({ADD + CHECK!r}, {{}})", "-W", "error") == "2 add"
    run = functools.partial(subprocess.run, capture_output=True, text=True, check=True)
    repl = run([sys.executable, "-W", "error", "-iq"], input=ADD + "\n" + CHECK)
    assert (repl.stdout, repl.stderr.strip(">. \n")) == ("2 add\n", "")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(ADD + CHECK)
    zipapp.create_archive(tmp_path / "app")
    done = run([sys.executable, "-W", "error", tmp_path / "app.pyz"])
    assert (done.stdout, done.stderr) == ("2 add\n", "")


def test_line_coverage_is_the_same(tmp_path, monkeypatch):
    source = HEADER + (
        "@propagates\ndef f(x, y):\n    '''Doc.'''\n    a = assign_or_return(\n        x,\n"
        "        'context',\n    )\n    if a:\n        return 1 + assign_or_return(y)\n"
        "    return 0\n"
    )
    lines = []
    for inline in "10":
        monkeypatch.setenv("STATUSOR_INLINE", inline)
        measure = coverage.Coverage(data_file=None, include=[str(tmp_path / "*")])
        with measure.collect():
            module = load_module(tmp_path / "m.py", source)
            module.f(MISSING, 1), module.f(1, MISSING)
        assert is_recompiled(module.f) == (inline == "1")
        lines.append(sorted(measure.get_data().lines(module.__file__)))
    assert lines[0] == lines[1]
    assert ast.parse(source).body[-1].end_lineno not in lines[0]
