import collections
import gc
import os
import threading

import dask
import distributed
import numpy as np
import pytest

from statusor import OK, Code, aborted_error
from statusor.runtime import Promise
from statusor.testing import assert_error
from statusor_dask import DaskScheduler
from support import output_of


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


def test_dasks_own_futures_are_found_in_containers(client):
    scheduler, three = DaskScheduler(client), client.submit(int, "3")
    point = collections.namedtuple("point", "x")
    nested = [three, {"k": (three, {three})}, point(three)]
    assert scheduler.submit(lambda *args: args, three, nested).result() == (
        3,
        [3, {"k": (3, {3})}, (3,)],
    )
    nested.append(nested)
    assert scheduler.submit(lambda x: x[-1][-1][0], nested).result() == 3
    in_a_closure = scheduler.submit(lambda value: (value, type(three).__name__), three)
    assert in_a_closure.result() == (3, "Future")
    failed = client.submit(open, "/no/such/file")
    assert_error(scheduler.submit(len, [failed]).result(), Code.NOT_FOUND)
    ours = scheduler.submit(len, [scheduler.submit(int)])
    assert_error(ours.result(0), Code.INVALID_ARGUMENT, "StatusFuture.*argument of its own")


@pytest.mark.parametrize("awaits", [False, True])
def test_annotations_are_those_of_the_submitter(client, awaits):
    def restrictions(key, dask_scheduler):
        task = dask_scheduler.tasks[key]
        return task.resource_restrictions, task.retries

    def own_key(_):
        return distributed.get_worker().get_current_task()

    scheduler, outside = DaskScheduler(client), Promise()
    argument = outside.future if awaits else None
    with dask.annotate(resources={"disk": 1}):
        annotated = scheduler.submit(own_key, argument)
    plain = scheduler.submit(own_key, argument)
    with dask.annotate(retries=5):
        outside.set(None)
    assert client.run_on_scheduler(restrictions, annotated.result()) == ({"disk": 1}, 0)
    assert not any(client.run_on_scheduler(restrictions, plain.result()))


def test_an_exception_class_from_the_script_arrives(client):
    script = f"""
        import distributed, statusor, statusor_dask

        class Mine(Exception):
            pass

        def fail():
            raise Mine("in the script")

        with distributed.Client({client.scheduler.address!r}) as client:
            scheduler = statusor_dask.DaskScheduler(client)
            for task in fail, statusor.catches(Mine)(fail):
                try:
                    statusor.value_or_throw(scheduler.submit(str, scheduler.submit(task)).result())
                except Mine as exception:
                    print(exception)
    """
    assert output_of(script).splitlines() == ["in the script"] * 2


def test_a_task_is_sent_once(client):
    class Counted:
        def __reduce__(self):
            sent.append(self)
            return int, ()

    sent, scheduler, first, second = [], DaskScheduler(client), Promise(), Promise()
    both = scheduler.submit(max, first.future, second.future, Counted())
    first.set(1)
    second.set(2)
    once = scheduler.submit(max, scheduler.submit(int), first.future, Counted())
    assert (both.result(), once.result(), len(sent)) == (2, 1, 2)


def test_reschedule(client, tmp_path):
    def moody():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise distributed.Reschedule
        return "second time"

    assert DaskScheduler(client).submit(moody).result() == "second time"


def test_a_value_that_cannot_spill_stays_in_memory(own_client):
    def spill(dask_worker):
        for _ in list(dask_worker.data.fast):
            dask_worker.data.evict()
        return len(dask_worker.data.slow)

    class Huge:
        def __init__(self):
            self.lock = threading.Lock()

        def __sizeof__(self):
            return 10**12

    scheduler = DaskScheduler(own_client)
    number = scheduler.submit(int, "7")
    assert number.status() is OK
    lock = scheduler.submit(threading.Lock)
    assert lock.status() is OK
    assert list(own_client.run(spill).values()) == [1]
    assert scheduler.submit(lambda n, lock: (n, lock.locked()), number, lock).result() == (7, False)
    assert_error(lock.result(), Code.INVALID_ARGUMENT, "pickling a task's value")
    assert_error(scheduler.submit(Huge).status(), Code.INVALID_ARGUMENT, "pickle")


def test_ctrl_c_while_a_task_is_sent(client):
    class Slow:
        def __reduce__(self):
            raise KeyboardInterrupt

    scheduler, outside = DaskScheduler(client), Promise()
    interrupted = scheduler.submit(max, outside.future, Slow(), launch_id="step")
    other = scheduler.submit(abs, outside.future)
    with pytest.raises(KeyboardInterrupt):
        outside.set(-1)
    assert_error(interrupted.result(0), Code.CANCELLED, "interrupted")
    assert (other.result(), scheduler.poison("step", aborted_error())) == (1, False)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused(client):
    scheduler = DaskScheduler(client)
    finished = scheduler.submit(int)
    assert finished.status() is OK
    if (child := os.fork()) == 0:
        os._exit(finished.result(20).code + scheduler.submit(int).result(20).code)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2 * Code.FAILED_PRECONDITION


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
