"""Ctrl-C and RecursionError, at every point where Python can raise them."""

# ruff: noqa: B023 (each closure is done with before its loop turns)

import asyncio
import contextlib
import itertools
import os
import sys
import threading
import traceback

import pytest

import statusor.runtime
from statusor import OK, Code, aborted_error, from_exception, is_error
from statusor.runtime import AsyncTask, Op, Promise, Scheduler
from support import output_of

RUNTIME = os.path.dirname(statusor.runtime.__file__)
PEER_DIED = aborted_error("peer died")
LONG = 20


def ctrl_c(point, function):
    """Raise Ctrl-C as the runtime's nth call begins or returns. Tell whether there was one."""
    points = itertools.count()

    def profile(frame, event, called):
        if event == "c_return" and called.__name__ == "__enter__" and sys.version_info >= (3, 15):
            return  # only 3.14 can raise it there
        # Python ignores what a finalizer raises.
        finalizing = any(
            each.f_code.co_name == "__del__" for each, _ in traceback.walk_stack(frame)
        )
        in_runtime = frame.f_code.co_filename.startswith(RUNTIME) and not finalizing
        if in_runtime and event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        function()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(points) > point


def overflow(point, function):
    """Call `function` with room for only n frames. Return whether it might have wanted more."""

    def descend():
        try:
            left = descend()
        except RecursionError:
            left = point
        if left == 0:
            with contextlib.suppress(RecursionError):
                function()
        return left - 1

    descend()
    return point < 25


@pytest.fixture(params=[ctrl_c, overflow])
def interrupts(request, no_collector):
    """One function for each point, which makes a call and interrupts it there."""

    def each():
        reached = [True]
        for point in itertools.count():
            if not reached.pop():
                return
            yield lambda function, point=point: reached.append(request.param(point, function))

    return each()


