import asyncio
import contextlib
import functools
import inspect
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statusor import (
    Code,
    StatusError,
    assign_or_return,
    catches,
    not_found_error,
    propagates,
    return_if_error,
    throws,
)
from statusor.testing import assert_error
from support import Box

MISSING = not_found_error("missing")
DECORATORS = [propagates, catches(KeyError), throws]
STEPS = st.lists(st.sampled_from(["next", "send", "caught", "uncaught", "close"]), max_size=6)


def echo(log, stubborn):
    try:
        for index in range(3):
            try:
                log.append((yield index))
            except ValueError:
                yield "recovered"
            except GeneratorExit:
                if not stubborn or "refused" in log:
                    raise
                log.append("refused")
        return "done"
    finally:
        log.append("finally")


async def async_echo(log, stubborn):
    for index in range(3):
        try:
            log.append((yield index))
        except ValueError:
            yield await asyncio.sleep(0, "recovered")
        finally:
            log.append(await asyncio.sleep(0, "finally"))


async def transcript(function, steps, stubborn):
    log = []
    generator = function(log, stubborn)
    prefix = "a" if inspect.isasyncgen(generator) else ""
    send, throw, close = (getattr(generator, prefix + name) for name in ("send", "throw", "close"))
    actions = {
        "next": lambda: send(None),
        "send": lambda: send("sent"),
        "caught": lambda: throw(ValueError()),
        "uncaught": lambda: throw(KeyError()),
        "close": close,
    }
    for step in [*steps, "close", "close"]:
        try:
            log.append(await actions[step]() if prefix else actions[step]())
        except Exception as exception:
            log.append(repr(exception))
    return log


@pytest.mark.parametrize("decorate", DECORATORS)
@pytest.mark.parametrize("function", [echo, async_echo])
@given(steps=STEPS, stubborn=st.booleans())
def test_the_protocol_is_unchanged(decorate, function, steps, stubborn):
    plain = asyncio.run(transcript(function, steps, stubborn))
    assert asyncio.run(transcript(decorate(function), steps, stubborn)) == plain


def as_async(function):
    """The same items from an async generator, for decorators that need no early return."""

    async def items():
        with contextlib.closing(function()) as inner:
            for item in inner:
                yield item

    return items


async def drain(items):
    return [item async for item in items]


def test_the_error_is_the_last_item(propagates):
    @propagates
    def values():
        for result in 1, MISSING, 2:
            yield assign_or_return(result)

    @propagates
    async def async_values():
        for result in 1, MISSING, 2:
            yield assign_or_return(result)

    assert inspect.isgeneratorfunction(values)
    assert inspect.isasyncgenfunction(async_values)
    assert list(values()) == asyncio.run(drain(async_values())) == [1, MISSING]


def test_catches_ends_with_the_error():
    def values():
        yield 1
        raise FileNotFoundError

    decorate = catches(OSError)
    for first, last in decorate(values)(), asyncio.run(drain(decorate(as_async(values))())):
        assert first == 1
        assert_error(last, Code.NOT_FOUND)


def test_throws_raises_at_the_error_and_closes():
    log = []

    def values():
        try:
            yield MISSING
        finally:
            log.append("closed")

    with pytest.raises(StatusError) as first:
        list(throws(values)())
    with pytest.raises(StatusError) as second:
        asyncio.run(drain(throws(as_async(values))()))
    assert (first.value.status, second.value.status, log) == (MISSING, MISSING, ["closed"] * 2)


def test_an_error_while_closing_is_raised():
    @propagates
    def values():
        try:
            yield 1
        finally:
            return_if_error(MISSING)

    @propagates
    async def async_values():
        try:
            yield 1
        finally:
            return_if_error(MISSING)

    async def close_early():
        async with contextlib.aclosing(async_values()) as items:
            await anext(items)

    with pytest.raises(StatusError, match="missing"), contextlib.closing(values()) as items:
        next(items)
    with pytest.raises(StatusError, match="missing"):
        asyncio.run(close_early())


@pytest.mark.parametrize("decorate", DECORATORS)
def test_a_suspended_wrapper_holds_no_item(decorate, no_collector):
    @decorate
    def boxes():
        while True:
            yield Box()

    items = boxes()
    item = weakref.ref(next(items))
    assert item() is None


def test_the_loop_closes_an_abandoned_generator_once(caplog):
    log, kept = [], []

    async def abandon():
        kept.append(propagates(async_echo)(log, False))
        await anext(kept[0])

    asyncio.run(abandon())
    assert (log, caplog.text) == (["finally"], "")


def test_a_generator_holds_no_item_and_closes_its_source_before_the_error(propagates, no_collector):
    log = []

    def source():
        try:
            yield from [Box, lambda: MISSING]
        finally:
            log.append("closed")

    @propagates
    def boxes():
        makers = source()
        for make in makers:
            yield assign_or_return(make())

    items = boxes()
    item = weakref.ref(next(items))
    assert item() is None
    assert (next(items), log, list(items)) == (MISSING, ["closed"], [])


def test_a_generator_behind_a_decorated_call_method():
    def items(self):
        yield assign_or_return(MISSING)

    class Source:
        __call__ = functools.wraps(items)(lambda self: items(self))

    with pytest.raises(StatusError, match="missing"):
        list(throws(propagates(Source()))())
