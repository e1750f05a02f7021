import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class Project:
    """A folder to run mypy or the command in."""

    def __init__(self, folder):
        self.folder = folder
        self.configure()

    def configure(self, *lines, plugins=""):
        settings = ["[mypy]", "strict = True", f"plugins = {plugins}", *lines]
        self.write("mypy.ini", "\n".join(settings))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def copy(self, pattern):
        return [Path(shutil.copy(path, self.folder)) for path in sorted(HERE.glob(pattern))]

    def run(self, module, *arguments, env=None):
        command = [sys.executable, "-m", module, *arguments]
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)

    def output(self, module, *arguments):
        done = self.run(module, *arguments)
        assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
        return done.stdout


def pytest_collection_modifyitems(items):
    """How long mypy takes depends on the machine, so these tests have no time limit."""
    for item in items:
        if HERE in item.path.parents:
            item.add_marker(pytest.mark.timeout(0))


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """mypy's cache for statusor and the standard library, made once."""
    project = Project(tmp_path_factory.mktemp("cache"))
    project.write("warm.py", "import sqlite3, unittest, statusor.runtime, statusor.testing\n")
    project.output("mypy", "warm.py")
    return project.folder / ".mypy_cache"


@pytest.fixture
def project(tmp_path, cache):
    shutil.copytree(cache, tmp_path / ".mypy_cache")
    return Project(tmp_path)
