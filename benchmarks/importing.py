"""What recompiling adds to an import."""

import itertools
import tempfile
from pathlib import Path

from .timing import race, report

HEADER = "import os\nfrom statusor import *\n"
BODIES = {
    "two lines": "    y = assign_or_return(load(x))\n    return y + {0}\n",
    "ten lines": '''    """Load part {0}."""
    path = os.path.join("parts", str(x))
    data = assign_or_return(load(path), "loading")
    total = 0
    for row in data.splitlines():
        if not row.startswith("#"):
            total += len(row.split(","))
    return_if_error(save(path, total), lambda: f"saving {{path}}")
    print(f"part {0} has {{total}} cells")
    return total
''',
}


def functions(body, numbers, decorator):
    return "".join(f"\n\n{decorator}def f{n}(x):\n{body.format(n)}" for n in numbers)


def measure(folder, source):
    paths = (Path(folder, f"module{number}.py") for number in itertools.count())

    def fresh():
        (path := next(paths)).write_text(source)
        return str(path), compile(source, str(path), "exec")

    contestants = {
        "statusor": lambda new: exec(new[1], namespace := {"__file__": new[0]}) or namespace,
        "compile the source once": lambda new: compile(source, new[0], "exec"),
    }
    return race(contestants, rounds=10, fresh=fresh)


def main():
    for name, body in BODIES.items():
        for plain in 0, 2000:
            source = HEADER + functions(body, range(200, 200 + plain), "")
            source += functions(body, range(200), "@propagates\n")
            with tempfile.TemporaryDirectory() as folder:
                title = f"import 200 decorated and {plain} plain functions of {name}"
                report(title, measure(folder, source))
