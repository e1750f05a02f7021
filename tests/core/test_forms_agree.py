"""Generated functions behave alike recompiled and wrapped."""

import ast
import asyncio
import contextlib
import inspect
import itertools
import os
import textwrap
import traceback
from unittest import mock

from hypothesis import given, reject, settings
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

def pick(first, *rest, **named):
    return note((first, rest, named))[0]

class Holder:
    def __init__(self, value):
        self.value = note(value)
    def plus(self, other):
        return note(self.value + other)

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
# The local `u` starts unbound, and `bump()` changes `c` in the middle of an expression.
BODY = """nonlocal d
global g
b = c = g = u = 0
del u
def bump():
    nonlocal c
    c += 1
    return c
{}
{} (a, b, c, d, g)"""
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
        ", str(take(source(a)))",
        ", code=note(None), context=note('x')",
        ", *['starred']",
    ]
)
names = st.sampled_from(["assign_or_return", "so.assign_or_return", "take"])


def fill(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


def early_returns(expressions):
    producers = st.sampled_from(["source", "source", "callee", ""])
    return fill("{}({}({}){})", names, producers, expressions, options)


# Each evaluates its operands in some order of its own, and gives a number.
OPERATORS = [
    "(note({}) + {})",
    "({} + {})",
    "({} - -{})",
    "({} or {})",
    "({} < {} < note(5))",
    "pick({}, {})",
    "pick({}, key={})",
    "pick(*[note({})], {})",
    "pick({}, **dict(key=note(1)), other={})",
    "Holder({}).plus({})",
    "(Holder({})\n.plus({}))",
    "(\n{} +\nHolder({}).value\n)",
    "[{}, {}][note(1)]",
    "note([7, {}])[{} > 0]",
    "note([{}, {}])[:note(1)][0]",
    "{{0: note({}), note(1): {}}}[0]",
    "len({{note({}), {}}})",
    "sum([note({}) for _ in range({} % 2)])",
]


def bodies(is_async, is_generator):
    leaves = ["a", "b", "c", "d", "g", "1", "u", "bump()", "(a := 7)"]
    leaves += ["(await later(2))"] * is_async + ["((yield 3) or 0)"] * is_generator
    expressions = st.recursive(
        st.sampled_from(leaves),
        lambda inner: st.one_of(
            early_returns(inner),
            early_returns(inner),
            st.sampled_from(OPERATORS).flatmap(lambda form: fill(form, inner, inner)),
            st.sampled_from(OPERATORS).flatmap(
                lambda form: fill(form, inner, early_returns(inner))
            ),
            fill("({} if {} else {})", inner, inner, inner),
            fill("sum([{} for _ in 'ab'])", inner),
            fill("sum({} for _ in 'ab')", inner.filter(lambda text: "await" not in text)),
        ),
        max_leaves=4,
    )
    targets = st.sampled_from(["", "a = ", "b: int = ", "c = ", "d = ", "g = ", "a = b = "])
    targets |= st.sampled_from(["b += ", "a += ", "c += ", "note(log)[0] = ", "a, b = ", "u = "])
    targets |= st.just("yield " if is_generator else "return ")
    simple = st.one_of(
        fill("{}{}", targets, early_returns(expressions)),
        fill("{}{}", targets, expressions),
        fill("return_if_error(source({}){})", st.sampled_from(["OK", "None", "a"]), options),
        fill("if a > b: return_error(internal_error('stop'){})", options),
        fill("note({}) if a else return_if_error(source(OK))", expressions),
        st.just("note(sorted(locals()))"),
    )

    def compound(inner):
        block = st.lists(inner, min_size=1, max_size=3).map(
            lambda lines: textwrap.indent("\n".join(lines), "    ")
        )
        return st.one_of(
            fill("if {}:\n{}\nelse:\n{}", expressions, block, block),
            fill("for _ in 'ab':\n{}\nelse:\n{}", block, block),
            fill("for _ in note([{}]):\n{}", expressions, block),
            fill("with Manager({} > 3) as m:\n{}", expressions, block),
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
    is_async, is_generator = kind = draw(st.sampled_from(KINDS))
    statements = "\n".join(draw(BODIES[kind]))
    body = textwrap.indent(BODY.format(statements, "yield" if is_generator else "return"), " " * 8)
    shape = draw(st.sampled_from(SHAPES))
    source = PRELUDE + shape.format(kind="async def" if is_async else "def", body=body)
    try:
        compile(source, "generated", "exec")
    except SyntaxError:  # a comprehension cannot hold `yield`, or `:=` in its iterable
        reject()
    return source


KINDS = list(itertools.product([False, True], repeat=2))
BODIES = {kind: bodies(*kind) for kind in KINDS}
plans = st.lists(st.sampled_from(["value", "value", "error", "raise"]), max_size=6)


async def finished(result, log):
    """Await a coroutine, or read a generator to its end."""
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        is_async, items = inspect.isasyncgen(result), []
        with contextlib.suppress(StopIteration, StopAsyncIteration):
            for sent in itertools.cycle([None, 1]):
                items.append(await result.asend(sent) if is_async else result.send(sent))
                log.append("item")
        return [(item, item.trace) if is_error(item) else item for item in items]
    result = await result if inspect.iscoroutine(result) else result
    return (result, result.trace) if is_error(result) else result


def observe(path, inline, plans):
    with mock.patch.dict(os.environ, STATUSOR_INLINE=inline):
        module = load_module(path)
        function, instance = module.make(5)
    must_be_wrapped = inline == "0" or pauses_under_try_or_with(path.read_text())
    assert is_recompiled(function) != must_be_wrapped
    for plan in plans:
        module.plan[:], module.log[:] = plan, ["start"]
        try:
            outcome = asyncio.run(finished(function(instance, 1), module.log))
        except Exception as exception:
            frames = traceback.extract_tb(exception.__traceback__)
            outcome = repr(exception), [f.lineno for f in frames if f.filename == str(path)]
        yield outcome, list(module.log), vars(module).get("g")


def pauses_under_try_or_with(source):
    guards = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Try | ast.With)]
    return any("yield" in ast.unparse(guard) for guard in guards)


@settings(max_examples=400)
@given(source=programs(), plans=st.lists(plans, min_size=3, max_size=3))
def test_results_effects_and_traces_agree(tmp_path_factory, recwarn, source, plans):
    path = tmp_path_factory.mktemp("generated") / "generated.py"
    path.write_text(source)
    assert list(observe(path, "1", plans)) == list(observe(path, "0", plans))
