"""Single operations beside each peer's own."""

import json
from collections import deque
from dataclasses import asdict, dataclass
from functools import cache

import result
import typani
from returns import result as returns
from returns.iterables import Fold

import statusor
from statusor import assign_or_return

from .timing import race, report


def collect_by_hand(results, failure, value):
    """`result` and `typani` have no collect. This is the loop that their users write."""
    source = (
        "def collect():\n values = []\n for r in results:\n"
        f"  if {failure}: return r\n  values.append({value})\n return values"
    )
    exec(source, namespace := {"results": results, "Err": result.Err})
    return namespace["collect"]


def parse(text):
    return int(text)


def raising(unwrap, *arguments):
    def call():
        try:
            unwrap(*arguments)
        except Exception as exception:
            return exception

    return call


def plain_items(values):
    for value in values:
        yield value + 1


@statusor.propagates
def our_items(values):
    for value in values:
        yield assign_or_return(value) + 1


@statusor.propagates
def our_guarded_items(values):
    try:
        for value in values:
            yield assign_or_return(value) + 1
    finally:
        pass


def generators():
    styles = {"statusor": our_items, "statusor, under try": our_guarded_items, "plain": plain_items}
    for size in 10, 10_000:
        values = list(range(size))
        calls = {name: lambda f=f, v=values: deque(f(v), 0) for name, f in styles.items()}
        report(f"a generator of {size:,} items", race(calls, rounds=15))


@dataclass
class Shards:
    step: int
    missing: list[str]


def details():
    for size in 2, 10_000:
        shards = Shards(7, [f"shard{number}" for number in range(size)])
        error = statusor.data_loss_error("shards are missing")

        def by_hand(shards=shards, error=error):
            stored = error.with_payload("shards", json.dumps(asdict(shards)).encode())
            return Shards(**json.loads(stored.payloads["shards"]))

        contestants = {
            "statusor": lambda shards=shards, error=error: error.with_detail(shards).detail(Shards),
            "asdict and json, unchecked": by_hand,
        }
        report(f"write and read a detail of {size:,} strings", race(contestants, rounds=10))


def redacting():
    for contexts in 2, 1000:
        error = statusor.from_exception(KeyError("secret")).with_payload("key", b"data")
        for _ in range(contexts):
            error = error.with_context("step")
        contestants = {"statusor": error.redacted, "str(error)": error.__str__}
        report(f"redacted, {contexts:,} contexts", race(contestants, rounds=10))


def seeing_errors():
    def returning(key):
        return key if key else statusor.not_found_error("missing")

    def throwing(key):
        if not key:
            raise KeyError("missing")
        return key

    ours, plain = statusor.sees_errors(cache)(returning), cache(throwing)
    for key, outcome in (1, "a hit"), (0, "a failure"):
        contestants = {"statusor": raising(ours, key), "exceptions": raising(plain, key)}
        report(f"sees_errors(cache), {outcome}", race(contestants))


def main():
    against_peers()
    generators()
    details()
    redacting()
    seeing_errors()


def against_peers():
    makers = {
        "statusor": statusor.not_found_error,
        "result": result.Err,
        "returns": returns.Failure,
        "typani": typani.Err,
    }
    times = race({name: lambda make=make: make("missing") for name, make in makers.items()})
    report("make an error (only statusor records the place)", times)

    for size in 10, 10_000:
        values = list(range(size))
        successes = list(map(returns.Success, values))
        contestants = {
            "statusor": lambda values=values: statusor.collect(values),
            "result": collect_by_hand(list(map(result.Ok, values)), "type(r) is Err", "r.ok_value"),
            "typani": collect_by_hand(list(map(typani.Ok, values)), "r.is_err", "r.ok"),
            "returns": lambda each=successes: Fold.collect(each, returns.Success(())),
        }
        report(f"collect {size:,} values", race(contestants, rounds=10))

    catchers = {
        "statusor": statusor.catches(ValueError)(parse),
        "result": result.as_result(ValueError)(parse),
        "returns": returns.safe((ValueError,))(parse),
        "typani": typani.catching(ValueError, on_error=lambda exception: exception)(parse),
    }
    for text, outcome in ("1", "succeeds"), ("x", "fails"):
        calls = {name: lambda f=f, text=text: f(text) for name, f in catchers.items()}
        report(f"catches, {outcome}", race(calls))

    ok, success, fine = result.Ok(1), returns.Success(1), typani.Ok(1)
    value_or_throw = statusor.value_or_throw
    unwraps = {
        "statusor": lambda: value_or_throw(1),
        "result": lambda: ok.unwrap(),
        "returns": lambda: success.unwrap(),
        "typani": lambda: fine.unwrap(),
    }
    report("value_or_throw, a value", race(unwraps))
    unwraps = {
        name: raising(make("x").unwrap) for name, make in makers.items() if name != "statusor"
    }
    unwraps["statusor"] = raising(value_or_throw, statusor.not_found_error("x"))
    report("value_or_throw, an error", race(unwraps))
    round_trips = {
        name: raising(lambda f=f: f("x").unwrap())
        for name, f in catchers.items()
        if name != "statusor"
    }
    round_trips["statusor"] = raising(lambda f=catchers["statusor"]: value_or_throw(f("x")))
    report("catch an exception and raise it again", race(round_trips))
