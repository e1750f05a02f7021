"""Breaks each check in this project's own code, one at a time, and counts how many are reported.

Each mutant is a copy of its function beside the original, so one run of mypy judges them all.
"""

import ast
import copy
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from statusor import Code

ROOT = Path(__file__).parent.parent
FOLDERS = ["statusor", "integrations", "examples"]
UNWRAP = {"assign_or_return", "return_if_error", "value_or_throw", "throw_if_error", "value_or"}
EARLY_RETURNS = {"assign_or_return", "return_if_error", "return_error"}
FACTORIES = {f"{code.name.lower()}_error" for code in Code}
MAKE_ERRORS = FACTORIES | {"from_exception", "with_context", "with_code"}
HIDDEN = "its type shows no Error"
CHECKER_CODES = {
    "unused-status",
    "unchecked-status",
    "error-unseen",
    "error-commits",
    "missing-propagates",
    "swallowed-status",
}


@dataclass
class Mutant:
    kind: str
    place: str
    path: str
    lines: range
    # The lines of a copy that is not mutated, since copying alone can cause errors.
    control: range
    # The lines of a copy that reveals the type of what was checked.
    probe: range


def callee(node):
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", "")


def tested(node):
    """Return (what is tested, whether an error passes) if `node` is a test for an error."""
    match node:
        case ast.Call(func=ast.Name("is_error"), args=[result]):
            return result, True
        case ast.Call(func=ast.Name("isinstance"), args=[result, ast.Name("Error")]):
            return result, True
        case ast.Compare(ast.Call(ast.Name("type"), [result]), [operator], [ast.Name("Error")]):
            return result, isinstance(operator, ast.Is)
    return None


def refusals(function):
    """Return the tests that only guard against an argument of the wrong type."""
    return {
        node
        for branch in ast.walk(function)
        if isinstance(branch, ast.If) and isinstance(branch.body[0], ast.Raise)
        if callee(branch.body[0].exc) == "TypeError"
        for node in ast.walk(branch.test)
    }


def mistakes(function):
    """Yield (kind, a node, what to put in its place, what it checked) for each broken check."""
    guards = refusals(function)
    # Without its call, `return assign_or_return(x)` does the same.
    tails = {node.value for node in ast.walk(function) if isinstance(node, ast.Return)}
    for node in ast.walk(function):
        if callee(node) in UNWRAP and not (node in tails and callee(node) == "assign_or_return"):
            yield "The unwrapping call is left out", node, node.args[0], node.args[0]
        if (test := tested(node)) and node not in guards:
            result, is_true_of_errors = test
            operator = ast.Is() if is_true_of_errors else ast.IsNot()
            is_none = ast.Compare(result, [operator], [ast.Constant(None)])
            yield "A test for an error becomes `is None`", node, is_none, result
            is_false = ast.UnaryOp(ast.Not(), result) if is_true_of_errors else result
            yield "A test for an error becomes a test of truth", node, is_false, result
        if isinstance(node, ast.If) and (test := tested(node.test)) and node.test not in guards:
            result, is_true_of_errors = test
            evaluated = [] if isinstance(result, ast.Name) else [ast.Expr(result)]
            rest = evaluated + (node.orelse if is_true_of_errors else node.body)
            yield "An `if` that tests for an error is left out", node, rest or ast.Pass(), result
        if isinstance(node, ast.Return) and callee(node.value) in MAKE_ERRORS:
            yield "`return` is left out before an error", node, ast.Expr(node.value), None
        if (callee(node) in UNWRAP or tested(node)) and isinstance(node, ast.Call):
            for waiting in filter(lambda argument: isinstance(argument, ast.Await), node.args):
                yield "`await` is left out in a check", waiting, waiting.value, waiting
        for decorator in getattr(node, "decorator_list", []):
            is_needed = any(callee(each) in EARLY_RETURNS for each in ast.walk(node))
            if getattr(decorator, "id", "") == "propagates" and is_needed:
                yield "`@propagates` is left out", decorator, None, None


class Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def functions(tree):
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield from functions(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node


def add_mutants(path, folder):
    """Write each function's mutants after it, and return them."""
    old = path.read_text().splitlines()
    name, lines, done, mutants = str(path.relative_to(folder)), [], 0, []

    def add(function, *change):
        function, *change = copy.deepcopy((function, *change))
        function.name += f"_{len(lines)}"
        text = ast.unparse(Replace(*change).visit(function) if change else function)
        start = len(lines) + 1
        lines.extend(" " * function.col_offset + line for line in text.splitlines())
        return range(start, len(lines) + 1)

    for function in functions(ast.parse("\n".join(old))):
        if changes := list(mistakes(function)):
            lines += old[done : function.end_lineno]
            done, control = function.end_lineno, add(function)
            probes = {None: range(0)}
            for kind, node, replacement, checked in changes:
                if checked not in probes:
                    revealed = ast.Call(ast.Name("reveal_type"), [checked], [])
                    probes[checked] = add(function, checked, revealed)
                place, added = f"{name}:{node.lineno}", add(function, node, replacement)
                mutants.append(Mutant(kind, place, name, added, control, probes[checked]))
    path.write_text("\n".join([*lines, *old[done:], ""]))
    return mutants


def errors_in(folder):
    """Return the codes that mypy, with the plugin, reports on each line, and the vague types."""
    command = [sys.executable, "-P", "-m", "mypy", "-O", "json", "--no-warn-unused-ignores"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1 and not done.stderr, done.stdout + done.stderr
    codes = defaultdict(list)
    for error in map(json.loads, done.stdout.splitlines()):
        if error["severity"] == "error":
            codes[error["file"], error["line"]].append(error["code"])
        elif re.fullmatch(r'Revealed type is "(?!.*Error\b).*"', error["message"]):
            codes[error["file"], error["line"]].append(HIDDEN)
    return codes


def measure(folder):
    """Mutate the code in `folder`, which has a mypy configuration, and print the counts."""
    paths = sorted(Path(folder).rglob("*.py"))
    mutants = [mutant for path in paths for mutant in add_mutants(path, folder)]
    codes = errors_in(folder)

    def count(path, lines):
        return Counter(code for line in lines for code in codes[path, line])

    kinds, totals, missed = defaultdict(Counter), defaultdict(Counter), []
    for mutant in mutants:
        new = set(count(mutant.path, mutant.lines) - count(mutant.path, mutant.control))
        is_hidden = HIDDEN in count(mutant.path, mutant.probe)
        group = "Checks of `Any` or `object`" if is_hidden else "Checks of a typed result"
        for row in kinds[mutant.kind], totals[group], totals["Total"]:
            row.update(made=1, alone=bool(new - CHECKER_CODES), both=bool(new))
        if not new and not is_hidden:
            missed.append(f"  {mutant.place}: {mutant.kind}")
    print(f"\n{'':<48}{'made':>6}{'mypy alone':>12}{'with the checker':>18}")
    for title, row in [*sorted(kinds.items()), *sorted(totals.items())]:
        made, alone, both = row["made"], row["alone"], row["both"]
        print(f"{title:<48}{made:>6}{alone:>12}{both:>12} {both / made:>5.0%}")
    print("\nChecks of a typed result that were broken, and not reported:", *missed, sep="\n")


def main():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "pyproject.toml", folder)
        for name in FOLDERS:
            shutil.copytree(ROOT / name, Path(folder, name))
        measure(folder)
