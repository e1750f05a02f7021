"""`DaskScheduler` beside plain `client.submit`, on a local cluster of two processes."""

import time
from functools import partial

import numpy as np
from distributed import Client, LocalCluster

from statusor_dask import DaskScheduler

from .scheduling import chain, fan_in, small_tasks
from .timing import race, report


class Plain:
    def __init__(self, client):
        self.submit = partial(client.submit, pure=False)


def large_values(scheduler, size):
    """Two arrays are made, most likely on different workers, and one task needs both."""
    arrays = [scheduler.submit(np.ones, size // 8) for _ in range(2)]
    assert scheduler.submit(np.dot, *arrays).result() == size // 8


def large_result(scheduler, size):
    assert scheduler.submit(np.ones, size // 8).result().nbytes == size


def when_idle(client, size):
    """Dask forgets a finished job in the background, which must not slow the next one."""
    while client.cluster.scheduler.tasks:
        time.sleep(0.01)
    return size


def main():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        schedulers = {"statusor": DaskScheduler(client), "client.submit": Plain(client)}
        for title, job, sizes in [
            ("small tasks", small_tasks, [1, 100, 1000]),
            ("tasks in a chain", chain, [30, 300]),
            ("tasks into one", fan_in, [100, 1000]),
            ("bytes between workers", large_values, [1 << 27]),
            ("bytes to the client", large_result, [1 << 27]),
        ]:
            for size in sizes:
                contestants = {name: partial(job, each) for name, each in schedulers.items()}
                rounds = 50 if size == 1 else 5
                times = race(contestants, rounds=rounds, fresh=partial(when_idle, client, size))
                report(f"{size:,} {title}", times)
