"""Single operations beside each peer's own."""

import result
import typani
from returns import result as returns
from returns.iterables import Fold

import statusor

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


def main():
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
