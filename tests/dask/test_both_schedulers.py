"""What `Scheduler` and `DaskScheduler` share. Functions are local, so that they pickle whole."""

import asyncio
import gc
import operator
import threading
import uuid

import distributed
import pytest

from statusor import (
    OK,
    Code,
    aborted_error,
    assign_or_return,
    not_found_error,
    propagates,
)
from statusor.runtime import Promise, Scheduler
from statusor.testing import assert_error
from statusor_dask import DaskScheduler
from support import functions_in

PEER_DIED = aborted_error("peer died").with_payload("rank", b"3")


@pytest.fixture(params=["threads", "dask"])
def scheduler(request):
    if request.param == "dask":
        yield DaskScheduler(request.getfixturevalue("client"))
    else:
        with Scheduler(2) as scheduler:
            yield scheduler


@pytest.fixture
def event(scheduler, request):
    """Makes events that a task on this scheduler can use."""
    if isinstance(scheduler, Scheduler):
        return threading.Event
    return lambda: distributed.Event(client=request.getfixturevalue("client"))


def test_values_and_dependencies(scheduler):
    async def wait():
        return await total

    one = scheduler.submit(int, "1")
    total = scheduler.submit(lambda *xs: sum(xs), one, 10, one, scheduler.submit(operator.neg, one))
    assert (total.status(), total.result(), asyncio.run(wait()), total.done()) == (OK, 11, 11, True)
    assert total.to_concurrent().result() == 11
    assert scheduler.submit(lambda x: x, (len, "no task")).result() == (len, "no task")


def test_equal_calls_are_not_merged(scheduler):
    assert scheduler.submit(uuid.uuid4).result() != scheduler.submit(uuid.uuid4).result()


def test_an_error_arrives_whole_and_skips_dependents(scheduler, tmp_path, caplog):
    @propagates
    def load():
        return assign_or_return(not_found_error("x" * 50_000).with_payload("k", b"v"), "loading")

    gc.collect()
    caplog.clear()
    future = scheduler.submit(load)
    for _ in range(3):
        future = scheduler.submit(lambda _: (tmp_path / "ran").touch(), future)
    error = future.result()
    assert (error, functions_in(error)) == (load(), ["load", "load"])
    assert scheduler.submit(str, future).result() == error
    assert scheduler.submit(int).result() == 0
    del future
    gc.collect()
    assert ((tmp_path / "ran").exists(), "nothing read" in caplog.text) == (False, False)


def test_exceptions(scheduler):
    class TwoArguments(Exception):
        def __init__(self, first, second):
            super().__init__(first)

    def fail(make):
        raise make()

    error = scheduler.submit(fail, lambda: FileNotFoundError("gone")).result()
    assert type(assert_error(error, Code.NOT_FOUND).cause) is FileNotFoundError
    assert "in fail" in error.format()
    for make in lambda: KeyError(threading.Lock()), lambda: TwoArguments(1, 2), SystemExit:
        assert_error(scheduler.submit(fail, make).result(), Code.UNKNOWN, type(make()).__name__)


def test_outside_futures(scheduler):
    good, bad = Promise(), Promise()
    first = scheduler.submit(operator.neg, good.future)
    second = scheduler.submit(operator.neg, first)
    third = scheduler.submit(max, first, bad.future)
    assert_error(second.result(0.01), Code.DEADLINE_EXCEEDED)
    bad.set(PEER_DIED)
    assert third.result(0) is PEER_DIED
    good.set(5)
    assert second.result() == 5
    with Scheduler(1) as other:
        assert other.submit(str, second).result() == "5"


def test_poison(scheduler, event, tmp_path):
    started, release = event(), event()
    running = scheduler.submit(lambda: (started.set(), release.wait(60)), launch_id="step")
    chain = [running]
    for _ in range(3):
        chain.append(scheduler.submit(lambda _: (tmp_path / "ran").touch(), chain[-1]))
    assert started.wait(60)
    assert not scheduler.poison("other", PEER_DIED)
    assert scheduler.poison("step", PEER_DIED)
    assert [future.result(0) for future in chain] == [PEER_DIED] * 4
    assert scheduler.submit(str, running).result(0) is PEER_DIED
    assert not scheduler.poison("step", PEER_DIED)
    assert scheduler.submit(int, launch_id="step").result() == 0
    release.set()
    assert [future.result() for future in [scheduler.submit(int) for _ in range(4)]] == [0] * 4
    assert (running.result(), (tmp_path / "ran").exists()) == (PEER_DIED, False)


def test_misuse(scheduler):
    async def forgotten():
        pass

    for options in {"priority": "high"}, {"priority": float("nan")}, {"launch_id": []}:
        with pytest.raises((TypeError, ValueError)):
            scheduler.submit(int, **options)
    with pytest.raises(TypeError, match="function"):
        scheduler.submit(1)
    with pytest.raises(TypeError, match="Error"):
        scheduler.poison("id", KeyError())
    assert_error(scheduler.submit(forgotten).result(), Code.INVALID_ARGUMENT)
