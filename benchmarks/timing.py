"""Times contestants side by side. They take turns, so that a noisy moment hits them all."""

import gc
import time
from itertools import repeat

SAMPLE_SECONDS = 0.003


def race(contestants, *, rounds=25, fresh=None):
    """Return each contestant's best seconds for one call.

    With `fresh`, each call gets a new `fresh()` as its argument, made outside the timing.
    """
    counts = dict.fromkeys(contestants, 1)
    best = dict.fromkeys(contestants, float("inf"))
    gc.collect()
    for _ in range(rounds):
        for name, function in contestants.items():
            if fresh is None:
                seconds = _time_calls(function, counts[name])
                counts[name] = max(1, int(SAMPLE_SECONDS / seconds))
            else:
                seconds = _time_one(function, fresh())
            best[name] = min(best[name], seconds)
    return best


def _time_calls(function, count):
    start = time.perf_counter()
    for _ in repeat(None, count):
        function()
    return (time.perf_counter() - start) / count


def _time_one(function, argument):
    start = time.perf_counter()
    result = function(argument)
    seconds = time.perf_counter() - start
    del result  # freeing it is not part of the job
    return seconds


def report(title, times, ours="statusor"):
    print(f"\n{title}")
    for name, seconds in sorted(times.items(), key=lambda item: item[1]):
        ratio = seconds / times[ours]
        verdict = f"{ratio:.2f}x faster" if ratio >= 1 else f"{1 / ratio:.2f}x the time"
        note = "" if name == ours else f"{ours}: {verdict}"
        print(f"  {name:<32}{seconds * 1e6:>14,.2f} µs   {note}".rstrip(), flush=True)
