"""Forced races: one thread is paused at each of its lines in turn, while a rival acts.

That is how threads can meet without the GIL, so these tests need no luck on either build.
"""

# ruff: noqa: B023 (each closure is done with before its loop turns)

import concurrent.futures
import itertools
import os
import sys
import threading
import weakref

import pytest

import statusor.runtime
from statusor import OK, Code, aborted_error, is_error, not_found_error
from statusor.runtime import (
    AsyncTask,
    Launches,
    Op,
    Promise,
    ReadyQueue,
    Scheduler,
    TaskGraph,
    _calls,
    _future,
    _waiting,
)
from statusor.testing import assert_error
from support import Box, Gate

RUNTIME = os.path.dirname(statusor.runtime.__file__)
MISSING, PEER_DIED = not_found_error("missing"), aborted_error("peer died")
# A rival may need the paused thread. On a busy machine this can miss a race, but not invent one.
RIVAL_SECONDS = 0.005
LONG = 20


def in_background(function):
    future = concurrent.futures.Future()

    def run():
        try:
            future.set_result(function())
        except BaseException as exception:
            future.set_exception(exception)

    threading.Thread(target=run, daemon=True).start()
    return future


class Race:
    def __init__(self, line):
        self.paused = self.in_time = False
        self._lines_left, self._lock, self._armed = line, threading.Lock(), threading.Event()
        self._rival = self._running = None

    def against(self, rival):
        """Count this thread's lines in the runtime from here on, and start `rival` at the nth."""
        self._rival = rival
        sys.settrace(self._trace)
        frame = sys._getframe()
        while frame := frame.f_back:
            frame.f_trace = self._trace(frame, "call", None)
        self._armed.set()

    def finish(self):
        """Return the rival's result. If the nth line never came, it runs only now."""
        sys.settrace(None)
        assert self._armed.wait(LONG)
        self._start()
        return self._running.result(LONG)

    def _start(self):
        with self._lock:
            rival, self._rival = self._rival, None
            if rival is not None:
                self._running = in_background(rival)
            return rival is not None

    def _trace(self, frame, event, _):
        if not frame.f_code.co_filename.startswith(RUNTIME):
            return None
        self._lines_left -= event == "line"
        if self._lines_left == -1 and self._start():
            self.paused = True
            self.in_time = bool(concurrent.futures.wait([self._running], RIVAL_SECONDS).done)
        return self._trace


@pytest.fixture(autouse=True)
def no_naps(monkeypatch):
    """A thread that woke by itself would hide a lost wake."""
    monkeypatch.setattr(_waiting, "NAP_SECONDS", 1000)


@pytest.fixture
def races():
    """One race for each line, until the paused thread has no more."""

    def each():
        for line in itertools.count():
            yield (race := Race(line))
            if not race.paused:
                return

    tracer = sys.gettrace()
    yield each()
    sys.settrace(tracer)


def abort(scheduler):
    scheduler.__exit__(KeyError)


def occupy(scheduler):
    scheduler.submit(gate := Gate())
    gate.entered.wait()
    return gate


def test_two_sets(races):
    for race in races:
        promise, seen = Promise(), []
        promise.future.add_done_callback(lambda future: seen.append(future.result()))
        race.against(lambda: promise.set("rival"))
        wins = {"paused": promise.set("paused"), "rival": race.finish()}
        assert [name for name in wins if wins[name]] == seen == [promise.future.result()]


@pytest.mark.parametrize("paused", ["set", "add_done_callback"])
def test_a_set_and_a_callback(races, paused):
    for race in races:
        promise, seen = Promise(), []
        promise.future.add_done_callback(seen.append)
        moves = [lambda: promise.set(1), lambda: promise.future.add_done_callback(seen.append)]
        race.against(moves.pop(paused == "set"))
        moves[0]()
        race.finish()
        assert len(seen) == 2


def test_a_set_and_a_wait(races):
    for race in races:
        promise = Promise()
        race.against(lambda: promise.set(1))
        result = promise.future.result(RIVAL_SECONDS)
        assert race.finish() and (result == 1 or result.code is Code.DEADLINE_EXCEEDED)


