"""Forks, and a process that can start no more threads."""

import pytest

from support import output_of, run_python

PRELUDE = """
        import asyncio, os, sys, threading, warnings
        from statusor.runtime import AsyncTask, Op, Promise, Scheduler
        warnings.simplefilter("ignore")  # of forking with threads

        def in_child(function):
            if (child := os.fork()) == 0:
                print(function(), flush=True)
                os._exit(0)
            os.waitpid(child, 0)

        async def awaited(future):
            return await future

        def no_more_threads():
            threading.stack_size(1 << 50)  # none of this size can start
"""


def printed(script):
    return output_of(PRELUDE + script, timeout=60).splitlines()


def test_a_forked_child_is_refused_and_leaves_the_parents_work_alone():
    script = """
        with Scheduler(1) as scheduler:
            promise = Promise()
            future = scheduler.submit(abs, promise.future, launch_id=1)
            future.add_done_callback(lambda done: print("callback", done.result(), flush=True))

            def child():
                error = scheduler.submit(int).result()
                scheduler.close()
                scheduler.__exit__(KeyError)
                return error.code.name, scheduler.poison(1, error)

            in_child(child)
            promise.set(-1)
    """
    assert printed(script) == ["('FAILED_PRECONDITION', False)", "callback 1"]


@pytest.mark.parametrize("place", ["task", "callback"])
def test_a_forked_child_may_use_a_scheduler_of_its_own(place):
    script = f"""
        def child():
            with Scheduler(1) as own:
                promise, seen = Promise(), []
                promise.future.add_done_callback(seen.append)
                promise.set(None)
                return len(seen), own.submit(lambda: own.submit(int, "7").result()).result()

        with Scheduler(1) as scheduler:
            if {place == "task"}:
                scheduler.submit(in_child, child)
            else:
                scheduler.submit(int).add_done_callback(lambda _: in_child(child))
    """
    assert printed(script) == ["(1, 7)"]


@pytest.mark.parametrize(
    "wait",
    [
        "future.result()",
        "future.status(0)",
        "asyncio.run(awaited(future))",
        "future.to_concurrent().exception().status",
        "Scheduler(1).submit(abs, future).result()",
        "Scheduler(1).submit(lambda: future).result()",
    ],
)
def test_an_inherited_future_fails_in_the_child_alone(wait):
    script = f"""
        promise, finished = Promise(), Promise()
        finished.set("kept")
        future = promise.future
        future.add_done_callback(lambda done: print("callback", done.result(), flush=True))
        in_child(lambda: ({wait}.code.name, finished.future.result()))
        promise.set(1)
    """
    assert printed(script) == ["('FAILED_PRECONDITION', 'kept')", "callback 1"]


def test_a_forked_child_ends_when_its_task_returns():
    script = """
        def fork():
            return 0 if (child := os.fork()) == 0 else os.waitpid(child, 0)[1]

        with Scheduler(1) as scheduler:
            print(scheduler.submit(fork).result())
    """
    assert printed(script) == ["0"]


def test_no_spare_thread():
    script = """
        with Scheduler(1) as scheduler:
            no_more_threads()
            print(scheduler.submit(lambda: scheduler.submit(int).result()).result().code.name)
    """
    assert printed(script) == ["RESOURCE_EXHAUSTED"]


def test_idle_workers_stand_in_for_the_thread_of_a_dropped_promise():
    script = """
        with Scheduler(1) as scheduler:
            promise = Promise()
            standard = scheduler.submit(abs, promise.future).to_concurrent()
            scheduler.submit(int).result()
            no_more_threads()
            del promise
            print(standard.exception(20).code.name)
    """
    assert printed(script) == ["ABORTED"]


@pytest.mark.parametrize("wait", ["last.future.result()", "asyncio.run(awaited(last.future))"])
@pytest.mark.parametrize("dropped", ["before", "during"])
def test_so_does_a_thread_that_waits(wait, dropped):
    script = f"""
        first, last, go = Promise(), Promise(), threading.Event()
        first.future.add_done_callback(lambda done: last.set(done.result()))
        waiter = threading.Thread(target=lambda: go.wait() and print({wait}.code.name), daemon=True)
        waiter.start()
        no_more_threads()
        if {dropped == "during"}:
            go.set()
            waiter.join(0.2)
        del first
        go.set()
        waiter.join(20)
    """
    assert printed(script) == ["ABORTED"]


def test_a_callback_may_wait_for_a_promise_that_is_dropped_later():
    script = """
        first, second, done = Promise(), Promise(), threading.Event()
        later, entered = second.future, threading.Event()
        first.future.add_done_callback(lambda _: (entered.set(), later.status(), done.set()))
        del first
        entered.wait()
        del second
        print(done.wait(20))
    """
    assert printed(script) == ["True"]


def test_a_promise_that_outlives_the_program_is_quiet():
    done = run_python(PRELUDE + "        (kept := Promise()).future.add_done_callback(id)")
    assert (done.returncode, "Exception ignored" in done.stderr) == (0, False)
