"""Four checkers read `api.py`, with no plugin. Each must refuse the marked lines and no other."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKERS = {
    "mypy": ["--strict", "--python-executable"],
    "pyright": ["--pythonpath"],
    "ty": ["check", "--output-format", "concise", "--python"],
    "pyrefly": ["check", "--output-format", "min-text", "--python-interpreter-path"],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_the_types_are_right(checker, tmp_path):
    source = Path(shutil.copy(Path(__file__).with_name("api.py"), tmp_path))
    (tmp_path / "pyrefly.toml").touch()  # with no configuration it checks less
    command = [sys.executable, "-m", checker, *CHECKERS[checker], sys.executable, source.name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = enumerate(source.read_text().splitlines(), 1)
    refused = {number for number, line in lines if line.endswith("# refused")}
    reported = set(map(int, re.findall(r"^(?:ERROR | *)\S*api\.py:(\d+):", done.stdout, re.M)))
    assert reported == refused, done.stdout + done.stderr