@pytest.mark.parametrize("paused", ["set", "poison"])
def test_a_set_and_a_listener_that_leaves(races, scheduler, paused):
    for race in races:
        promise = Promise()
        leaving = scheduler.submit(abs, promise.future, launch_id="step")
        staying = scheduler.submit(abs, promise.future)
        moves = [lambda: promise.set(1), lambda: scheduler.poison("step", PEER_DIED)]
        race.against(moves.pop(paused == "set"))
        moves[0]()
        race.finish()
        assert (staying.result(LONG), leaving.result(LONG) in (1, PEER_DIED)) == (1, True)


@pytest.mark.parametrize("paused", ["drop", "add_done_callback"])
def test_a_dropped_promise_and_a_callback(races, paused):
    for race in races:
        holder, called = [Promise()], threading.Event()
        future = holder[0].future
        moves = [holder.clear, lambda: future.add_done_callback(lambda _: called.set())]
        race.against(moves.pop(paused == "drop"))
        moves[0]()
        race.finish()
        assert future.result(LONG).code is Code.ABORTED and called.wait(LONG)


@pytest.mark.parametrize("thread", ["same", "other"])
def test_a_promise_that_is_dropped_while_its_future_is_locked(thread):
    holder = [Promise()]
    future = holder[0].future
    with future._lock:
        holder.clear() if thread == "same" else in_background(holder.clear).result(LONG)
        assert not future.done()
    assert_error(future.result(LONG), Code.ABORTED)


def test_two_dropped_promises(races, no_collector):
    for race in races:
        with _calls.process.starting_helper:  # an earlier helper may still be on its way
            pass
        first, second, called = [Promise()], [Promise()], threading.Semaphore(0)
        for holder in first, second:
            holder[0].future.add_done_callback(lambda done: (done.status(), called.release()))
        # Pauses the helper thread, which `threading.settrace` cannot reach.
        start = _calls._start_helper
        with pytest.MonkeyPatch.context() as patch:

            def traced():
                patch.undo()
                race.against(second.clear)
                start()

            patch.setattr(_calls, "_start_helper", traced)
            first.clear()
            assert called.acquire(timeout=LONG)
        race.finish()
        assert any(called.acquire(timeout=0.01) for _ in range(LONG * 100))


def test_two_threads_take_unfinished_calls(races):
    for race in races:
        made = []
        _calls.process.unfinished.append((made.append, "old"))
        race.against(lambda: (_calls.run(), _calls.process.unfinished.append((made.append, "new"))))
        _calls.run()
        race.finish()
        _calls.run()
        assert sorted(made) == ["new", "old"]


def test_two_arguments(races, scheduler):
    for race in races:
        first, second, ran = Promise(), Promise(), []
        future = scheduler.submit(lambda *values: ran.append(values), first.future, second.future)
        race.against(lambda: second.set(2))
        first.set(1)
        race.finish()
        assert (future.result(LONG), scheduler.submit(int).result(), ran) == (None, 0, [(1, 2)])


def test_a_job_that_is_queued_twice_runs_once():
    promise, gate = Promise(), Gate()
    promise.set(1)
    with Scheduler(2) as scheduler:
        ran = []
        future = scheduler.submit(
            lambda *_: (ran.append(1), gate()), promise.future, promise.future
        )
        gate.entered.wait()
        assert scheduler.submit(int).result(LONG) == 0
        gate.open()
    assert (future.status(0), ran) == (OK, [1])


def test_two_readers_of_a_queue(races):
    for race in races:
        queue = ReadyQueue()
        for priority in 1, 0:
            queue.put(priority, priority=priority)
        race.against(queue.get)
        assert {queue.get(), race.finish()} == {0, 1}


@pytest.mark.parametrize("paused", ["track", "set"])
def test_a_launch_that_ends_while_another_joins(races, paused):
    for race in races:
        launches, old, new = Launches(), Promise(), Promise()
        launches.track("step", old.future)
        moves = [lambda: launches.track("step", new.future), lambda: old.set(1)]
        race.against(moves.pop(paused == "track"))
        moves[0]()
        race.finish()
        assert launches.poison("step", PEER_DIED) and new.future.result(0) is PEER_DIED