def on_another_thread(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    thread.join(LONG)
    assert not thread.is_alive()


@pytest.mark.parametrize("move", ["value", "error", "poison"])
@pytest.mark.parametrize("then", ["again", "close", "another set"])
def test_all_dependents_settle(interrupts, move, then):
    for interrupt in interrupts:
        scheduler, promise, seen = Scheduler(1), Promise(), []
        first = [scheduler.submit(abs, promise.future, launch_id="step") for _ in range(2)]
        last = scheduler.submit(max, scheduler.submit(abs, first[0]), first[1])
        last.add_done_callback(seen.append)
        standard = last.to_concurrent()
        waiting = scheduler.submit(last.result)
        scheduler.submit(int).result()

        def make_move():
            if move == "poison":
                return scheduler.poison("step", PEER_DIED)
            return promise.set(1 if move == "value" else PEER_DIED)

        interrupt(make_move)
        if then == "again" or not (promise.future.done() or first[0].done()):
            make_move()
        elif then == "another set":
            Promise().set(None)
        if then != "close":  # with no `result`, which would also finish what was left
            assert standard.exception(LONG) is None or move != "value"
        on_another_thread(scheduler.close)
        expected = 1 if move == "value" else PEER_DIED
        assert [future.result(0) for future in (*first, last, waiting)] == [expected] * 4
        assert standard.done() and len(seen) <= 1
        assert not scheduler.poison("step", PEER_DIED)
        promise.set(None)


@pytest.mark.parametrize("result", [1, PEER_DIED])
def test_the_next_set_finishes_it_or_finds_it_not_begun(interrupts, result):
    for interrupt in interrupts:
        promise = Promise()
        standard = promise.future.to_concurrent()
        interrupt(lambda: promise.set(result))
        on_another_thread(lambda: Promise().set(None))
        assert standard.done() == promise.future.done()
        promise.set(result)
        assert (
            from_exception(raised) is result if (raised := standard.exception(0)) else result == 1
        )


def test_an_awaiter_wakes(interrupts):
    async def main(interrupt):
        promise = Promise()
        task = asyncio.ensure_future(promise.future)
        await asyncio.sleep(0)
        interrupt(lambda: promise.set(1))
        promise.set(1)
        return await asyncio.wait_for(task, LONG)

    assert {asyncio.run(main(interrupt)) for interrupt in interrupts} == {1}


def test_a_thread_that_is_closing_finishes_it(no_collector):
    for point in itertools.count():
        scheduler, promise = Scheduler(1), Promise()
        waiting = scheduler.submit(promise.future.result)
        closer = threading.Thread(target=scheduler.close, daemon=True)
        closer.start()
        closer.join(0.01)
        overflow(point, lambda: promise.set(1))
        if promise.future.done():
            break
        scheduler.__exit__(KeyError)
        assert is_error(waiting.status()) and promise.set(None)
    closer.join(LONG)
    assert waiting.result(0) == 1


def test_one_ctrl_c_in_a_cascade_needs_no_second_call(no_collector):
    with Scheduler(1) as scheduler:
        promise = Promise()
        chain = [promise.future]
        for _ in range(20):
            chain.append(scheduler.submit(abs, chain[-1]))
        assert ctrl_c(100, lambda: promise.set(PEER_DIED))
        assert chain[-1].done() and chain[-1].status() is PEER_DIED


@pytest.mark.parametrize("priority", [0, 1])
@pytest.mark.parametrize("argument", ["none", "done", "pending"])
def test_submit(interrupts, argument, priority):
    for interrupt in interrupts:
        scheduler, promise, ran = Scheduler(1, max_pending=1), Promise(), []
        if argument == "done":
            promise.set(1)
        value = 1 if argument == "none" else promise.future
        interrupt(lambda: scheduler.submit(ran.append, value, launch_id=1, priority=priority))
        promise.set(1)
        while is_error(status := scheduler.submit(int).status(LONG)):
            assert status.code is Code.RESOURCE_EXHAUSTED
        on_another_thread(scheduler.close)
        assert ran in ([], [1]) and not scheduler.poison(1, PEER_DIED)


def test_an_abort_is_finished_by_close(interrupts):
    for interrupt in interrupts:
        scheduler, never = Scheduler(1), Promise()
        parked = scheduler.submit(abs, never.future)
        waiting = scheduler.submit(parked.result)
        scheduler.submit(int).result()
        interrupt(scheduler._pool.abort)
        on_another_thread(scheduler.close)
        assert [future.result(0).code for future in (parked, waiting)] == [Code.CANCELLED] * 2
        never.set(None)


def test_a_graph_ends(interrupts):
    for interrupt in interrupts:
        with Scheduler(1) as scheduler:
            promise, ran = Promise(), []
            task = AsyncTask([Op(lambda: promise.future), Op(lambda: ran.append(1))])
            future = task.run(scheduler)
            scheduler.submit(int).result()
            interrupt(lambda: promise.set(None))
            promise.set(None)
            status = future.result(LONG)
        assert (status, ran) == (OK, [1]) or (status.code is Code.CANCELLED and len(ran) <= 1)


def test_real_signals():
    script = """
        import random, signal
        from statusor import aborted_error
        from statusor.runtime import Promise, Scheduler

        def interrupt(number, frame):
            if armed and frame.f_code.co_name != "__del__":
                raise KeyboardInterrupt

        armed, rng, error, caught = False, random.Random(0), aborted_error(), 0
        signal.signal(signal.SIGALRM, interrupt)
        for turn in range(300):
            with Scheduler(2) as scheduler:
                promise = Promise()
                first = [scheduler.submit(abs, promise.future, launch_id=1) for _ in range(10)]
                last = [scheduler.submit(abs, future) for future in first]
                for attempt in range(1000):
                    try:
                        armed = attempt < 20
                        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, 1e-4), 2e-4)
                        if turn % 3:
                            promise.set(1 if turn % 3 == 1 else error)
                        else:
                            scheduler.poison(1, error)
                        armed = False
                        break
                    except KeyboardInterrupt:
                        armed = False
                        caught += 1
                signal.setitimer(signal.ITIMER_REAL, 0)
                assert [f.result(20) for f in last] == [1 if turn % 3 == 1 else error] * 10
                promise.set(None)
        print(caught > 0)
    """
    assert output_of(script) == "True"


def test_a_signal_handler_may_settle_what_it_interrupts():
    for point in itertools.count():
        with Scheduler(1) as scheduler:
            promise, points = Promise(), itertools.count()

            def handler(frame, event, _):
                if event in ("call", "c_return") and next(points) == point:
                    scheduler.poison("step", PEER_DIED)
                    promise.set(2)

            sys.setprofile(handler)
            future = scheduler.submit(abs, promise.future, launch_id="step")
            promise.set(1)
            sys.setprofile(None)
        assert future.result(0) in (promise.future.result(0), PEER_DIED)
        if next(points) <= point:
            break
