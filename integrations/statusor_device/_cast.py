"""Casts that refuse to change a value. `astype` turns 300 into 44 without a word."""

import contextvars
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from statusor import StatusOr, invalid_argument_error, out_of_range_error

from ._sources import Array, Loan

# The checks make temporaries. At this size they stay in the cache, and add nothing to peak memory.
_CHUNK = 1 << 16
_QUICK_CHUNK = 1 << 18  # where the only temporary is a mask

# NumPy keeps its error state in a context variable. Setting it costs more than a small cast, so it
# is set once, in a context where only casts run.
_REPORTING_OVERFLOW = contextvars.Context()
_REPORTING_OVERFLOW.run(np.seterr, all="ignore", over="raise")


def target_dtype(entry: Any) -> StatusOr[np.dtype]:
    """Read a NumPy, JAX or torch dtype, or the name of one."""
    if type(entry).__module__ == "torch" and type(entry).__name__ == "dtype":
        entry = str(entry).removeprefix("torch.")
    if not isinstance(entry, (str, type, np.dtype)):  # np.dtype would take an array's own dtype
        return invalid_argument_error(f"expected a dtype, not a {type(entry).__name__}")
    try:
        dtype: np.dtype = np.dtype(entry)
    except (TypeError, ValueError, SyntaxError):
        return invalid_argument_error(f"unknown dtype {entry!r}")
    return (
        dtype if _standard(dtype) is not None else invalid_argument_error(f"{dtype} is no number")
    )


def caster(targets: Iterable[np.dtype | None]) -> Callable[[Loan], StatusOr[Array]]:
    """Return a function that casts each loan that it is given to the next of `targets`."""
    context, remaining = _REPORTING_OVERFLOW.copy(), iter(targets)
    return lambda loan: context.run(_cast, loan, next(remaining))


def _cast(loan: Loan, target: np.dtype | None) -> StatusOr[Array]:
    if target is None or loan.dtype == target:
        return loan.copy()
    array = loan if isinstance(loan, np.ndarray) else loan.read()
    if _checked_by_numpy(array.dtype, target):
        try:
            return array.astype(target, order="C")
        except FloatingPointError:
            pass
    elif (result := _cast_to_integers(array, target)) is not None:
        return result
    with np.errstate(all="ignore"):  # the slow way, which also finds the value that does not fit
        return _cast_and_check(array, target)


def _cast_to_integers(array: Array, target: np.dtype) -> Array | None:
    """The quick way between NumPy's own types. None means that some value may not fit."""
    if (limits := _integer_limits(array.dtype, target)) is None:
        return None
    lowest, highest = limits
    result = np.empty(array.shape, target)
    # `==` would widen both sides to float64, which takes most of the time.
    as_floats = (array.dtype.char, array.dtype.char, None)
    for _, source, out in _chunks(array, result, _QUICK_CHUNK):
        out[...] = source
        if array.dtype.kind == "f":
            fits = np.equal(source, out, signature=as_floats, casting="unsafe").all()
        else:
            fits = lowest <= source.min().item()
        # Floats need this too: 2.0**31 can become 2**31 - 1, which equals it as a float32.
        if not (fits and source.max().item() <= highest):
            return None
    return result


def _chunks(array: Array, result: Array, size: int) -> Iterator[tuple[int, Array, Array]]:
    sources, results = array.reshape(-1), result.reshape(-1)
    for start in range(0, array.size, size):
        yield start, sources[start : start + size], results[start : start + size]


def _cast_and_check(array: Array, target: np.dtype) -> StatusOr[Array]:
    if (standard := _standard(array.dtype)) is None:
        return invalid_argument_error(f"cannot cast {array.dtype}, which is no number")
    result = np.empty(array.shape, target)
    for start, source, out in _chunks(array, result, _CHUNK):
        changed = _cast_chunk(source.astype(standard, copy=False), out)
        if changed is not None and changed.any():
            at = start + int(changed.argmax())
            place = [int(i) for i in np.unravel_index(at, array.shape)]
            return out_of_range_error(
                f"the {array.dtype} value {source[at - start]} at {place} does not fit {target}"
            )
    return result


def _cast_chunk(source: Array, out: Array) -> Any:
    """Fill `out`, and return a mask of the values that changed, or None if none did."""
    standard = _standard(out.dtype)
    assert standard is not None
    drops_imaginary = source.dtype.kind == "c" and standard.kind != "c"
    np.copyto(out, source.real if drops_imaginary else source, casting="unsafe")
    result = out.astype(standard, copy=False)
    if "c" not in (source.dtype.kind, standard.kind):
        return _changed(source, result, out.dtype)
    real = _changed(source.real, result.real, out.dtype)
    imaginary = (
        source.imag != 0 if drops_imaginary else _changed(source.imag, result.imag, out.dtype)
    )
    return imaginary if real is None else real if imaginary is None else real | imaginary


def _changed(source: Array, result: Array, target: np.dtype) -> Any:
    if source.dtype.kind == result.dtype.kind == "f":
        if (limit := _saturates_at(target)) is not None:
            return ~(abs(source) <= limit)
        finite = np.isfinite(result)
        if finite.all():
            return None
        return ~(finite | (source == result) | (np.isnan(source) & np.isnan(result)))
    changed = source != result
    whole, real = (result, source) if source.dtype.kind == "f" else (source, result)
    if real.dtype.kind == "f" and whole.itemsize == 8:  # `!=` rounded the integers to compare
        past_the_end = np.float64(np.iinfo(whole.dtype).max + 1)
        changed |= (real.astype(whole.dtype) != whole) | (real >= past_the_end)
    return changed


@cache
def _standard(dtype: np.dtype) -> np.dtype | None:
    """Return a built-in dtype that holds every value of `dtype`, if that is a number."""
    if dtype.type.__module__ != "ml_dtypes":
        if dtype.kind not in "biufc":
            return None
        return np.dtype(np.float32) if dtype == np.float16 else dtype.newbyteorder("=")
    if "complex" in dtype.name:
        return np.dtype(np.complex64)
    return np.dtype(np.int8 if "int" in dtype.name else np.float32)


@cache
def _checked_by_numpy(source: np.dtype, target: np.dtype) -> bool:
    """Return whether `astype` can do no wrong but overflow a float, which it reports."""
    if _standard(source) is None or target.type.__module__ == "ml_dtypes":
        return False
    if source.kind in "iu" and source.itemsize == 8:  # NumPy calls int64 to float64 safe
        return False
    floats = issubclass(source.type, np.floating) and target.kind == "f"
    return floats or np.can_cast(source, target)


@cache
def _integer_limits(source: np.dtype, target: np.dtype) -> tuple[int, int] | None:
    """Return the range of `target`, if it is an integer and `source` a real type of NumPy's own."""
    if source.char not in np.typecodes["AllInteger"] + "fd" or target.kind not in "iu":
        return None
    return np.iinfo(target).min, np.iinfo(target).max


@cache
def _saturates_at(dtype: np.dtype) -> float | None:
    """Return the largest value of a float type that has neither infinity nor NaN to overflow to."""
    probe = np.array(np.inf, np.float32).astype(dtype)
    return float(abs(probe)) if np.isfinite(probe) else None