@pytest.mark.parametrize("rival", [abort, Scheduler.close], ids=["abort", "close"])
@pytest.mark.parametrize("awaits", [False, True])
def test_submit_and_shutting_down(races, no_collector, rival, awaits):
    never = Promise()
    for race in races:
        scheduler, launch = Scheduler(1), Box()
        race.against(lambda: rival(scheduler))
        future = scheduler.submit(id, never.future if awaits else 0, launch_id=launch)
        race.finish()
        status = future.status(0)
        assert status is OK or status.code in (Code.CANCELLED, Code.FAILED_PRECONDITION)
        assert never.future._listeners == {}
        launch = weakref.ref(launch)
        assert launch() is None
    never.set(None)


def test_two_submits_for_the_last_place(races):
    for race in races:
        never = Promise()
        with Scheduler(1, max_pending=1) as scheduler:
            race.against(lambda: scheduler.submit(abs, never.future))
            futures = [scheduler.submit(abs, never.future), race.finish()]
            never.set(1)
        assert sorted(is_error(future.status()) for future in futures) == [False, True]


def test_whoever_waited_finds_room(races):
    for race in races:
        with Scheduler(1, max_pending=1) as scheduler:
            start = Promise()

            def submit_next():
                future.status()
                return scheduler.submit(int).result()

            future = scheduler.submit(lambda _: race.against(submit_next), start.future)
            start.set(None)
            future.status()
            assert race.finish() == 0


def test_a_poisoned_task_never_starts(races):
    for race in races:
        with Scheduler(1) as scheduler:
            gate, late = occupy(scheduler), []
            future = scheduler.submit(lambda: late.append(future.done()), launch_id="step")
            race.against(lambda: (gate.open(), scheduler.submit(int).result()))
            was_poisoned = scheduler.poison("step", PEER_DIED)
            race.finish()
        assert is_error(future.status()) == was_poisoned
        # A rival that outlasts its pause may start the task just before the poison lands.
        assert late != [True] or not race.in_time


@pytest.mark.parametrize("rival", [abort, Scheduler.close], ids=["abort", "close"])
def test_a_returned_future_and_shutting_down(races, rival):
    never = Promise()
    for race in races:
        scheduler = Scheduler(1)
        future = scheduler.submit(lambda: race.against(lambda: rival(scheduler)) or never.future)
        scheduler.submit(int).status()
        race.finish()
        assert_error(future.result(0), Code.CANCELLED)
    never.set(None)


def test_a_wait_and_an_abort(races):
    never = Promise()
    for race in races:
        scheduler = Scheduler(1)
        future = scheduler.submit(
            lambda: race.against(lambda: abort(scheduler)) or never.future.result()
        )
        future.status(RIVAL_SECONDS * 4)
        race.finish()
        assert_error(future.result(0), Code.CANCELLED)
    never.set(None)


@pytest.mark.parametrize("feeder", ["queued", "blocked", "callback", "tracked callback", "failure"])
@pytest.mark.parametrize("paused", ["close", "task"])
def test_close_cancels_nothing_that_will_be_fed(races, feeder, paused):
    for race in races:
        scheduler, food, gate = Scheduler(2), Promise(), Gate()
        scheduler.submit(int).result()
        fed = scheduler.submit(abs, food.future)

        def work():
            gate()
            if paused == "task":
                race.against(scheduler.close)
            return MISSING if feeder == "failure" else None

        source = scheduler.submit(work, launch_id=feeder.startswith("tracked") or None)
        if feeder == "queued":
            scheduler.submit(lambda _: food.set(1), source)
        elif feeder == "blocked":
            scheduler.submit(lambda: (source.result(), food.set(1)))
        else:
            last = scheduler.submit(abs, source) if feeder == "failure" else source
            last.add_done_callback(lambda done: (done.status(), food.set(1)))
        if paused == "task":
            gate.open()
            fed.status(LONG)
        else:
            timer = threading.Timer(RIVAL_SECONDS * 4, gate.open)  # if close sleeps before its line
            timer.start()
            race.against(gate.open)
            scheduler.close()
            timer.cancel()
        race.finish()
        assert fed.result(0) == 1


def settled_down(closing):
    """Give a closing scheduler the time to look at its jobs, and perhaps to err."""
    concurrent.futures.wait([closing], RIVAL_SECONDS * 2)


