"""mypy's time with the plugin, on large typed packages. Its output must not change."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from .timing import race, report

# Each package, and the plugins that its own users would have.
PACKAGES = {"pydantic": ["pydantic.mypy"], "_pytest": [], "trio": [], "distributed": []}


def check(folder, package, plugins, outputs):
    Path(folder, "mypy.ini").write_text(f"[mypy]\nstrict = True\nplugins = {','.join(plugins)}\n")
    command = [sys.executable, "-P", "-m", "mypy", "--no-incremental", package]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    outputs.add(done.stdout)


def main():
    for package, neighbours in PACKAGES.items():
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(Path(find_spec(package).origin).parent, Path(folder, package))
            # The worst case: the plugin does nothing in a build that never imports statusor.
            (copy / "wake.py").write_text("import statusor\n")
            outputs = set()
            contestants = {
                "statusor": partial(
                    check, folder, package, ["statusor.mypy", *neighbours], outputs
                ),
                "mypy alone": partial(check, folder, package, neighbours, outputs),
            }
            report(f"mypy --strict {package}", race(contestants, rounds=3))
            assert len(outputs) == 1, "the plugin changed mypy's output"
            print(f"  the same {len(outputs.pop().splitlines()):,} lines of output")
