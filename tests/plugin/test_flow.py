"""The flow analysis against an oracle that runs the code, and against long functions."""

import itertools
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import reported_errors

HEAD = """\
from statusor import OK, Status, ignore_error
def save(line: int) -> Status: return OK
def flip() -> bool: return True
def some() -> list[int]: return []
"""


def block(statements):
    return st.lists(statements, min_size=1, max_size=3).map(
        lambda lines: textwrap.indent("\n".join(lines), "    ")
    )


def statements(depth, jumps=("return",)):
    """Any path through these can be taken, since each condition is a new toss of a coin."""
    simple = st.sampled_from(
        ["a = save(LINE)", "b = save(LINE)", "ignore_error(a)", "ignore_error(b)", "a = OK"]
        + [f"if flip():\n    {jump}" for jump in jumps]
    )
    if depth == 0:
        return simple
    body = block(statements(depth - 1, jumps))
    turn = block(statements(depth - 1, ("return", "break", "continue")))
    cleanup = block(statements(0, ()))
    return st.one_of(
        simple,
        st.builds("if flip():\n{}\nelse:\n{}".format, body, body),
        st.builds("while flip():\n{}".format, turn),
        st.builds("for _ in some():\n{}\nelse:\n{}".format, turn, body),
        st.builds("try:\n{}\nfinally:\n{}".format, body, cleanup),
    )


class OutOfTosses(Exception):
    pass


def lost_lines(source, tosses):
    """Run `f` with each sequence of tosses, and return the lines whose results went unseen."""

    def flip():
        if not script:
            raise OutOfTosses
        return script.pop()

    def save(line):
        made.append([line])
        return made[-1]

    names = {"flip": flip, "save": save, "some": lambda: iter(flip, False), "OK": []}
    exec(source, names | {"ignore_error": list.clear, "Status": None}, defined := {})
    lost, pending = set(), [()]
    while pending:
        chosen = pending.pop()
        script, made = list(reversed(chosen)), []
        try:
            defined["f"]()
        except OutOfTosses:
            pending += [(*chosen, False), (*chosen, True)] if len(chosen) < tosses else []
        else:
            lost.update(itertools.chain(*made))
    return lost


def test_it_reports_just_the_results_that_some_run_loses(project):
    bodies = []

    @settings(
        derandomize=True,
        max_examples=200,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(block(statements(2)))
    def gather(body):
        bodies.append(body)

    gather()
    lines, functions = HEAD.splitlines(), []
    for body in bodies:
        text = f"def f() -> None:\n    a: Status = OK\n    b: Status = OK\n{body}"
        numbered = [
            line.replace("LINE", str(n)) for n, line in enumerate(text.splitlines(), len(lines) + 1)
        ]
        functions.append((len(lines), "\n".join(numbered)))
        lines += [numbered[0].replace("f(", f"f{len(lines)}("), *numbered[1:]]
    project.write("app.py", "\n".join(lines) + "\n")
    reported = {line for _, line, _ in reported_errors(project.output("statusor.mypy", "app.py"))}
    assert len(reported) > 100
    for start, source in functions:
        mine = {line for line in reported if start < line <= start + source.count("\n") + 1}
        # Most are found with few tosses, and the count of runs doubles with each.
        assert lost_lines(source, 8) == mine or lost_lines(source, 16) == mine, source


SHAPES = {
    "one variable": "s = save(0)\nif flip():\n    ignore_error(s)\nignore_error(s)",
    "many variables": "s{n} = save(0)\nif s{n} == OK and flip():\n    ignore_error(s{n})",
    "loops": "while flip():\n    s = save(0)\n    print(f'{{s}}', lambda: {n})",
    "transactions": "with db:\n    try: s = save(0)\n    finally: flip()\nprint(s)",
    "nested functions": "def g{n}() -> None:\n    return_if_error(save(0))",
}
LONG_EXPRESSIONS = {
    "a display": "print([{}])",
    "a call": "take({})",
    "a format": "'{{}}'.format({})",
}


@pytest.mark.parametrize("shape", [*SHAPES, *LONG_EXPRESSIONS])
def test_its_work_grows_with_the_length_of_a_function(project, shape):
    def calls(count):
        if shape in SHAPES:
            body = "\n".join(SHAPES[shape].format(n=n) for n in range(count))
        else:
            body = LONG_EXPRESSIONS[shape].format("find(), " * count)
        head = "import sqlite3\nfrom statusor import StatusOr, return_if_error\n" + HEAD
        head += "def find() -> StatusOr[int]: return 1\ndef take(*items: object) -> None: ...\n"
        project.write(
            "app.py",
            f"{head}def f(db: sqlite3.Connection) -> None:\n{textwrap.indent(body, '    ')}\n",
        )
        command = [sys.executable, "count_calls.py", "app.py"]
        done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
        assert not done.stderr, done.stderr
        return int(done.stdout.splitlines()[-1])

    project.write("count_calls.py", COUNT_CALLS)
    assert calls(400) < 4.4 * calls(100)


COUNT_CALLS = """\
import cProfile, functools, sys
from statusor.mypy import __main__ as command
profile = cProfile.Profile()
command.check_module = functools.partial(profile.runcall, command.check_module)
command.main(sys.argv[1:])
print(sum(entry.callcount for entry in profile.getstats()))
"""
