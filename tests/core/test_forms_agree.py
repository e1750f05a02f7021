"""Generated functions behave alike recompiled and wrapped."""

import asyncio
import os
import textwrap
import traceback
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from statusor import is_error
from support import is_recompiled, load_module

PRELUDE = """
import statusor as so
from statusor import *
from statusor import assign_or_return as take

log, plan = [], []

def note(value):
    log.append(str(value))
    return value

def source(value):
    fate = plan.pop() if plan else "value"
    log.append(fate)
    if fate == "raise":
        raise KeyError(len(log))
    return not_found_error(str(len(log))) if fate == "error" else value

async def later(value):
    return value

class Manager:
    def __init__(self, swallows):
        self.swallows = swallows
    def __enter__(self):
        log.append("enter")
    def __exit__(self, kind, exception, traceback):
        log.append(f"exit {exception}")
        return self.swallows

@propagates
def callee(value):
    value = assign_or_return(source(value), "callee")
    return value + 1

class Base:
    def base(self):
        return 3
"""
# Every shape has `self`, a parameter `a`, a local `b`, a cell `c`, a free `d` and a global `g`.
BODY = "nonlocal d\nglobal g\nb = c = g = 0\npeek = lambda: c\n{}\nreturn a, b, peek(), d, g"
SHAPES = [
    "def make(d):\n    @propagates\n    {kind} f(self, a):\n{body}\n    return f, Base()\n",
    "def make(d):\n  class C(Base):\n    @propagates\n    {kind} f(self, a):\n"
    "        self.__x = super().base()\n{body}\n  return C.f, C()\n",
]
options = st.sampled_from(
    [
        *[""] * 3,
        ", 'text'",
        ",\n'text'\n",
        ", note(f'b={b}')",
        ", lambda: note(f'c={c}')",
        ", code=Code.ABORTED",
        ", code=note(None), context=note('x')",
        ", *['starred']",
    ]
)
names = st.sampled_from(["assign_or_return", "so.assign_or_return", "take"])


def fill(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


def early_returns(expressions):
    return fill("{}({}({}){})", names, st.sampled_from(["source", "callee"]), expressions, options)


def bodies(is_async):
    expressions = st.recursive(
        st.sampled_from(["a", "b", "c", "d", "g", "1", "(await later(2))" if is_async else "2"]),
        lambda inner: st.one_of(
            early_returns(inner),
            fill("(note({}) + {})", inner, inner),
            fill("({} if {} else {})", inner, inner, inner),
            fill("sum([{} for _ in 'ab'])", inner),
            fill("sum({} for _ in 'ab')", inner.filter(lambda text: "await" not in text)),
        ),
        max_leaves=3,
    )
    targets = st.sampled_from(["", "a = ", "b: int = ", "c = ", "d = ", "g = ", "a = b = "])
    targets |= st.sampled_from(["b += ", "note(log)[0] = ", "a, b = ", "return "])
    simple = st.one_of(
        fill("{}{}", targets, early_returns(expressions)),
        fill("{}{}", targets, expressions),
        fill("return_if_error(source({}){})", st.sampled_from(["OK", "None", "a"]), options),
        fill("if a > b: return_error(internal_error('stop'){})", options),
        st.just("note(sorted(locals()))"),
    )

    def compound(inner):
        block = st.lists(inner, min_size=1, max_size=3).map(
            lambda lines: textwrap.indent("\n".join(lines), "    ")
        )
        return st.one_of(
            fill("if {}:\n{}\nelse:\n{}", expressions, block, block),
            fill("for _ in 'ab':\n{}\nelse:\n{}", block, block),
            fill("while note(True):\n{}\n    break", block),
            fill("with Manager({}):\n{}", st.booleans(), block),
            fill("try:\n{}\nfinally:\n{}", block, block),
            fill(
                "try:\n{}\nexcept {} as e:\n    note(e)\n{}",
                *(block, st.sampled_from(["KeyError", "Exception"]), block),
            ),
            fill("match {}:\n  case 1:\n{}\n  case _:\n{}", expressions, block, block),
        )

    return st.lists(st.recursive(simple, compound, max_leaves=6), min_size=1, max_size=3)


@st.composite
def programs(draw):
    is_async = draw(st.booleans())
    body = textwrap.indent(BODY.format("\n".join(draw(BODIES[is_async]))), " " * 8)
    shape = draw(st.sampled_from(SHAPES))
    return PRELUDE + shape.format(kind="async def" if is_async else "def", body=body)


BODIES = {is_async: bodies(is_async) for is_async in (False, True)}
plans = st.lists(st.sampled_from(["value", "value", "error", "raise"]), max_size=6)


def observe(path, inline, plans):
    with mock.patch.dict(os.environ, STATUSOR_INLINE=inline):
        module = load_module(path)
        function, instance = module.make(5)
    assert is_recompiled(function) == (inline == "1")
    for plan in plans:
        module.plan[:], module.log[:] = plan, ["start"]
        try:
            result = function(instance, 1)
            result = asyncio.run(result) if asyncio.iscoroutine(result) else result
            outcome = (result, result.trace) if is_error(result) else result
        except Exception as exception:
            frames = traceback.extract_tb(exception.__traceback__)
            outcome = repr(exception), [f.lineno for f in frames if f.filename == str(path)]
        yield outcome, list(module.log), module.g


@settings(max_examples=400)
@given(source=programs(), plans=st.lists(plans, min_size=3, max_size=3))
def test_results_effects_and_traces_agree(tmp_path_factory, recwarn, source, plans):
    path = tmp_path_factory.mktemp("generated") / "generated.py"
    path.write_text(source)
    assert list(observe(path, "1", plans)) == list(observe(path, "0", plans))
