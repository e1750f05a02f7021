"""Real mypy on `cases/`, where `# error: code` marks each line that must be reported."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import statusor
from support import expected_errors, reported_errors

PLUGINS = "pydantic.mypy, statusor.mypy"


@pytest.fixture
def cases(project):
    project.copy("cases/*.py")
    (project.folder / "no_calls.py").unlink()
    project.configure(plugins=PLUGINS)
    return project


def expected(project):
    return expected_errors(project.folder.glob("*.py"))


def edits(project):
    """Change the project step by step, yielding after each change."""

    def edit(name, old, new):
        source = (project.folder / name).read_text()
        assert old in source
        project.write(name, source.replace(old, new, 1))

    yield
    yield
    for name in "unused.py", "early_returns.py", "deferred.py":
        edit(name, "", "\n")
    yield
    edit("library.py", "def put(self) -> Status:", "def put(self) -> object:  ")
    edit("unused.py", "store.put()  # error:", "store.put()  # was:")
    edit("callbacks.py", "store.put)  # error:", "store.put)  # was:")
    yield
    project.write("late.py", "import other\nother.get()\ndef f() -> None:\n    other.get()\n")
    project.write("other.py", "def get() -> int: return 1\n")
    yield
    project.write("other.py", "from library import find as get\n__all__ = ['get']\n")
    yield [("late.py", 2, "unused-status"), ("late.py", 4, "unused-status")]
    project.write("other.py", "def get() -> str: return ''\n")
    yield


@pytest.mark.parametrize("mode", ["incremental", "daemon"])
def test_cold_and_after_each_edit(cases, mode):
    command = ["mypy", "."] if mode == "incremental" else ["mypy.dmypy", "run", "--", "."]
    try:
        for extra in edits(cases):
            reported = reported_errors(cases.output(*command))
            assert reported == sorted(expected(cases) + (extra or []))
    finally:
        if mode == "daemon":
            cases.output("mypy.dmypy", "kill")


if find_spec("mypy.build_worker"):  # the oldest supported mypy has no workers

    def test_parallel_workers(cases):
        cases.write("script.py", "import library\nlibrary.save()  # error: unused-status\n")
        assert reported_errors(cases.output("mypy", "--num-workers", "2", ".")) == expected(cases)


def test_other_code_is_reported_as_before(project):
    package = shutil.copytree(Path(find_spec("click").origin).parent, project.folder / "click")
    with (package / "__init__.py").open("a") as file:
        file.write("import statusor\n")  # or the checker would not look at all
    outputs = []
    for plugins in "", "statusor.mypy":
        project.configure("disallow_any_expr = True", plugins=plugins)
        outputs.append(project.output("mypy", "click"))
    assert outputs[0] == outputs[1]
    assert len(outputs[0].splitlines()) > 20
    project.configure("ignore_missing_imports = True")
    assert project.output("statusor.mypy", "click") == "No error is dropped.\n"


def test_statusor_need_not_be_installed_and_its_private_modules_may_move(project):
    """As under Bazel, it is a folder on the path, with no package metadata anywhere."""
    copy = project.folder / "path/statusor"
    shutil.copytree(statusor.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
    for old in "_error", "_status":
        (copy / f"{old}.py").rename(copy / f"{old}_moved.py")
        (copy / f"{old}.py").write_text(f"from .{old}_moved import *\n")
    packages = Path(find_spec("mypy").origin).parent.parent
    for entry in packages.iterdir():
        if "statusor" not in entry.name and entry.suffix != ".pth":
            (copy.parent / entry.name).symlink_to(entry)
    project.configure("implicit_reexport = True", plugins="statusor.mypy")
    files = project.copy("cases/library.py") + project.copy("cases/paths.py")
    done = subprocess.run(
        [sys.executable, "-S", "-m", "mypy", "paths.py"],
        cwd=project.folder,
        env=os.environ | {"PYTHONPATH": str(copy.parent)},
        capture_output=True,
        text=True,
    )
    assert reported_errors(done.stdout) == expected_errors(files), done.stdout + done.stderr
