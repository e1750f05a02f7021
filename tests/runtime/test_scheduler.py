import asyncio
import contextlib
import contextvars
import functools
import gc
import itertools
import sys
import threading
import tracemalloc
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statusor import Code, StatusError, aborted_error, catches, not_found_error, value_or
from statusor.runtime import AsyncTask, Marker, Op, Promise, ReadyQueue, Scheduler, TaskGraph
from statusor.testing import assert_error
from support import Box, Gate, output_of, run_python

MISSING = not_found_error("missing")
PEER_DIED = aborted_error("peer died").with_payload("rank", b"3")


def occupy(scheduler, **options):
    gate = Gate("late")
    future = scheduler.submit(gate, **options)
    gate.entered.wait()
    return gate, future


def blocked_on(scheduler, future):
    """Submit a wait, and return once it has begun. Needs a scheduler of one worker."""
    waiting = scheduler.submit(future.result)
    scheduler.submit(int).result()
    return waiting


@given(st.lists(st.sampled_from(Marker) | st.tuples(st.integers(0, 2), st.integers(-1, 1))))
def test_queue_order(entries):
    queue, tasks = ReadyQueue(), []
    for entry in entries:
        if isinstance(entry, Marker):
            queue.put(entry)
        else:
            tasks.append((entry, task := lambda: None))
            queue.put(task, depth=entry[0], priority=entry[1])
    expected = [m for marker in Marker for m in entries if m is marker]
    expected += [task for _, task in sorted(tasks, key=lambda pair: pair[0], reverse=True)]
    assert [queue.get() for _ in range(len(queue))] == expected


def test_depth_then_priority(scheduler):
    order = []
    gate = Gate()
    scheduler.submit(lambda: (gate(), scheduler.submit(order.append, "nested", priority=-9)))
    gate.entered.wait()
    for name, priority in ("low", -1), ("first", 0), ("second", 0), ("high", 0.5):
        scheduler.submit(order.append, name, priority=priority)
    gate.open()
    scheduler.close()
    assert order == ["nested", "high", "first", "second", "low"]


def test_context_variables_are_copied(scheduler):
    variable = contextvars.ContextVar("variable")
    variable.set("submitter")
    scheduler.submit(variable.set, "task").result()
    assert scheduler.submit(variable.get).result() == variable.get() == "submitter"


def test_what_a_function_may_do(scheduler):
    async def forgotten():
        pass

    part = Promise()
    future = scheduler.submit(lambda: part.future)
    assert scheduler.submit(future.done).result() is False
    part.set(MISSING)
    assert future.result() is MISSING
    assert type(scheduler.submit(exit, 1).result().cause) is SystemExit
    assert_error(scheduler.submit(forgotten).result(), Code.INVALID_ARGUMENT, "async")
    assert scheduler.submit(str, MISSING).result() == "NOT_FOUND: missing"


@pytest.mark.parametrize("option", ["workers", "max_pending"])
def test_bad_counts(option):
    with pytest.raises(ValueError, match=f"{option} must be at least 1"):
        Scheduler(**{option: 0})
    with pytest.raises(TypeError, match="integer"):
        Scheduler(**{option: 1.5})


def test_poison_wakes_waiters_and_drops_everything(scheduler, no_collector):
    gate, running = occupy(scheduler, launch_id="step")
    box, ran, outside = Box(), [], Promise()
    queued = scheduler.submit(ran.append, box, launch_id="step")
    parked = scheduler.submit(ran.append, box, outside.future, launch_id="step")
    box = weakref.ref(box)
    assert scheduler.poison("step", PEER_DIED)
    assert box() is None
    assert [f.result(0) for f in (running, queued, parked)] == [PEER_DIED] * 3
    gate.open()
    outside.set(1)
    scheduler.close()
    assert (running.result(), ran) == (PEER_DIED, [])


def graph_of(function):
    graph = TaskGraph()
    graph.add(AsyncTask([Op(function)]))
    return graph


async def awaited(future):
    return (await future).code


