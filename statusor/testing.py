"""Assertions about statuses, for any test runner."""

import inspect
import re
from typing import TypeVar

from ._code import Code, error_code
from ._error import Error

__all__ = ["assert_error", "assert_ok"]

# pytest and unittest each leave these frames out, and so point at the caller's line.
__tracebackhide__ = True
__unittest = True

T = TypeVar("T")


def assert_ok(result: T | Error, /) -> T:
    """Return the value. An error, shown whole, or a forgotten `await` is an AssertionError."""
    if isinstance(result, Error):
        raise AssertionError(f"expected success, got {result.format()}")
    if inspect.iscoroutine(result):
        raise AssertionError(f"expected success, got {result!r}, which was not awaited")
    return result


def assert_error(
    result: object, /, code: Code, match: str | re.Pattern[str] | None = None
) -> Error:
    """Return the error, or fail unless it has `code` and `match` is found in its message."""
    expected = error_code(code).name
    if not isinstance(result, Error):
        raise AssertionError(f"expected {expected}, got {result!r}")
    if result.code != code:
        raise AssertionError(f"expected {expected}, got {result.format()}")
    if match is not None and re.search(match, result.message) is None:
        raise AssertionError(f"expected a message that matches {match!r}, got {result.format()}")
    return result