@pytest.mark.parametrize("feeder", ["queued", "blocked", "timed out"])
def test_close_looks_again_at_a_job_that_can_go_on(monkeypatch, feeder):
    def slow_to_wake(*args):
        sleep_until(*args)
        if threading.current_thread() in feeders:
            threading.Event().wait(RIVAL_SECONDS * 10)

    def feed(_):
        feeders.append(threading.current_thread())
        source.status(RIVAL_SECONDS * 10 if feeder == "timed out" else None)
        go.set(None)
        gate()
        food.set(1)

    sleep_until, feeders = _waiting.Waiter.sleep_until, []
    monkeypatch.setattr(_waiting.Waiter, "sleep_until", slow_to_wake)
    scheduler, go, food, gate, fed = Scheduler(2), Promise(), Promise(), Gate(), Promise()
    source = scheduler.submit(
        lambda: go.future.result() or fed.set(scheduler.submit(abs, food.future))
    )
    scheduler.submit(feed, source if feeder == "queued" else None)
    settled_down(closing := in_background(scheduler.close))
    if feeder != "timed out":
        go.set(None)
    gate.entered.wait()
    settled_down(closing)
    gate.open()
    closing.result(LONG)
    assert fed.future.result(0).result(0) == 1


def test_close_and_a_wait_that_ends_while_it_looks(races):
    for race in races:
        scheduler, go, food, gate = Scheduler(1), Promise(), Promise(), Gate()
        fed = scheduler.submit(abs, food.future)
        scheduler.submit(lambda: (go.future.result(), gate(), food.set(1)))
        scheduler.submit(int).result()
        _future._claim(go.future, None)  # as by a thread that is slow to tell the listeners

        def close():
            race.against(lambda: _future._notify(go.future))
            scheduler.close()

        settled_down(closing := in_background(close))
        race.finish()
        settled_down(closing)
        gate.open()
        closing.result(LONG)
        assert fed.result(0) == 1


@pytest.mark.parametrize("waits", [True, False])
def test_close_wakes_when_the_last_job_ends_or_begins_to_wait(scheduler, waits):
    never = Promise()
    future = scheduler.submit(gate := Gate(never.future if waits else MISSING))
    settled_down(closing := in_background(scheduler.close))
    gate.open()
    closing.result(LONG)
    assert (future.result(0).code, never.set(None)) == (
        Code.CANCELLED if waits else Code.NOT_FOUND,
        True,
    )


@pytest.mark.parametrize("result", [1, MISSING])
def test_close_and_an_outside_future_that_has_just_settled(races, result):
    for race in races:
        scheduler, promise = Scheduler(1), Promise()
        future = scheduler.submit(abs, scheduler.submit(abs, promise.future))
        settled = []
        race.against(lambda: (settled.append(promise.future.done()), scheduler.close()))
        promise.set(result)
        race.finish()
        assert future.result(0) == result or (settled, future.result(0).code) == (
            [False],
            Code.CANCELLED,
        )


def test_two_ops_end_together(races, scheduler):
    for race in races:
        parts, graph, ran = [Promise(), Promise()], TaskGraph(), []
        nodes = [graph.add(AsyncTask([Op(lambda part=part: part.future)])) for part in parts]
        graph.add(AsyncTask([Op(lambda: ran.append(1))]), after=nodes)
        future = graph.start(scheduler)
        scheduler.submit(int).result()
        race.against(lambda: parts[1].set(None))
        parts[0].set(None)
        race.finish()
        assert (future.result(LONG), ran) == (OK, [1])


def test_two_ops_fail_together(races, scheduler, caplog, no_collector):
    for race in races:
        parts, graph = [Promise(), Promise()], TaskGraph()
        for part in parts:
            graph.add(AsyncTask([Op(lambda part=part: part.future)]))
        future = graph.start(scheduler)
        scheduler.submit(int).result()
        caplog.clear()
        race.against(lambda: parts[1].set_exception(KeyError("raised")))
        parts[0].set(not_found_error("returned"))
        race.finish()
        message = future.result(LONG).message
        parts = part = graph = future = None  # which logs the error that lost
        for _ in range(LONG * 100):  # without the GIL, only once the rival's thread has ended
            if {"raised" in text for text in [message, *caplog.messages]} == {True, False}:
                break
            threading.Event().wait(0.01)
        else:
            pytest.fail("an error was lost")