READERS = {
    "result": lambda on, f: on.submit(f).result(),
    "dependent": lambda on, f: on.submit(abs, on.submit(f), launch_id=1).result(),
    "returned": lambda on, f: on.submit(on.submit, f).result(),
    "nested": lambda on, f: on.submit(lambda: on.submit(f).result().code).result(),
    "await": lambda on, f: asyncio.run(awaited(on.submit(f))),
    "to_concurrent": lambda on, f: on.submit(f).to_concurrent().result(),
    "to_concurrent later": lambda on, f: (f := on.submit(f), f.status())[0].to_concurrent().done(),
    "graph.run": lambda on, f: graph_of(f).run(on),
    "graph.start": lambda on, f: graph_of(f).start(on).result(),
    "task.run": lambda on, f: AsyncTask([Op(f)]).run(on).result(),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("decorate", [lambda f: f, catches(KeyError)], ids=["raises", "returns"])
def test_a_failed_task_leaves_no_cycle(no_collector, reader, decorate):
    @decorate
    def fail(box):
        raise KeyError

    box = Box()
    with Scheduler(1) as scheduler, contextlib.suppress(KeyError):
        READERS[reader](scheduler, functools.partial(fail, box))
    box = weakref.ref(box)
    assert box() is None


def test_nested_waits_on_one_worker(scheduler):
    def descend(depth):
        return depth and 1 + scheduler.submit(descend, depth - 1).result()

    assert scheduler.submit(descend, 3000).result() == 3000


def test_spare_threads_stand_down(scheduler):
    promise = Promise()
    waiting = blocked_on(scheduler, promise.future)
    promise.set(1)
    assert waiting.result() == 1
    gate, _ = occupy(scheduler)
    second = scheduler.submit(int)
    assert_error(second.result(0.05), Code.DEADLINE_EXCEEDED)
    gate.open()


def test_nothing_else_runs_on_a_waiting_thread(scheduler):
    lock = threading.RLock()

    def hold():
        with lock:
            return scheduler.submit(lock.acquire, False).result()

    assert scheduler.submit(hold).result() is False


@pytest.mark.parametrize("end", [0, MISSING, None])
def test_a_long_chain_returns_its_memory(end):
    tracemalloc.start()
    with Scheduler(2) as scheduler:
        start = Promise()
        future = start.future
        for index in range(20_000):
            future = scheduler.submit(lambda x: x + 1, future, launch_id=index // 2)
        if end is not None:
            start.set(end)
    result = future.result(0)
    del scheduler, future
    gc.collect()
    gc.collect()  # without the GIL, a dict that threads have shared is freed one collection later
    in_use, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.code is Code.CANCELLED if end is None else result in (20_000, MISSING)
    assert in_use < 50_000


def test_close_runs_what_can_run_and_cancels_the_rest(scheduler):
    outside, inside, knot = Promise(), Promise(), Promise()
    stranded = scheduler.submit(str, outside.future)
    waiting = scheduler.submit(stranded.result)
    part = scheduler.submit(lambda: outside.future)
    fed = scheduler.submit(str, inside.future)
    scheduler.submit(lambda: inside.set(scheduler.submit(int).result()))
    ring = scheduler.submit(lambda: knot.future.result())
    knot.set(ring)
    scheduler.close()
    assert fed.result(0) == "0"
    for future in stranded, waiting, part, ring:
        assert_error(future.result(0), Code.CANCELLED)
    assert_error(scheduler.submit(int).result(0), Code.FAILED_PRECONDITION)
    assert outside.set(1)


def test_a_dropped_promise_beats_close(scheduler):
    promise = Promise()
    future = scheduler.submit(str, promise.future)
    del promise
    scheduler.close()
    assert_error(future.result(0), Code.ABORTED)


def test_close_from_its_own_task(scheduler):
    outside = Promise()
    stranded = scheduler.submit(str, outside.future)
    after = scheduler.submit(lambda: scheduler.close() or scheduler.submit(int))
    assert_error(after.result(), Code.FAILED_PRECONDITION)
    assert_error(stranded.result(), Code.CANCELLED)


def test_an_exception_cancels_unstarted_work():
    never = Promise()
    with pytest.raises(KeyError), Scheduler(1) as scheduler:
        waiting = blocked_on(scheduler, never.future)
        gate, running = occupy(scheduler)
        queued = scheduler.submit(int)
        queued.add_done_callback(lambda _: gate.open())
        raise KeyError
    assert running.result(0) == "late"
    for future in waiting, queued:
        assert_error(future.result(0), Code.CANCELLED)
    never.set(None)


def test_a_dropped_scheduler_finishes_and_ends():
    promise = Promise()
    future = Scheduler(1).submit(lambda _: threading.current_thread(), promise.future)
    promise.set(1)
    future.result().join(60)
    assert not future.result().is_alive()


def test_exit_waits_for_running_work_and_reports_the_rest():
    done = run_python("""
        import threading
        from statusor.runtime import Promise, Scheduler
        scheduler, never, started = Scheduler(1), Promise(), threading.Event()
        cancelled = threading.Event()
        scheduler.submit(lambda: (started.set(), cancelled.wait(), print(never.future.result())))
        started.wait()
        scheduler.submit(print, "unstarted").add_done_callback(lambda _: cancelled.set())
    """)
    assert (done.returncode, done.stdout) == (0, "CANCELLED: the scheduler was shut down\n")
    assert "nothing read its error: CANCELLED" in done.stderr
    assert "Exception ignored" not in done.stderr


@pytest.mark.parametrize("wait", ["future.result()", "scheduler.close()"])
@pytest.mark.parametrize("thread", ["main_thread", "current_thread"])
def test_ctrl_c(wait, thread):
    # A signal that lands on another thread, or just before the wait, does not wake the main one.
    script = f"""
        import signal, threading
        from statusor.runtime import Promise, Scheduler
        signal.signal(signal.SIGINT, signal.default_int_handler)
        never, submitted = Promise(), Promise()
        def interrupt():
            submitted.future.result()
            signal.pthread_kill(threading.{thread}().ident, signal.SIGINT)
            return never.future.result()
        try:
            with Scheduler(1) as scheduler:
                future = scheduler.submit(interrupt)
                submitted.set(None)
                {wait}
        except KeyboardInterrupt:
            print(future.result(0).code.name)
    """
    assert output_of(script) == "CANCELLED"


def test_max_pending_sheds_load(logged):
    with Scheduler(1, max_pending=3) as scheduler:
        gate, running = occupy(scheduler)
        outside, box = Promise(), Box()
        scheduler.submit(int)
        parked = scheduler.submit(abs, outside.future, launch_id="step")
        refused = scheduler.submit(id, box)
        assert_error(refused.result(0), Code.RESOURCE_EXHAUSTED, "max_pending=3")
        box, later = weakref.ref(box), []
        assert box() is None
        parked.add_done_callback(lambda _: later.append(scheduler.submit(int)))
        assert scheduler.poison("step", PEER_DIED) and parked.status() is PEER_DIED
        scheduler.submit(int)
        gate.open()
        assert (running.result(), later[0].result()) == ("late", 0)
        outside.set(None)
    assert ["RESOURCE_EXHAUSTED" in message for message in logged()] == [True]


def test_a_refused_submit_keeps_no_memory(scheduler):
    scheduler.close()
    tracemalloc.start()
    for _ in range(2000):
        scheduler.submit(int, launch_id="step").status()
    in_use, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert in_use < 50_000


class Unbuilt(StatusError):
    def __init__(self):
        pass


class Unspeakable(Exception):
    def __str__(self):
        raise SystemExit

    def __getattribute__(self, name):
        raise GeneratorExit


@pytest.mark.parametrize("cls", [Unbuilt, Unspeakable, KeyboardInterrupt, GeneratorExit])
@pytest.mark.parametrize("core_fails", [False, True])
def test_a_worker_survives_whatever_is_raised(scheduler, monkeypatch, cls, core_fails):
    def fail(*_):
        raise cls

    if core_fails:
        monkeypatch.setattr("statusor.runtime._outcome.from_exception", lambda _: 1 / 0)
    assert_error(scheduler.submit(fail).result(60), Code.UNKNOWN, cls.__name__)
    gate, future = occupy(scheduler)
    future.add_done_callback(fail)
    gate.open()
    assert scheduler.submit(int).result(60) == 0


def test_a_callback_may_submit_to_a_closing_scheduler(scheduler):
    stranded, later = Promise(), []
    gate, future = occupy(scheduler, launch_id="step")
    future.add_done_callback(lambda _: later.append(scheduler.submit(int)))
    closer = threading.Thread(target=scheduler.close)
    closer.start()
    while not scheduler.submit(abs, stranded.future).done():
        closer.join(0.001)
    gate.open()
    closer.join()
    assert later[0].result(0) == 0


def lines_run_while_closing(length, make_step):
    """Count the runtime's work on every thread. Time would do, on a machine with nothing else."""
    lines, never = itertools.count(), Promise()

    def trace(frame, event, _):
        next(lines)
        return trace

    previous = sys.gettrace(), threading.gettrace()
    threading.settrace(trace)
    try:
        with Scheduler(1) as other, Scheduler(2) as scheduler:
            future = scheduler.submit(gate := Gate(0))
            for _ in range(length):
                future = scheduler.submit(make_step(scheduler, other, never.future), future)
            sys.settrace(trace)
            gate.open()
    finally:
        sys.settrace(previous[0])
        threading.settrace(previous[1])
    assert (future.result(0), never.set(None)) == (0, True)
    return next(lines)


@pytest.mark.parametrize(
    "make_step",
    [
        lambda own, *_: lambda x: own.submit(abs, x),
        lambda own, *_: lambda x: own.submit(abs, x).result(),
        lambda _, other, never: lambda x: other.submit(abs, x).result(),
        lambda own, _, never: lambda x: value_or(own.submit(abs, never).result(), x),
    ],
    ids=["returns a future", "waits", "waits outside", "outlives a cancelled task"],
)
def test_closing_is_linear(make_step):
    assert lines_run_while_closing(800, make_step) < 20 * lines_run_while_closing(100, make_step)
