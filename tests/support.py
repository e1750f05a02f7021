"""Helpers that several test files share."""

import importlib.util
import re
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

from statusor import value_or_throw

ROOT = Path(__file__).parent.parent


def run_python(source, *options, **kwargs):
    command = [sys.executable, *options, "-c", textwrap.dedent(source)]
    return subprocess.run(command, capture_output=True, text=True, **kwargs)


def output_of(source, *options, **kwargs):
    done = run_python(source, *options, **kwargs)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def load_module(path, source=None):
    if source is not None:
        path.write_text(textwrap.dedent(source), encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    # Not through the loader, whose cached bytecode can outlive a quick edit.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def is_recompiled(function):
    """Tell the two forms apart: a wrapper has code of its own."""
    return function.__code__.co_filename == function.__wrapped__.__code__.co_filename


def functions_in(error):
    return [frame.function for frame in error.trace]


def thrown(error, raises=None):
    try:
        value_or_throw(error, raises)
    except BaseException as exception:
        return exception


class Box:
    """Something that a weak reference can watch."""


class TwoArguments(Exception):
    """Pickles, and then fails to load."""

    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


class Gate:
    """A function that blocks until it is opened, and tells when it has begun."""

    def __init__(self, result=None):
        self.entered, self._opened, self.result = threading.Event(), threading.Event(), result

    def __call__(self, *args):
        self.entered.set()
        assert self._opened.wait(60)
        return self.result

    def open(self):
        self._opened.set()


def expected_errors(paths):
    """Read the `# error: code` comments of some files."""
    return sorted(
        (path.name, number, match[1])
        for path in paths
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if (match := re.search(r"# error: ([\w-]+)$", line))
    )


def reported_errors(output):
    found = re.findall(r"^(\S+):(\d+): error: .*\[([\w-]+)\]$", output, re.MULTILINE)
    return sorted((Path(name).name, int(line), code) for name, line, code in found)
