"""Real mypy on `cases/`, where `# error: code` marks each line that must be reported."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import expected_errors, reported_errors

CONFIG = "[mypy]\nstrict = True\nplugins = {}\n"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(Path(__file__).parent / "cases", tmp_path, dirs_exist_ok=True)
    (tmp_path / "mypy.ini").write_text(CONFIG.format("statusor.mypy, pydantic.mypy"))
    return tmp_path


def run(folder, module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    return done.stdout


def edits(project):
    """Change the project step by step, yielding after each change."""
    yield
    yield
    for name in "unused.py", "early_returns.py":
        (project / name).write_text("\n" + (project / name).read_text())
    yield
    library = project / "library.py"
    source = library.read_text()
    library.write_text(source.replace("def put(self) -> Status:", "def put(self) -> object:  "))
    unused = project / "unused.py"
    unused.write_text(unused.read_text().replace("store.put()  # error:", "store.put()  # was:"))
    yield
    (project / "late.py").write_text("import other\nother.get()\n")
    (project / "other.py").write_text("def get() -> int: return 1\n")
    yield
    (project / "other.py").write_text("from library import find as get\n__all__ = ['get']\n")
    yield ("late.py", 2, "unused-status")


@pytest.mark.parametrize("mode", ["incremental", "daemon"])
def test_cold_and_after_each_edit(project, mode):
    command = ["mypy", "."] if mode == "incremental" else ["mypy.dmypy", "run", "--", "."]
    try:
        for extra in edits(project):
            expected = expected_errors(project.glob("*.py")) + [extra] * bool(extra)
            assert reported_errors(run(project, *command)) == sorted(expected)
    finally:
        if mode == "daemon":
            run(project, "mypy.dmypy", "kill")


if find_spec("mypy.build_worker"):  # the oldest supported mypy has no workers

    def test_parallel_workers(project):
        output = run(project, "mypy", "--num-workers", "2", ".")
        assert reported_errors(output) == expected_errors(project.glob("*.py"))


def test_only_these_checks(project):
    output = run(project, "statusor.mypy", ".")
    files = [path for path in project.glob("*.py") if path.name != "neighbours.py"]
    assert reported_errors(output) == expected_errors(files)
    assert all(re.search(r"; \w", line) for line in output.splitlines())  # each says what to do
    assert run(project, "statusor.mypy", "neighbours.py") == "No error is dropped.\n"


def test_other_code_is_reported_as_before(tmp_path):
    shutil.copytree(Path(find_spec("pydantic").origin).parent, tmp_path / "pydantic")
    (tmp_path / "pydantic/wake.py").write_text("import statusor\n")  # or the plugin would sleep
    outputs = []
    for plugins in "", "statusor.mypy":
        (tmp_path / "mypy.ini").write_text(CONFIG.format(plugins))
        outputs.append(run(tmp_path, "mypy", "--no-incremental", "pydantic"))
    assert outputs[0] == outputs[1]
    assert len(outputs[0].splitlines()) > 20
