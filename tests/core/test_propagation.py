import asyncio
import contextlib
import functools
import inspect
import pickle
import sqlite3
import weakref

import cloudpickle
import pytest
import trio

import statusor
from statusor import (
    OK,
    Code,
    PropagationError,
    assign_or_return,
    catches,
    from_exception,
    internal_error,
    not_found_error,
    return_error,
    return_if_error,
)
from statusor.testing import assert_error
from support import Box, functions_in

MISSING = not_found_error("missing")


def passthrough(function):
    @functools.wraps(function)
    def inner(*args):
        return function(*args)

    return inner


def test_value_or_error_with_one_more_frame(propagates):
    @propagates
    def double(result):
        value = assign_or_return(result, "doubling")
        return 2 * value

    assert double(2) == 4
    error = double(double(MISSING))
    assert error == not_found_error("doubling: doubling: missing")
    line = double.__wrapped__.__code__.co_firstlineno + 2
    assert error.trace == (*MISSING.trace, *[(__file__, line, "double")] * 2)
    assert (MISSING.message, len(MISSING.trace)) == ("missing", 1)


def test_context_and_code(propagates):
    calls = []

    @propagates
    def load(result):
        assign_or_return(result, lambda: calls.append("lazy") or "a", code=Code.DATA_LOSS)
        return assign_or_return(result, code=calls.append("code"), context=calls.append("text"))

    assert (load(1), calls) == (1, ["code", "text"])
    assert_error(load(MISSING), Code.DATA_LOSS, "^a: missing$")
    assert calls == ["code", "text", "lazy"]


@pytest.mark.parametrize("context", [5, lambda: None, lambda: 1 / 0])
def test_a_bad_context_does_not_lose_the_error(propagates, context):
    @propagates
    def load():
        assign_or_return(MISSING, context)

    with pytest.raises((TypeError, ZeroDivisionError)) as caught:
        load()
    assert "NOT_FOUND: missing" in caught.value.__notes__[0]


def test_status_returns(propagates):
    @propagates
    def check(status):
        return_if_error(status, "checking")
        return "passed"

    @propagates
    def fail(error):
        return_error(error, code=Code.ABORTED)

    assert check(OK) == check(None) == "passed"
    assert check(MISSING).message == "checking: missing"
    assert_error(fail(MISSING), Code.ABORTED)
    for function, junk in (check, [MISSING]), (check, 0), (fail, OK):
        with pytest.raises(TypeError, match="takes"):
            function(junk)


def test_anywhere_an_expression_goes(propagates):
    @propagates
    def shapes(which, x):
        take = assign_or_return
        if which == 0:
            return [assign_or_return(y) for y in [x]][0]  # noqa: RUF015
        if which == 1:
            return sum(sum({assign_or_return(z) for z in [y]}) for y in [x])
        if which == 2:
            return next(map(take, [x]))
        return 0 + statusor.assign_or_return(x)

    for which in range(4):
        assert shapes(which, 7) == 7
        assert functions_in(shapes(which, MISSING)) == ["<module>", "shapes"]


def test_a_transaction_rolls_back(propagates):
    @contextlib.contextmanager
    def transaction():
        try:
            yield
        except Exception:
            connection.rollback()
            raise
        connection.commit()

    @propagates
    def insert(manager):
        with manager:
            connection.execute("insert into t values (1)")
            return_if_error(MISSING)

    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (x)")
        assert insert(connection) == insert(transaction()) == MISSING
        assert connection.execute("select * from t").fetchall() == []


def test_only_a_catch_all_sees_the_signal(propagates):
    @propagates
    def load():
        try:
            try:
                assign_or_return(MISSING, "c")
            except (RuntimeError, ValueError, OSError):
                return "wrong"
        except Exception as signal:
            return isinstance(signal, RuntimeError), str(signal), from_exception(signal)

    assert load() == (False, "NOT_FOUND: c: missing", not_found_error("c: missing"))


def test_it_never_makes_another_function_return(propagates):
    def helper():
        return assign_or_return(MISSING)

    def raw(depth):
        return raw(0) if depth else assign_or_return(MISSING)

    @propagates
    def outer(call):
        return call() if call else (lambda: assign_or_return(MISSING))()

    decorated = propagates(raw)
    cases = [
        ("helper", helper),
        ("helper", lambda: outer(helper)),
        ("<lambda>", lambda: outer(None)),
        ("raw", lambda: raw(0)),
        ("raw", lambda: decorated(1)),
        ("<module>", lambda: exec("assign_or_return(MISSING)", globals())),
    ]
    for name, call in cases:
        with pytest.raises(PropagationError, match=f"from {name} .*NOT_FOUND") as caught:
            call()
        assert pickle.loads(pickle.dumps(caught.value)).status == MISSING


def test_a_generator_expression_leaves_its_own_function(propagates):
    @catches(Exception)
    @propagates
    def consume(items):
        list(items)
        return "consumed"

    @propagates
    def produce(escape):
        items = (assign_or_return(x) for x in [MISSING])
        return items if escape else ("not left", consume(items))

    assert functions_in(produce(False)) == ["<module>", "produce"]
    with pytest.raises(PropagationError):
        list(produce(True))


