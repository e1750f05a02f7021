"""`sees_errors`, `intercept`, and the signature that `@throws` gives."""

import asyncio
import contextlib
import functools
import inspect
import sqlite3
import sys
import typing
from collections.abc import AsyncGenerator, Iterator

import pytest

from statusor import (
    OK,
    Code,
    Error,
    Status,
    StatusError,
    StatusOr,
    assign_or_return,
    from_exception,
    intercept,
    not_found_error,
    propagates,
    sees_errors,
    throws,
    value_or_throw,
)
from support import load_module

MISSING = not_found_error("missing")


def plain(result):
    return result


async def coroutine(result):
    return await asyncio.sleep(0, result)


def generator(result):
    yield result


async def async_generator(result):
    yield await asyncio.sleep(0, result)


KINDS = [plain, coroutine, generator, async_generator]


def kind_of(function):
    tests = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    return [test(function) for test in tests]


def result_of(call):
    """The result of any kind of call, or its one item, or None."""

    async def finish():
        if inspect.isasyncgen(call):
            return next(iter([item async for item in call]), None)
        if inspect.isgenerator(call):
            return next(iter(list(call)), None)
        return await call if inspect.iscoroutine(call) else call

    return asyncio.run(finish())


@pytest.mark.parametrize("function", KINDS)
def test_intercept_runs_the_whole_call_inside_the_manager(function):
    log = []

    @contextlib.contextmanager
    def manager(result):
        try:
            yield (result + 1,) if result == 1 else None
        except StatusError as exception:
            log.append(exception.status)

    wrapped = intercept(throws(function), manager)
    assert (kind_of(wrapped), wrapped.__name__) == (kind_of(function), function.__name__)
    assert [result_of(wrapped(each)) for each in (1, 5, MISSING)] == [2, 5, None]
    assert log == [MISSING]


@pytest.mark.parametrize("function", KINDS)
def test_sees_errors_raises_inside_and_returns_outside(function):
    seen = []

    @contextlib.contextmanager
    def watching(result):
        try:
            yield
        except Exception as exception:
            seen.append(exception.status)
            raise

    wrapped = sees_errors(lambda inner: intercept(inner, watching))(function)
    assert kind_of(wrapped) == kind_of(function)
    captured = from_exception(KeyError("k"))
    for result in 1, OK, None, MISSING, captured:
        assert result_of(wrapped(result)) is result
    assert seen == [MISSING, captured]
    with pytest.raises(KeyError) as caught:
        value_or_throw(captured)
    assert caught.value is captured.cause


def test_a_cache_keeps_no_error():
    answers = [MISSING, 1, 2]

    class Settings:
        @classmethod
        @sees_errors(functools.cache)
        @propagates
        def get(cls, name: str) -> StatusOr[int]:
            return assign_or_return(answers.pop(0))

    assert [Settings.get("a") for _ in range(3)] == [MISSING, 1, 1]
    Settings.get.cache_clear()
    assert Settings.get("a") == 2
    assert inspect.signature(Settings.get).return_annotation == StatusOr[int]


def test_a_transaction_rolls_back():
    @contextlib.contextmanager
    def atomic():
        with connection:
            yield

    @sees_errors(atomic())
    def insert(status):
        connection.execute("insert into t values (?)", [str(status)])
        return status

    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (x)")
        assert (insert(MISSING), insert(OK)) == (MISSING, OK)
        assert connection.execute("select * from t").fetchall() == [("OK",)]


def test_what_the_function_raises_stays_an_exception():
    with pytest.raises(StatusError):
        sees_errors(functools.cache)(value_or_throw)(MISSING)


def test_a_decorator_that_gives_up_with_an_exception_of_its_own():
    @contextlib.contextmanager
    def giving_up(chained):
        try:
            yield
        except StatusError as exception:
            raise TimeoutError from (exception if chained else None)

    assert sees_errors(giving_up(True))(plain)(MISSING) is MISSING
    with pytest.raises(TimeoutError):
        sees_errors(giving_up(False))(plain)(MISSING)


def test_early_returns_are_seen_on_their_way_out(form):
    def twice(function):
        @functools.wraps(function)
        def retry():
            with contextlib.suppress(StatusError):
                return function()
            return function()

        return retry

    answers = [MISSING, 1, MISSING, MISSING]

    @propagates
    @sees_errors(twice)
    def load():
        return assign_or_return(answers.pop(0), "loading")

    assert (load(), load(), answers) == (1, MISSING.with_context("loading"), [])


def returned(function):
    hint = typing.get_type_hints(function, include_extras=True)["return"]
    assert "Error" not in str(inspect.signature(function).return_annotation)
    return hint


@pytest.mark.parametrize(
    ("function", "declared", "expected"),
    [
        (plain, StatusOr[int], int),
        (plain, Status, type(None)),
        (plain, Status | None, type(None)),
        (plain, Error, typing.Any),
        (coroutine, list[str] | None | Error, list[str] | None),
        (plain, typing.Annotated[StatusOr[int], "unit"], typing.Annotated[int, "unit"]),
        (plain, "StatusOr[dict[str, int]]", dict[str, int]),
        (generator, Iterator[StatusOr[int]], Iterator[int]),
        (async_generator, AsyncGenerator[int | Error, None], AsyncGenerator[int, None]),
    ],
)
def test_throws_tells_what_it_returns(function, declared, expected):
    function = type(function)(function.__code__, globals())
    function.__annotations__ = {"result": Code, "return": declared}
    assert returned(throws(function)) == expected
    assert inspect.signature(throws(function)).parameters["result"].annotation is Code
    assert function.__annotations__["return"] == declared


HEADERS = ["from __future__ import annotations"] + [""] * (sys.version_info >= (3, 14))


@pytest.mark.parametrize("header", HEADERS)
def test_throws_with_names_that_are_not_defined_yet(tmp_path, header):
    source = f"""
    {header}
    from statusor import Error, throws
    @throws
    def one(key: Later) -> StatusOr[Later]: ...
    class Store:
        @throws
        def many(self) -> list[Later] | Error: ...
    @throws
    def dotted() -> StatusOr[abc.Sequence[Later]]: ...
    from collections import abc
    @throws
    def odd() -> 1 / 0: ...
    class Later: ...
    """
    module = load_module(tmp_path / "m.py", source)
    assert (returned(module.one), returned(module.Store().many)) == (
        module.Later,
        list[module.Later],
    )
    assert list(inspect.signature(module.Store().many).parameters) == []
    assert returned(module.dotted) == module.abc.Sequence[module.Later]
    assert module.odd() is None


def test_throws_sees_through_a_type_alias():
    from typing_extensions import TypeAliasType

    T = typing.TypeVar("T")
    Found = TypeAliasType("Found", T | Error, type_params=(T,))

    @throws
    def find() -> Found[int]: ...

    assert returned(find) is int
