"""The checker's time beside mypy's, as a plugin and as a command. mypy's output must not change."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from .timing import race, report

# Each package, and the plugins that its own users would have. statusor is full of statuses.
PACKAGES = {"statusor": [], "pydantic": ["pydantic.mypy"], "_pytest": []}


def check(folder, package, module, plugins, outputs, *, cold=True):
    if cold:
        shutil.rmtree(Path(folder, ".mypy_cache"), ignore_errors=True)
    settings = f"strict = True\nignore_missing_imports = True\nplugins = {','.join(plugins)}"
    Path(folder, "mypy.ini").write_text(f"[mypy]\n{settings}\n")
    command = [sys.executable, "-P", "-m", module, package]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    outputs.add(done.stdout)


def main():
    for package, neighbours in PACKAGES.items():
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(Path(find_spec(package).origin).parent, Path(folder, package))
            # The worst case: the checker passes over a file that has nothing to do with statusor.
            for path in copy.rglob("*.py") if package != "statusor" else []:
                path.write_text(path.read_text() + "\nimport statusor\n")
            run, of_mypy, of_command = partial(check, folder, package), set(), set()
            command = partial(run, "statusor.mypy", neighbours, of_command)
            contestants = {
                "mypy alone": partial(run, "mypy", neighbours, of_mypy),
                "the plugin": partial(run, "mypy", ["statusor.mypy", *neighbours], of_mypy),
                "the command": command,
                "the command, warm": partial(command, cold=False),
            }
            times = race(contestants, rounds=2)
            for ours in "the plugin", "the command", "the command, warm":
                pair = {name: times[name] for name in (ours, "mypy alone")}
                report(f"{package}, with no cache for mypy: {ours}", pair, ours)
            assert len(of_mypy) == 1, "the plugin changed mypy's output"
            assert of_command == {"No error is dropped.\n"}, of_command
