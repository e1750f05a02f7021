import asyncio
import random
import threading

import pytest

from statusor import (
    OK,
    Code,
    StatusError,
    cancelled_error,
    from_exception,
    internal_error,
    not_found_error,
)
from statusor.runtime import AsyncTask, Op, Promise, Scheduler, TaskGraph
from statusor.testing import assert_error
from support import Gate

MISSING = not_found_error("missing")


def graph_of(*functions):
    graph = TaskGraph()
    for function in functions:
        graph.add(AsyncTask([Op(function, "step")]))
    return graph


def raiser(exception):
    def fail():
        raise exception

    return fail


def later(scheduler, settle):
    """An op whose future is settled after the op has returned."""

    def op():
        promise = Promise()
        scheduler.submit(settle, promise)
        return promise.future

    return op


@pytest.mark.parametrize("error", [MISSING, from_exception(KeyError("cause"))])
def test_an_error_is_returned(scheduler, logged, error):
    for op in lambda: error, later(scheduler, lambda promise: promise.set(error)):
        status = graph_of(op).run(scheduler)
        assert status == error.with_context("op 'step'")
        assert (status.trace, status.cause) == (error.trace, error.cause)
    assert logged() == []


@pytest.mark.parametrize(
    "make",
    [
        KeyError,
        StopIteration,
        MemoryError,
        SystemExit,
        lambda: StatusError(MISSING),
        lambda: ExceptionGroup("one", [KeyError()]),
    ],
)
@pytest.mark.parametrize("at_once", [True, False])
def test_an_exception_is_raised_again(scheduler, make, at_once):
    exception = make()
    op = raiser(exception) if at_once else later(scheduler, lambda p: p.set_exception(exception))
    with pytest.raises(type(exception)) as caught:
        graph_of(op).run(scheduler)
    assert caught.value is exception
    assert graph_of(op).start(scheduler).result().message.startswith("op 'step': ")


def test_a_task_stops_names_the_op_and_runs_again(scheduler):
    log, answers = [], [None, MISSING]
    task = AsyncTask([Op(lambda: log.append(1)), Op(answers.pop), Op(lambda: log.append(3))])
    assert_error(task.run(scheduler).result(), Code.NOT_FOUND, "^op 'pop': missing$")
    assert (task.run(scheduler).result(), log) == (OK, [1, 1, 3])


def test_misuse(scheduler):
    for ops in [], [Op(int), Op(int, device="gpu")]:
        with pytest.raises(ValueError, match="one device"):
            AsyncTask(ops)
    task = AsyncTask([Op(int, device="gpu")])
    graph = TaskGraph()
    assert graph.run(scheduler) is OK
    with pytest.raises(ValueError, match="no node of this graph"):
        graph.add(task, after=[TaskGraph().add(task)])
    for misuse in lambda: graph.add(int), lambda: AsyncTask([int]), lambda: graph.run([scheduler]):
        with pytest.raises(TypeError):
            misuse()
    graph.add(task)
    assert_error(graph.run({"cpu": scheduler}), Code.INVALID_ARGUMENT, "'gpu'")
    scheduler.close()
    assert_error(graph.run(scheduler), Code.FAILED_PRECONDITION)


@pytest.mark.parametrize("seed", range(10))
def test_order_and_devices(jumpy, seed):
    rng, graph, nodes, parents, log = random.Random(seed), TaskGraph(), [], [], {}
    for index in range(100):
        parents.append(rng.sample(range(index), min(index, 2)))
        op = Op(lambda i=index: log.setdefault(i, threading.current_thread()), device=index % 2)
        nodes.append(graph.add(AsyncTask([op]), [nodes[parent] for parent in parents[index]]))
    with Scheduler(1) as even, Scheduler(3) as odd:
        assert graph.run({0: even, 1: odd}) is OK
    order = list(log)
    assert all(order.index(p) < order.index(i) for i in range(100) for p in parents[i])
    assert [i for i in range(100) if log[i] is log[0]] == list(range(0, 100, 2))


def test_after_a_failure(logged):
    gate, pending, log = Gate(), Promise(), []
    graph = graph_of(lambda: pending.future, lambda: gate.entered.wait() and MISSING)
    graph.add(AsyncTask([Op(gate, device="slow"), Op(lambda: log.append(1), device="slow")]))
    with Scheduler(1) as cpu, Scheduler(1) as slow:
        future = graph.start({"cpu": cpu, "slow": slow})
        cpu.submit(int).result()
        assert not future.done()
        gate.open()
        assert_error(future.result(), Code.NOT_FOUND)
        pending.set(internal_error("too late"))
    graph = pending = None
    assert log == []
    assert ["too late" in message for message in logged()] == [True]


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        (lambda: MISSING, internal_error, "NOT_FOUND"),
        (lambda: MISSING, raiser(TimeoutError()), "DEADLINE_EXCEEDED"),
        (raiser(KeyError()), raiser(TimeoutError()), "UNKNOWN"),
        (cancelled_error, lambda: MISSING, "NOT_FOUND"),
        (raiser(asyncio.CancelledError()), lambda: MISSING, "NOT_FOUND"),
    ],
)
def test_which_failure_wins(first, second, winner):
    gate = Gate()
    graph = graph_of(lambda: gate.entered.wait() and first())
    graph.add(AsyncTask([Op(lambda: gate() or second(), device="slow")]))
    with Scheduler(1) as cpu, Scheduler(1) as slow:
        future = graph.start({"cpu": cpu, "slow": slow})
        cpu.submit(gate.open)
        assert future.result().code.name == winner


def test_a_timeout_stops_the_run(scheduler):
    gate, log = Gate(), []
    status = graph_of(gate, lambda: log.append(1)).run(scheduler, timeout=0.01)
    gate.open()
    scheduler.close()
    assert (status.code, log) == (Code.DEADLINE_EXCEEDED, [])


def test_a_long_graph_from_inside_a_task_while_closing():
    graph, after = TaskGraph(), []
    for _ in range(100_000):
        after = [graph.add(AsyncTask([Op(int)]), after)]
    with Scheduler(1) as scheduler:
        future = scheduler.submit(graph.run, scheduler)
    assert future.result(0) is OK
