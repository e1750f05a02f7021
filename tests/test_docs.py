"""A page's Python blocks run as one script, and must print its text blocks."""

import doctest
import re
import subprocess
import sys

import pytest

from support import ROOT, expected_errors, reported_errors

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))
    return re.sub(r'--8<-- "(.*)"\n', lambda match: (ROOT / match[1]).read_text(), text)


def script_of(page, folder):
    script = folder / f"page_{page.stem.replace('-', '_')}.py"
    script.write_text(blocks(page, "python"))
    return script


def run(*arguments, folder):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_page_prints_what_it_shows(page, tmp_path):
    done = run(script_of(page, tmp_path), folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "nothing read its error" not in done.stderr
    expected = blocks(page, "text")
    assert doctest.OutputChecker().check_output(expected, done.stdout, doctest.ELLIPSIS), (
        done.stdout
    )


def test_mypy_reports_only_the_marked_lines(tmp_path):
    scripts = [script_of(page, tmp_path) for page in PAGES]
    done = run("-m", "mypy", *scripts, folder=ROOT)
    assert reported_errors(done.stdout) == expected_errors(scripts) != [], done.stdout


def test_the_demo(tmp_path):
    done = run(ROOT / "examples/demo.py", folder=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    _, moved, exhausted, recovered, raised, poisoned = done.stdout.split("\n== ")
    assert "int32 [[0, 2, 4], [6, 8, 10]]" in moved
    assert re.search("RESOURCE_EXHAUSTED: .*Trace.*in gram_trace", exhausted, re.S)
    assert "\n0 bytes in use; 100 rows give 800.0" in recovered
    assert "StatusError: RESOURCE_EXHAUSTED" in raised
    assert re.search(r"depends on it: .*UNAVAILABLE.*\nunrelated: \[array\(4\.", poisoned)
