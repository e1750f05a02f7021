import contextvars
import gc
import os
import threading
import tracemalloc
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statusor import Code, aborted_error, not_found_error
from statusor.runtime import Marker, Promise, ReadyQueue, Scheduler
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


def test_no_workers():
    with pytest.raises(ValueError, match="at least 1"):
        Scheduler(0)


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


def test_a_raising_task_leaves_no_cycle(scheduler, no_collector):
    box = Box()
    assert_error(scheduler.submit(lambda box: 1 / 0, box).result(), Code.UNKNOWN)
    scheduler.submit(int).result()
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


def test_no_spare_thread():
    script = """
        import threading
        from statusor.runtime import Scheduler
        with Scheduler(1) as scheduler:
            threading.stack_size(1 << 50)  # no thread of this size can start
            print(scheduler.submit(lambda: scheduler.submit(int).result()).result().code.name)
    """
    assert output_of(script) == "RESOURCE_EXHAUSTED"


@pytest.mark.parametrize("end", [0, MISSING, None])
def test_a_chain_of_100_000_returns_its_memory(end):
    tracemalloc.start()
    with Scheduler(2) as scheduler:
        start = Promise()
        future = start.future
        for index in range(100_000):
            future = scheduler.submit(lambda x: x + 1, future, launch_id=index // 2)
        if end is not None:
            start.set(end)
    result = future.result(0)
    del scheduler, future
    gc.collect()
    in_use, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.code is Code.CANCELLED if end is None else result in (100_000, MISSING)
    assert in_use < 100_000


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


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused(scheduler):
    if (child := os.fork()) == 0:
        os._exit(scheduler.submit(int).result(10).code)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == Code.FAILED_PRECONDITION
