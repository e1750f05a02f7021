import gc
import sys
import threading

import pytest

from statusor.runtime import Scheduler


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        if thread.name != "statusor-worker" and thread.is_alive():
            thread.join(10)
    assert [t for t in set(threading.enumerate()) - before if t.name == "statusor-worker"] == []


@pytest.fixture
def scheduler():
    with Scheduler(1) as scheduler:
        yield scheduler


@pytest.fixture
def logged(caplog):
    """A function that collects garbage, and returns what the runtime has logged in this test."""
    gc.collect()
    caplog.clear()

    def messages():
        gc.collect()
        return [r.getMessage() for r in caplog.records if r.levelname == "ERROR"]

    return messages


@pytest.fixture
def jumpy():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)
