"""Random graphs under a jumpy thread switch, against a sequential model."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from statusor import Code, aborted_error, internal_error, is_error
from statusor.runtime import Promise, ReadyQueue, Scheduler

KINDS = ["value"] * 12 + ["error", "raise", "nested", "part", "outside"]


@pytest.mark.parametrize("seed", range(60))
def test_random_graph(jumpy, seed):
    rng = random.Random(seed)
    runs, settles, poisoned = [], [], set()
    futures, nodes, outside = [], [], {}

    def work(index, kind, *values):
        runs.append(index)
        total = index + sum(values)
        if kind == "raise":
            raise KeyError(index)
        if kind == "nested":
            return scheduler.submit(int, total).result()
        if kind == "part":
            return scheduler.submit(int, total)
        if kind == "outside":
            return scheduler.submit(lambda _: total, outside[index].future)
        return internal_error(str(index)) if kind == "error" else total

    with Scheduler(2) as supervisor, Scheduler(rng.randint(1, 4)) as scheduler:
        chores = []
        for index in range(150):
            parents = rng.sample(range(index), min(index, rng.choice([0, 0, 1, 2, 3])))
            kind, launch = rng.choice(KINDS), rng.randrange(30)
            nodes.append((kind, launch, parents))
            if kind == "outside":
                outside[index] = Promise()
            arguments = [futures[parent] for parent in parents]
            future = scheduler.submit(
                work, index, kind, *arguments, launch_id=launch, priority=rng.randrange(3)
            )
            future.add_done_callback(lambda _, index=index: settles.append(index))
            futures.append(future)
            if kind == "outside":
                chores.append(supervisor.submit(outside[index].set, None))
            if rng.random() < 0.04:
                poisoned.add(launch)
                error = aborted_error(str(launch))
                chores.append(supervisor.submit(scheduler.poison, launch, error))
            if rng.random() < 0.05:
                rng.choice(futures).result(rng.choice([0, 1e-5]))
        assert all(type(chore.result()) is bool for chore in chores)

    assert sorted(settles) == list(range(150))
    assert set(Counter(runs).values()) == {1}
    results = [future.result(0) for future in futures]
    for index, (kind, launch, parents) in enumerate(nodes):
        result, inputs = results[index], [results[parent] for parent in parents]
        if errors := [each for each in inputs if is_error(each)]:
            assert index not in runs
        if launch in poisoned and result == aborted_error(str(launch)):
            continue
        if errors:
            assert any(result is error for error in errors)
        elif kind == "raise":
            assert (result.code, result.cause.args) == (Code.UNKNOWN, (index,))
        else:
            assert result == (
                internal_error(str(index)) if kind == "error" else index + sum(inputs)
            )


@pytest.mark.parametrize("seed", range(6))
def test_two_threads_feed_one_task(jumpy, seed):
    promises = [Promise() for _ in range(4000)]
    with Scheduler(3) as scheduler:
        total = scheduler.submit(lambda *values: sum(values), *[each.future for each in promises])
        random.Random(seed).shuffle(promises)
        barrier = threading.Barrier(2)
        for half in promises[::2], promises[1::2]:
            scheduler.submit(lambda half: (barrier.wait(), [each.set(1) for each in half]), half)
        assert total.result(60) == 4000


def test_a_busy_queue_loses_and_repeats_nothing(jumpy):
    queue = ReadyQueue()

    def churn(seed):
        rng, taken = random.Random(seed), []
        for index in range(10_000):
            queue.put((seed, index), depth=rng.randrange(2), priority=rng.randint(-1, 1))
            if index >= 100:
                taken.append(queue.get())
        return taken + [queue.get() for _ in range(100)]

    with ThreadPoolExecutor(4) as pool:
        taken = sorted(entry for entries in pool.map(churn, range(4)) for entry in entries)
    assert taken == [(seed, index) for seed in range(4) for index in range(10_000)]
