"""The scheduler beside the standard thread pool and Dask's threaded scheduler."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.threaded

from statusor import OK
from statusor.runtime import AsyncTask, Op, Scheduler, TaskGraph

from .timing import race, report

WORKERS = 4


def inc(x):
    return x + 1


def total(*values):
    return sum(values)


def small_tasks(pool, size):
    futures = [pool.submit(inc, index) for index in range(size)]
    assert [future.result() for future in futures][-1] == size


def chain(scheduler, size):
    future = 0
    for _ in range(size):
        future = scheduler.submit(inc, future)
    assert future.result() == size


def fan_in(scheduler, size):
    parts = [scheduler.submit(inc, 0) for _ in range(size)]
    assert scheduler.submit(total, *parts).result() == size


def graph_chain(scheduler, size):
    graph, after = TaskGraph(), []
    for _ in range(size):
        after = [graph.add(AsyncTask([Op(int)]), after)]
    assert graph.run(scheduler) is OK


def dask_chain(pool, size):
    graph = {"k0": 0} | {f"k{index + 1}": (inc, f"k{index}") for index in range(size)}
    assert dask.threaded.get(graph, f"k{size}", pool=pool) == size


def dask_fan_in(pool, size):
    parts = {f"k{index}": (inc, 0) for index in range(size)}
    assert dask.threaded.get(parts | {"all": (sum, list(parts))}, "all", pool=pool) == size


def main():
    with Scheduler(WORKERS) as scheduler, ThreadPoolExecutor(WORKERS) as pool:
        for size, rounds in (10_000, 7), (100_000, 2):
            for peer, theirs, ours in [
                ("ThreadPoolExecutor", small_tasks, {"small tasks": small_tasks}),
                ("dask.threaded.get", dask_fan_in, {"tasks into one": fan_in}),
                (
                    "dask.threaded.get",
                    dask_chain,
                    {"tasks in a chain": chain, "TaskGraph nodes in a chain": graph_chain},
                ),
            ]:
                contestants = {title: partial(job, scheduler, size) for title, job in ours.items()}
                times = race(contestants | {peer: partial(theirs, pool, size)}, rounds=rounds)
                for title in ours:
                    report(f"{size:,} {title}", {"statusor": times[title], peer: times[peer]})
