"""`python -m statusor.mypy`."""

import json
import os
import re
from xml.etree import ElementTree

import pytest

from support import expected_errors, reported_errors

COMMAND = "statusor.mypy"
CLEAN = "No error is dropped.\n"
DROPS = "from library import save\n\nsave()\n"


@pytest.fixture
def project(project):
    project.copy("cases/library.py")
    return project


def test_it_reports_every_case_and_nothing_of_mypys_own(project):
    files = [path for path in project.copy("cases/*.py") if path.name != "neighbours.py"]
    for _ in "cold", "warm":
        done = project.run(COMMAND, ".")
        assert (done.returncode, done.stderr) == (1, "")
        assert reported_errors(done.stdout) == expected_errors(files)
        assert all(re.search(r"; \w", line) for line in done.stdout.splitlines())  # how to fix it
    done = project.run(COMMAND, "neighbours.py", "correct.py")
    assert (done.returncode, done.stdout) == (0, CLEAN)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ([], "\x1b["),
        (["--hide-error-codes", "--no-color-output"], "ignore_error\n"),
        (["--pretty", "--no-color-output"], "    save()\n    ^~~~~~\n"),
        (["--show-column-numbers", "--no-color-output"], "app.py:3:1: error"),
    ],
)
def test_output_options_change_only_the_look(project, options, shown):
    project.write("app.py", DROPS)
    done = project.run(
        COMMAND, *options, "app.py", env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    )
    assert done.returncode == 1
    assert shown in done.stdout and CLEAN not in done.stdout


def test_output_for_programs(project):
    project.write("app.py", DROPS)
    done = project.run(COMMAND, "-O", "json", "--junit-xml", "report.xml", "app.py")
    finding = json.loads(done.stdout)
    assert (done.returncode, finding["line"], finding["code"]) == (1, 3, "unused-status")
    assert ElementTree.parse(project.folder / "report.xml").getroot().get("failures") == "1"
    done = project.run(COMMAND, "-O", "json", "library.py")
    assert (done.returncode, done.stdout) == (0, "")


def test_it_reads_the_projects_configuration(project):
    (project.folder / "mypy.ini").unlink()
    project.write("lib/store.py", "from library import save as save\n")
    for name in "app", "legacy", "generated":
        project.write(f"{name}.py", DROPS.replace("library", "store"))
    project.write(
        "pyproject.toml",
        """
        [tool.mypy]
        mypy_path = "lib"
        files = ["app.py", "legacy.py", "generated.py"]
        follow_imports = "skip"
        overrides = [
            {module = "legacy", disable_error_code = ["unused-status"]},
            {module = "generated", ignore_errors = true},
        ]
        """,
    )
    assert reported_errors(project.output(COMMAND)) == [("app.py", 3, "unused-status")]


def test_it_checks_functions_with_no_annotations(project):
    project.write("mypy.ini", "[mypy]\n")
    project.write("app.py", "from library import save\n\ndef main():\n    save()\n")
    assert reported_errors(project.output(COMMAND, "app.py")) == [("app.py", 4, "unused-status")]


@pytest.mark.parametrize(
    ("source", "setting", "named"),
    [
        ("from helpers import save", "", '"helpers"'),
        ("from app.gone import save", "ignore_missing_imports = True", '"app.gone"'),
        ("from .gone import save", "ignore_missing_imports = True", '"app.gone"'),
        ("from . import gone", "", '"gone"'),
        ("import statusor", "[mypy-statusor]\nfollow_imports = skip", '"statusor"'),
        ("def save(:", "", "[syntax]"),
        ("", "plugins = absent", "absent"),
    ],
)
def test_it_fails_when_it_could_not_check(project, source, setting, named):
    project.write("mypy.ini", f"[mypy]\n{setting}\n")
    project.write("app/__init__.py", f"{source}\n")
    done = project.run(COMMAND, "app")
    assert done.returncode == 2
    assert named in done.stdout + done.stderr and CLEAN not in done.stdout


@pytest.mark.parametrize("arguments", [[], ["absent.py"], ["empty"]])
def test_it_fails_with_nothing_to_check(project, arguments):
    (project.folder / "empty").mkdir()
    done = project.run(COMMAND, *arguments)
    assert done.returncode == 2 and CLEAN not in done.stdout


def test_an_import_can_be_excused(project):
    project.configure("[mypy-app.generated,optional]", "ignore_missing_imports = True")
    source = "import app.generated, optional\nimport app.version  # type: ignore\n"
    project.write("app/__init__.py", source)
    assert project.output(COMMAND, "app") == CLEAN


def test_it_shares_mypys_cache_and_leaves_it_right(project):
    project.write("app.py", DROPS + "def untyped():\n    1 + ''\n")
    project.configure("check_untyped_defs = False")
    before = project.output("mypy", "app.py")
    done = project.run(COMMAND, "--verbose", "app.py")
    assert reported_errors(done.stdout) == [("app.py", 3, "unused-status")]
    assert re.findall(r"^LOG: +Parsing \S+ \((\S+)\)", done.stderr, re.MULTILINE) == ["app"]
    assert project.output("mypy", "app.py") == before
