import gc
import os
import threading

import distributed
import numpy as np
import pytest

from statusor import OK, Code
from statusor.runtime import Promise
from statusor.testing import assert_error
from statusor_dask import DaskScheduler


def test_what_cannot_be_sent(client):
    scheduler = DaskScheduler(client)
    assert_error(scheduler.submit(str, threading.Lock()).result(0), Code.INVALID_ARGUMENT, "pickle")
    returned = scheduler.submit(lambda: Promise().future)
    assert_error(returned.result(), Code.INVALID_ARGUMENT, "cannot return")


@pytest.mark.parametrize("problem", ["dump", "load"])
def test_a_value_that_cannot_travel(client, problem):
    class Stuck:
        def __reduce__(self):
            return (int, ("x",)) if problem == "load" else 1 / 0

    def make(mine, other):
        mine.set()
        return other.wait(60) and Stuck()

    scheduler = DaskScheduler(client)
    # One on each worker, so that their dependent must move one of them.
    events = [distributed.Event(client=client) for _ in range(2)]
    values = [scheduler.submit(make, *events), scheduler.submit(make, *reversed(events))]
    both = scheduler.submit(lambda *_: 1, *values)
    for future in both, *values:
        assert_error(future.result(30), Code.INVALID_ARGUMENT, "pickling a task's value")
    assert scheduler.submit(int).result() == 0


def test_values_stay_on_the_workers_and_are_freed(client):
    class Large:
        def __init__(self, home=os.getpid()):  # noqa: B008
            assert os.getpid() != home, "it reached the client"
            self.data = bytes(10_000_000)

        def __reduce__(self):
            return type(self), (), {"data": self.data}

    scheduler = DaskScheduler(client)
    parts = [scheduler.submit(Large) for _ in range(4)]
    assert [part.status() for part in parts] == [OK] * 4
    size = scheduler.submit(lambda *parts: sum(len(p.data) for p in parts), *parts)
    assert size.result() == 40_000_000
    del parts
    assert scheduler.submit(int).result() == 0
    gc.collect()
    client.nthreads()  # a trip through the client's loop, which handles the releases
    assert not [key for key in client.futures if key.startswith("Large")]


def test_an_array_arrives_writable(client):
    array = DaskScheduler(client).submit(np.ones, 1_000_000).result()
    array += 1
    assert array.sum() == 2_000_000


def blocked(client):
    started = distributed.Event(client=client)
    future = DaskScheduler(client).submit(lambda: (started.set(), threading.Event().wait(60)))
    assert started.wait(60)
    return future


def test_a_dead_worker(own_client):
    scheduler = DaskScheduler(own_client)
    dependent = scheduler.submit(str, scheduler.submit(os._exit, 1))
    assert_error(dependent.result(), Code.ABORTED, "KilledWorker")
    assert scheduler.submit(int).result() == 0


def test_a_cancelled_task(own_client):
    future = blocked(own_client)
    own_client.cancel([distributed.Future(key, own_client) for key in own_client.futures])
    assert_error(future.result(), Code.CANCELLED)


@pytest.mark.parametrize("closed", ["scheduler", "client"])
def test_a_lost_scheduler(own_client, closed):
    scheduler = DaskScheduler(own_client)
    finished = scheduler.submit(int)
    assert finished.status() is OK
    pending = blocked(own_client)
    if closed == "client":
        own_client.close()
    else:
        own_client.cluster.sync(own_client.cluster.scheduler.close)
    for future in pending, finished, scheduler.submit(int):
        assert_error(future.result(), Code.UNAVAILABLE)
