"""Exceptions that only look like a library's, that are huge, or that fight back."""

import time
import urllib.error

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statusor import Code
from statusor._boundary._exception_codes import _RULES, code_for, is_from_service

PHRASES = [
    "CUDA out of memory.",
    "CUDA error: x",
    "std::bad_alloc",
    "DefaultCPUAllocator: can't allocate memory",
    "Out of memory allocating 1 bytes",
    "RESOURCE_EXHAUSTED: Out of memory allocating",
    "INVALID_ARGUMENT: Invalid buffer passed: deleted or donated",
    "Bad StatusOr access: UNAVAILABLE: x",
    "array is too big; `arr.size",
    "Array has been deleted",
    "[gloo/transport/tcp/pair.cc:1] Connection closed by peer",
    "NCCL error: remote process exited",
    "Caught RuntimeError in a worker\nRuntimeError: std::bad_alloc",
    "Wait timeout",
]


def named(name, base=Exception, **attributes):
    module, _, name = name.partition(".")
    return type(name, (base,), {"__module__": module, **attributes})


@pytest.mark.parametrize("phrase", PHRASES)
def test_text_that_quotes_a_library(phrase):
    assert {code_for(RuntimeError(phrase)), code_for(ValueError(phrase))} != {Code.UNKNOWN}
    for cls in KeyError, TypeError, OSError, Exception, named("app.Own", RuntimeError):
        assert code_for(cls(phrase)) is Code.UNKNOWN
    for cls in ValueError, RuntimeError, AssertionError:
        for text in f"bad name: {phrase}", f"bad name:\n{phrase}", repr(phrase):
            assert code_for(cls(text)) is Code.UNKNOWN


@pytest.mark.parametrize("cls", [ValueError, RuntimeError])
@pytest.mark.parametrize(
    "text",
    [
        "RESOURCE_EXHAUSTED: x",
        "Connection closed by peer",
        "Timed out",
        "[1] Read error",
        "Out of memory",
    ],
)
def test_words_that_any_program_might_use(cls, text):
    assert code_for(cls(text)) is Code.UNKNOWN


def test_a_class_of_the_same_name_in_another_package():
    assert code_for(named("app.OutOfMemoryError")()) is Code.UNKNOWN
    assert code_for(named("app.Own", named("torch.OutOfMemoryError"))()) is Code.RESOURCE_EXHAUSTED


def test_httpx2_is_read_as_httpx():
    assert code_for(named("httpx2.TimeoutException")()) is Code.DEADLINE_EXCEEDED


def refuse(*args):
    raise RuntimeError


@pytest.mark.parametrize("name", _RULES)
def test_a_class_whose_attributes_all_raise(name):
    exception = named(name, __getattribute__=refuse, __str__=refuse, __bool__=refuse)()
    code, from_service = code_for(exception), is_from_service(exception)
    del exception  # pytest would print it
    assert type(code) is Code and code is not Code.OK and type(from_service) is bool


@pytest.mark.parametrize("method", ["__hash__", "__getattribute__"])
def test_a_metaclass_that_raises(method):
    exception = type("Meta", (type,), {method: refuse})("Odd", (Exception,), {})()
    answers = code_for(exception), is_from_service(exception)
    del exception
    assert answers == (Code.UNKNOWN, False)


def test_an_exception_that_is_its_own_reason():
    for exception in urllib.error.URLError(""), named("urllib3.MaxRetryError")():
        exception.reason = exception
        assert code_for(exception) in (Code.UNKNOWN, Code.UNAVAILABLE)
        assert not is_from_service(exception)


junk = st.none() | st.integers() | st.binary() | st.text() | st.sampled_from(PHRASES)


@given(st.sampled_from([ValueError, RuntimeError, *map(named, _RULES)]), st.lists(junk), junk)
def test_any_contents_give_an_error_code(cls, args, value):
    exception = cls(*args)
    exception.errno = exception.code = exception.status = exception.reason = value
    code = code_for(exception)
    assert type(code) is Code and code is not Code.OK


@pytest.mark.parametrize(
    "cls", [ValueError, RuntimeError, named("torch.DistError"), named("jax.JaxRuntimeError")]
)
def test_the_time_for_a_huge_message_is_linear(cls):
    def seconds(text):
        start = time.process_time()
        code_for(cls(text))
        return time.process_time() - start

    starts = [
        "CUDA ",
        "[",
        "[enforce fail at ",
        "Rank 1",
        "1, ",
        "failed to pass monitoredBarrier ",
    ]
    for piece in [*starts, *(phrase[:-1] for phrase in PHRASES)]:
        small, large = (piece * (size // len(piece)) for size in (5_000, 100_000))
        assert seconds(large) < 100 * seconds(small) + 0.05
