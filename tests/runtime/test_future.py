import ast
import asyncio
import concurrent.futures
import pickle
import threading
from pathlib import Path

import pytest

import statusor.runtime
from statusor import Code, StatusError, not_found_error, unavailable_error
from statusor.runtime import Launches, Promise, StatusFuture
from statusor.testing import assert_error

MISSING = not_found_error("missing")


def test_the_first_set_wins(logged):
    promise = Promise()
    assert_error(promise.future.result(0.001), Code.DEADLINE_EXCEEDED)
    assert_error(promise.future.result(-1), Code.DEADLINE_EXCEEDED)
    assert not promise.future.done()
    assert [promise.set(None), promise.set(MISSING), promise.set_exception(KeyError())] == [
        *(True, False, False)
    ]
    assert (promise.future.result(), promise.future.done(), logged()) == (None, True, [])


def test_misuse():
    promise = Promise()
    with pytest.raises(ValueError, match="NaN"):
        promise.future.result(float("nan"))
    for misuse in promise.set_exception, promise.future.add_done_callback:
        with pytest.raises(TypeError):
            misuse(1)
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(promise.future)
    assert promise.set(1)


def test_racing_setters(jumpy):
    promises = [Promise() for _ in range(2000)]
    calls = []

    def race(value):
        wins = []
        for promise in promises:
            promise.future.add_done_callback(calls.append)
            wins.append(promise.set(value))
        return wins

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        wins = list(zip(*pool.map(race, range(4)), strict=True))
    assert [row.count(True) for row in wins] == [1] * 2000
    assert [row.index(True) for row in wins] == [p.future.result() for p in promises]
    assert len(calls) == 8000


def test_callbacks_run_in_order_and_alone(logged):
    promise, calls = Promise(), []
    promise.future.add_done_callback(lambda _: calls.append(1))
    promise.future.add_done_callback(lambda _: 1 / 0)
    promise.future.add_done_callback(lambda future: calls.append(future.result()))
    promise.set(2)
    promise.future.add_done_callback(lambda _: calls.append(3))
    assert (calls, logged()) == ([1, 2, 3], ["A future's callback raised"])


def test_ctrl_c_in_a_callback_spares_the_others():
    def interrupt(_):
        raise KeyboardInterrupt

    promise, calls = Promise(), []
    promise.future.add_done_callback(interrupt)
    promise.future.add_done_callback(calls.append)
    with pytest.raises(KeyboardInterrupt):
        promise.set(1)
    assert calls == [promise.future]


def test_a_long_chain_uses_no_recursion():
    first = Promise()
    future = first.future
    for _ in range(100_000):
        promise = Promise()
        future.add_done_callback(lambda done, promise=promise: promise.set(done.result() + 1))
        future = promise.future
    first.set(0)
    assert future.result(0) == 100_000


def test_a_callback_may_wait_for_a_later_one():
    first, second, third, seen = Promise(), Promise(), Promise(), []
    second.future.add_done_callback(lambda _: third.set(3))
    first.future.add_done_callback(lambda _: (second.set(2), seen.append(third.future.result())))
    first.set(1)
    assert seen == [3]


def test_a_dropped_promise_aborts_and_runs_no_callback_here():
    promise, called = Promise(), Promise()
    future = promise.future
    future.add_done_callback(lambda _: called.set(threading.current_thread()))
    del promise
    assert_error(future.result(0), Code.ABORTED, "dropped")
    assert called.future.result(60).name == "statusor-callbacks"


def test_a_promise_that_another_thread_drops(scheduler):
    def make():
        holder.append(Promise())
        return holder[0].future

    holder = []
    future = scheduler.submit(make)
    scheduler.submit(int).result()
    holder.clear()
    assert_error(future.result(20), Code.ABORTED, "dropped")


def test_an_unread_error_is_logged_once(logged, scheduler):
    def failed():
        promise = Promise()
        promise.set(MISSING)
        return promise.future

    failed().result()
    scheduler.submit(len, failed()).result()
    repr(failed())
    assert len(logged()) == 1
    source = failed()
    scheduler.submit(max, scheduler.submit(len, source), scheduler.submit(len, source))
    del source
    assert ["NOT_FOUND: missing\nTrace" in message for message in logged()] == [True, True]


def test_await():
    async def main():
        promise = Promise()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(promise.future, 0.001)
        asyncio.get_running_loop().run_in_executor(None, promise.set_exception, StopIteration())
        return await promise.future

    assert type(asyncio.run(main()).cause) is StopIteration


def test_a_deferred_value_is_fetched_by_its_readers(scheduler):
    promise = Promise()
    answers = [unavailable_error(), 3, 2, 1]
    promise.set_deferred(lambda timeout: answers.pop())

    async def wait():
        return await promise.future

    assert len(answers) == 4
    assert (promise.future.result(), asyncio.run(wait())) == (1, 2)
    assert scheduler.submit(str, promise.future).result() == "3"
    assert_error(scheduler.submit(str, promise.future).result(), Code.UNAVAILABLE)


class Falsy(Exception):
    def __bool__(self):
        return False


def test_standard_futures():
    def converted(settle):
        standard = concurrent.futures.Future()
        future = StatusFuture.from_concurrent(standard)
        settle(standard)
        return future

    falsy = Falsy()
    assert converted(lambda f: f.set_result(1)).to_concurrent().result() == 1
    assert_error(converted(lambda f: f.cancel()).result(), Code.CANCELLED)
    assert converted(lambda f: f.set_exception(falsy)).result().cause is falsy
    for settle in lambda f: f.set_exception(falsy), lambda f: f.set_result(MISSING):
        with pytest.raises(StatusError):
            converted(settle).to_concurrent().result()
    promise = Promise()
    assert not promise.future.to_concurrent().cancel()
    back = StatusFuture.from_concurrent(promise.future.to_concurrent())
    promise.set(MISSING)
    assert back.result() is MISSING


def test_no_other_module_reaches_into_a_future():
    state = {"_listeners", "_outcome", "_process", "_lock"}
    assert state <= set(StatusFuture.__slots__)
    assert {
        path.name
        for path in Path(statusor.runtime.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in state
        if ast.unparse(node.value) != "self"
    } == {"_future.py"}


def test_launches():
    launches, promises = Launches(), [Promise() for _ in range(4)]
    for launch_id, promise in zip([1, 1, 2, None], promises, strict=True):
        launches.track(launch_id, promise.future)
    seen = []
    promises[0].future.add_done_callback(lambda _: seen.append(promises[1].future.done()))
    assert [launches.poison(each, MISSING) for each in (1, 1, None)] == [True, False, False]
    assert ([promise.set(0) for promise in promises], seen) == ([False, False, True, True], [True])
    assert promises[1].future.result() is MISSING
    launches.track(3, dropped := Promise().future)
    assert_error(dropped.result(60), Code.ABORTED)
    with pytest.raises(TypeError, match="hash"):
        launches.track([], dropped)
    with pytest.raises(TypeError, match="StatusFuture"):
        launches.track(1, promises[0])