def test_methods_closures_and_private_names(propagates):
    count = 0

    class Base:
        def get(self):
            return 10

    class Child(Base):
        __secret = 1

        @propagates
        def get(self, result: int = 100, *, __scale=2) -> int:
            """Doc."""
            nonlocal count
            count += 1
            __value = assign_or_return(result)
            return (super().get() + self.__secret + __value) * __scale, sorted(locals())

        @statusor.propagates
        @classmethod
        def make(cls):
            return assign_or_return(MISSING)

    names = ["_Child__scale", "_Child__value", "__class__", "count", "result", "self"]
    assert Child().get() == (222, names)
    assert Child().get(MISSING) == Child.make() == MISSING
    assert (count, Child.get.__doc__, Child.get.__name__) == (2, "Doc.", "get")
    assert inspect.signature(Child.get) == inspect.signature(Child.get.__wrapped__)


def test_no_temporary_keeps_a_value_alive(propagates, no_collector):
    boxes = []

    def make():
        boxes.append(weakref.ref(box := Box()))
        return box

    @propagates
    def use():
        assign_or_return(make(), make())
        value = assign_or_return(make())
        (other,) = assign_or_return([make()])
        del value, other
        return [box() for box in boxes]

    assert use() == [None] * 4


def test_a_value_is_freed_as_soon_as_its_expression_has_used_it(propagates, no_collector):
    boxes = weakref.WeakSet()

    def make():
        boxes.add(box := Box())
        return box

    def alive(*ignored):
        return len(boxes)

    @propagates
    def use():
        counts = [alive(id(make()), id(assign_or_return(make())))]
        counts += [alive(alive(make(), assign_or_return(make())))]
        if assign_or_return(make()):
            counts.append(alive())
        alive(make(), assign_or_return(make()))
        try:
            make() + assign_or_return(make())
        except TypeError:
            counts.append(alive())
        return counts

    assert use() == [0, 0, 0, 0]


def test_a_failure_leaves_no_cycle(propagates, no_collector):
    class Failure(Exception):
        pass

    @catches(Failure)
    def fail():
        raise Failure

    @propagates
    def chain(depth):
        if depth == 0:
            return 1 + assign_or_return(fail())
        if depth == 1:
            return assign_or_return(chain(0), str(depth))
        value = assign_or_return(chain(1))
        return value

    cause = weakref.ref(chain(2).cause)
    assert cause() is None


def test_other_exceptions_pass_with_their_line(propagates):
    @propagates
    def fail(exception):
        raise exception

    for exception in KeyError(), ExceptionGroup("g", [KeyError()]):
        with pytest.raises(type(exception)) as caught:
            fail(exception)
        lines = [entry.lineno + 1 for entry in caught.traceback if entry.name == "fail"]
        assert caught.value is exception
        assert lines == [fail.__wrapped__.__code__.co_firstlineno + 2]


def test_cloudpickle(propagates):
    @propagates
    def load(first, second):
        value = assign_or_return(first)
        return value + assign_or_return(second)

    twin = pickle.loads(cloudpickle.dumps(load))
    assert twin(1, 2) == 3
    for args in (MISSING, 1), (1, MISSING):  # cloudpickle does not keep the filename
        assert twin(*args).trace[-1][1:] == load(*args).trace[-1][1:]


def test_other_callables_underneath(form):
    def load(result):
        return assign_or_return(result)

    class Loader:
        def __call__(self, result):
            return assign_or_return(result)

    for inner in (
        passthrough(load),
        functools.cache(load),
        functools.partial(load),
        Loader(),
        Loader().__call__,
        statusor.propagates(load),
        catches(Exception)(load),
        lambda result: assign_or_return(result),
    ):
        decorated = statusor.propagates(inner)
        assert (decorated(1), decorated(MISSING)) == (1, MISSING)
    with pytest.raises(PropagationError):
        load(MISSING)
    with pytest.raises(TypeError, match="not property"):
        statusor.propagates(property(load))


def test_a_coroutine_behind_other_wrappers(form):
    async def load():
        return assign_or_return(MISSING)

    @functools.wraps(load)
    async def in_another_task():
        return await asyncio.create_task(load())

    assert asyncio.run(statusor.propagates(passthrough(load))()) == MISSING
    assert asyncio.run(statusor.propagates(in_another_task)()) == MISSING


def test_concurrent_calls_keep_their_own_errors(propagates):
    @propagates
    async def load(result):
        value = assign_or_return(await asyncio.sleep(0, result))
        return [assign_or_return(await asyncio.sleep(0, x)) for x in value]

    async def main():
        return await asyncio.gather(load([1]), load(MISSING), load([internal_error()]))

    assert inspect.iscoroutinefunction(load)
    assert asyncio.run(main()) == [[1], MISSING, internal_error()]


@pytest.mark.parametrize("library", ["asyncio", "trio"])
def test_task_groups(propagates, library):
    group = asyncio.TaskGroup if library == "asyncio" else trio.open_nursery
    module = asyncio if library == "asyncio" else trio

    async def sibling(started, fails):
        try:
            started.set()
            await module.Event().wait()
        finally:
            if fails:
                raise KeyError("sibling")

    @propagates
    async def load(fails):
        started = module.Event()
        async with group(), group() as tasks:
            if library == "asyncio":
                tasks.create_task(sibling(started, fails))
            else:
                tasks.start_soon(sibling, started, fails)
            await started.wait()
            return_error(MISSING)

    def run(fails):
        return asyncio.run(load(fails)) if library == "asyncio" else trio.run(load, fails)

    assert run(False) == MISSING
    with pytest.raises(ExceptionGroup) as caught:
        run(True)
    assert caught.value.split(KeyError)[1] is None
    assert "NOT_FOUND: missing" in caught.value.__notes__[0]
