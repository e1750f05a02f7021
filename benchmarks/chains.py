"""A chain of functions, each calling the next and adding one, in each library's own styles."""

import itertools
import os
import runpy
import tempfile
import textwrap
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from .timing import race, report


class Library(NamedTuple):
    imports: str
    leaf: str
    value: str  # reads the value out of a successful `r`


class Style(NamedTuple):
    library: Library
    step: str
    step_with_context: str
    decorator: str = ""


PLAIN = Library("", "if x < 0: raise KeyError('missing')\nreturn x", "r")
STATUSOR = Library(
    "from statusor import *", "return not_found_error('missing') if x < 0 else x", "r"
)
BOXED = "return Err('missing') if x < 0 else Ok(x)"
RESULT = Library("from result import *", BOXED, "r.ok_value")
TYPANI = Library("from typani import Ok, Err, propagate", BOXED, "r.ok")
PYOCHAIN = Library("from pyochain import Ok, Err", BOXED, "r.unwrap()")
RETURNS = Library(
    "from returns.result import Result, Success as Ok, Failure as Err", BOXED, "r.unwrap()"
)
HELPERS = "def inc(y): return y + 1\ndef explain(e): return ('step', e)\n"


def by_hand(library, failed, error):
    step = f"r = NEXT\nif {failed}: return {{}}\nreturn Ok({library.value} + 1)"
    return Style(library, step.format("r"), step.format(f"Err(('step', {error}))"))


def mapped(library, map_error):
    return Style(library, "return NEXT.map(inc)", f"return NEXT.map(inc).{map_error}(explain)")


def ours(step):
    return Style(STATUSOR, step, step.replace("NEXT", "NEXT, 'step'"), "@propagates")


STATEMENT = ours("y = assign_or_return(NEXT)\nreturn y + 1")
STYLES = {
    "statusor": STATEMENT,
    "statusor, nested": ours("return assign_or_return(NEXT) + 1"),
    "statusor, an argument": ours("return inc(assign_or_return(NEXT))"),
    "statusor, conditional": ours("return (0 if x is None else assign_or_return(NEXT)) + 1"),
    "statusor, under try": ours(
        "try: y = assign_or_return(NEXT)\nexcept OSError: y = 0\nreturn y + 1"
    ),
    "statusor, wrapper": STATEMENT,
    "exceptions": Style(
        PLAIN,
        "y = NEXT\nreturn y + 1",
        "try: y = NEXT\nexcept KeyError as e: e.add_note('step'); raise\nreturn y + 1",
    ),
    "result, by hand": by_hand(RESULT, "type(r) is Err", "r.err_value"),
    "result.map": mapped(RESULT, "map_err"),
    "result.do": Style(
        RESULT,
        "return do(Ok(y + 1) for y in NEXT)",
        "return do(Ok(y + 1) for y in NEXT.map_err(explain))",
    ),
    "returns, by hand": by_hand(RETURNS, "type(r) is Err", "r.failure()"),
    "returns.map": mapped(RETURNS, "alt"),
    "returns.do": Style(
        RETURNS,
        "return Result.do(y + 1 for y in NEXT)",
        "return Result.do(y + 1 for y in NEXT.alt(explain))",
    ),
    "typani, by hand": by_hand(TYPANI, "r.is_err", "r.err"),
    "typani.map": mapped(TYPANI, "map_err"),
    "typani.propagate": Style(
        TYPANI,
        "return Ok(NEXT.unwrap() + 1)",
        "return Ok(NEXT.unwrap(note='step') + 1)",
        "@propagate",
    ),
}
if find_spec("pyochain"):
    STYLES["pyochain, by hand"] = by_hand(PYOCHAIN, "r.is_err()", "r.unwrap_err()")
    STYLES["pyochain.map"] = mapped(PYOCHAIN, "map_err")
EARLY_RETURNS = ["result.do", "returns.do", "typani.propagate"]


def source_of(style, depth, is_async=False, context=False):
    kind = "async def" if is_async else "def"
    step = style.step_with_context if context else style.step
    parts = [
        style.library.imports,
        HELPERS,
        f"{kind} f0(x):",
        textwrap.indent(style.library.leaf, " "),
    ]
    for level in range(1, depth):
        call = f"(await f{level - 1}(x))" if is_async else f"f{level - 1}(x)"
        body = textwrap.indent(step.replace("NEXT", call), " ")
        parts += [style.decorator, f"{kind} f{level}(x):", body]
    for name, argument in ("succeed", 0), ("fail", -1):
        call = f"f{depth - 1}({argument})"
        parts += [f"def {name}():", f" try: return {call}{'.send(None)' * is_async}"]
        parts += [" except StopIteration as stop: return stop.value"] * is_async
        parts += [" except KeyError as exception: return exception"]
    return "\n".join([*parts, f"def value(r): return {style.library.value}\n"])


def build(name, folder, depth, is_async, context):
    """Chains go through real files, since recompiling needs the source."""
    path = Path(folder, f"{name}-{depth}-{is_async}-{context}.py")
    path.write_text(source_of(STYLES[name], depth, is_async, context))
    with mock.patch.dict(os.environ, STATUSOR_INLINE="0" if "wrapper" in name else "1"):
        chain = runpy.run_path(str(path))
    assert chain["value"](chain["succeed"]()) == depth - 1
    assert "missing" in str(chain["fail"]())
    return chain


def measure(steps, is_async=False, context=False):
    # Depth 1 is one propagating function over the leaf. Deeper chains count the leaf.
    with tempfile.TemporaryDirectory() as folder:
        chains = {name: build(name, folder, max(2, steps), is_async, context) for name in STYLES}
    rounds = 40 if steps == 10 else 10
    return {
        outcome: race({name: chain[outcome] for name, chain in chains.items()}, rounds=rounds)
        for outcome in ("succeed", "fail")
    }


def main():
    for depth, is_async, context in itertools.product([10, 1, 100], [False, True], [False, True]):
        for outcome, times in measure(depth, is_async, context).items():
            kind = "async" if is_async else "sync"
            title = f"depth {depth}, {kind}, {outcome}s{', with context' * context}"
            report(title, times)
            peer = min(EARLY_RETURNS, key=times.get)
            print(f"  Against the fastest peer's early return, {peer}:")
            for name in STYLES:
                if STYLES[name].library is STATUSOR:
                    print(f"    {name:<30}{times[peer] / times[name]:>14.2f}x")
