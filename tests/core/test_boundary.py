import asyncio
import concurrent.futures
import dataclasses
import errno
import logging
import pickle
import socket
import ssl
import sys
import traceback
import urllib.error
import weakref

import pytest

from statusor import (
    OK,
    Code,
    StatusError,
    assign_or_return,
    catches,
    from_exception,
    internal_error,
    not_found_error,
    throw_if_error,
    throws,
    value_or_throw,
)
from statusor.testing import assert_error, assert_ok
from support import Box, functions_in, thrown


class Failure(Exception):
    pass


@catches(Exception)
def captured(exception):
    raise exception


def test_values_pass():
    assert value_or_throw(0) == 0
    assert throw_if_error(OK) is throw_if_error(None) is None


def test_status_error(caplog):
    error = not_found_error("gone").with_payload("key", b"data")
    exception = thrown(error)
    assert isinstance(exception, RuntimeError)
    assert (exception.status, exception.code) == (error, Code.NOT_FOUND)
    assert (str(exception), bool(exception)) == ("NOT_FOUND: gone", True)
    assert from_exception(exception) is error
    assert 'error = not_found_error("gone")' in "".join(traceback.format_exception(exception))
    exception.add_note("mine")
    twin = pickle.loads(pickle.dumps(exception))
    assert (twin.status, twin.__notes__) == (error, exception.__notes__)
    logging.getLogger().error("failed", exc_info=StatusError(error))
    assert "statusor.StatusError: NOT_FOUND: gone\nPayload key" in caplog.text


def test_a_captured_exception_is_raised_as_it_was():
    context = KeyError("context")
    original = Failure("x")
    original.__context__ = context
    error = captured(original)
    depths = set()
    for attempt in range(3):
        try:
            raise OSError("unrelated")
        except OSError:
            exception = thrown(error)
        depths.add(len(frames := traceback.extract_tb(exception.__traceback__)))
        assert (type(exception), exception.args, exception.__context__) == (
            Failure,
            ("x",),
            context,
        )
        assert (exception is original) == (attempt == 0)
        assert not hasattr(exception, "__notes__")
        assert frames[-1].name == "captured"
    assert len(depths) == 1


def test_context_is_one_note():
    original = Failure("x")
    original.add_note("mine")
    error = captured(original)
    for text in "first", "second":
        notes = thrown(error.with_context(text)).__notes__
        assert notes == ["mine", f"statusor: UNKNOWN: {text}: Failure: x"]
    assert thrown(error).__notes__ == ["mine"]


def test_a_frozen_exception():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        number: int

    original = Frozen(1)
    assert thrown(captured(original).with_context("c")) is original


def test_when_the_cause_is_only_chained():
    cause = Failure()
    cases = [(captured(cause).with_code(Code.INTERNAL), cause)]
    cases += [(captured(stop), stop) for stop in (StopIteration(), StopAsyncIteration())]
    for error, expected in cases:
        exception = thrown(error)
        assert (type(exception), exception.__cause__) == (StatusError, expected)


def test_raises():
    cause = FileNotFoundError("f")
    error = captured(cause).with_context("c")
    made = thrown(error, {Code.NOT_FOUND: KeyError})
    assert (type(made), made.args, made.__cause__) == (KeyError, (error.message,), cause)
    assert from_exception(made) is error
    for raises in {Code.NOT_FOUND: OSError}, {Code.INTERNAL: KeyError}:
        assert thrown(fresh := captured(FileNotFoundError()), raises) is fresh.cause
        assert repr(thrown(error, raises)) == repr(cause)
    assert thrown(error, {Code.NOT_FOUND: StatusError}).status is error
    assert thrown(error, {Code.NOT_FOUND: lambda e: Failure(e.code)}).args == (Code.NOT_FOUND,)


@pytest.mark.parametrize("raises", [{Code.INTERNAL: str}, {Code.INTERNAL: UnicodeDecodeError}])
def test_a_bad_raises_does_not_lose_the_error(raises):
    exception = thrown(internal_error("real"), raises)
    assert type(exception) is TypeError
    assert "INTERNAL: real" in exception.__notes__[0]


def test_an_error_survives_a_trip_through_the_boundary(propagates):
    @propagates
    def load():
        return assign_or_return(captured(Failure("x")).with_payload("k", b"v"), "loading")

    error = load()
    back = from_exception(thrown(error))
    assert (back, back.trace, back.cause) == (error, error.trace, error.cause)
    assert repr(thrown(back)) == repr(error.cause)
    assert from_exception(thrown(error), Code.ABORTED).code is Code.ABORTED


@pytest.mark.parametrize("raises", [None, {Code.UNKNOWN: StatusError}, {Code.UNKNOWN: KeyError}])
def test_raising_makes_no_cycle(no_collector, raises):
    watched = []

    @throws(raises=raises)
    @catches(Failure)
    def fail():
        local = Box()
        watched.append(weakref.ref(local))
        raise Failure

    try:
        fail()
    except Exception:
        assert watched[0]() is not None
    assert watched[0]() is None


@pytest.mark.parametrize("late", [False, True])
def test_running_out_of_memory_frees_the_frames(no_collector, late):
    watched = []

    def allocate(cls):
        local = Box()
        watched.append(weakref.ref(local))
        raise cls("full")

    @catches(Exception)
    def train():
        try:
            allocate(KeyError)
        except KeyError:
            allocate(Failure if late else MemoryError)

    error = train().with_code(Code.RESOURCE_EXHAUSTED) if late else train()
    assert [box() for box in watched] == [None, None]
    assert error.format().count("in allocate") == 2


def test_memory_is_freed_even_where_the_failing_code_made_a_cycle(no_collector):
    watched = []

    @catches(MemoryError)
    def allocate():
        watched.append(weakref.ref(local := Box()))
        frame = sys._getframe()
        raise MemoryError(id(local), id(frame))

    assert (allocate().code, watched[0]()) == (Code.RESOURCE_EXHAUSTED, None)


def test_releasing_leaves_a_paused_generator_running():
    def worker():
        try:
            raise MemoryError
        except MemoryError as exception:
            yield exception
        yield "alive"

    items = worker()
    assert (from_exception(next(items)).code, next(items)) == (Code.RESOURCE_EXHAUSTED, "alive")


@pytest.mark.parametrize(
    ("exception", "code"),
    [
        (OSError(errno.ENOENT, ""), Code.NOT_FOUND),
        (OSError(errno.ENOSPC, ""), Code.RESOURCE_EXHAUSTED),
        (OSError(errno.EPIPE, ""), Code.FAILED_PRECONDITION),
        (OSError(errno.EIO, ""), Code.UNKNOWN),
        (ssl.SSLError(errno.ENOENT, ""), Code.UNKNOWN),
        (socket.herror(errno.EPERM, ""), Code.UNKNOWN),
        (FileNotFoundError("x"), Code.NOT_FOUND),
        (FileExistsError(), Code.ALREADY_EXISTS),
        (PermissionError(), Code.PERMISSION_DENIED),
        (ConnectionResetError(), Code.UNAVAILABLE),
        (urllib.error.URLError(OSError(errno.ECONNREFUSED, "")), Code.UNAVAILABLE),
        (urllib.error.URLError(TimeoutError()), Code.DEADLINE_EXCEEDED),
        (urllib.error.URLError("text"), Code.UNKNOWN),
        (TimeoutError(), Code.DEADLINE_EXCEEDED),
        (MemoryError(), Code.RESOURCE_EXHAUSTED),
        (NotImplementedError(), Code.UNIMPLEMENTED),
        (asyncio.CancelledError(), Code.CANCELLED),
        (concurrent.futures.CancelledError(), Code.CANCELLED),
        (concurrent.futures.BrokenExecutor(), Code.ABORTED),
        (KeyError(), Code.UNKNOWN),
        (ValueError(), Code.UNKNOWN),
    ],
)
def test_codes_of_exceptions(exception, code):
    for error in from_exception(exception), from_exception(BaseExceptionGroup("", [exception])):
        assert (error.code, error.cause) == (code, exception)


def test_a_broken_str():
    class Broken(Exception):
        def __str__(self):
            raise RuntimeError

    error = from_exception(Broken())
    assert error.message == "Broken: <str() failed>"
    assert "Broken" in pickle.loads(pickle.dumps(error)).format()


def test_catches(tmp_path):
    error = assert_error(catches(OSError)(open)(tmp_path / "absent"), Code.NOT_FOUND, "absent")
    assert functions_in(error) == ["test_catches"]
    assert functions_in(captured(Failure())) == ["captured"]
    assert_error(catches(ValueError, code=Code.DATA_LOSS)(int)("x"), Code.DATA_LOSS)
    assert catches(OSError)(int)("1") == 1
    with pytest.raises(ValueError):
        catches(OSError)(int)("x")
    for exception in KeyboardInterrupt, asyncio.CancelledError:
        with pytest.raises(exception):
            captured(exception)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: catches(),
        lambda: catches(len),
        lambda: catches(KeyboardInterrupt),
        lambda: catches(OSError, code="x"),
        lambda: throws(raises={KeyError: Code.NOT_FOUND}),
        lambda: throws(raises=KeyError),
        lambda: from_exception(KeyError),
        lambda: StatusError(OK),
    ],
)
def test_misuse_is_refused_at_once(misuse):
    with pytest.raises(TypeError):
        misuse()


def test_throws_and_catches_on_coroutines():
    @catches(Failure, code=Code.NOT_FOUND)
    async def load(result):
        if result is None:
            raise Failure
        return result

    assert asyncio.run(throws(load)(OK)) is None
    assert asyncio.run(throws(load)(1)) == 1
    with pytest.raises(KeyError):
        asyncio.run(throws(raises={Code.NOT_FOUND: KeyError})(lambda: load(None))())


def test_testing_helpers():
    error = not_found_error("gone")
    assert assert_ok(0) == 0
    assert assert_error(error, Code.NOT_FOUND, "go+ne") is error
    for failing in (
        lambda: assert_ok(error),
        lambda: assert_error(error, Code.INTERNAL),
        lambda: assert_error(error, Code.NOT_FOUND, "other"),
    ):
        with pytest.raises(AssertionError, match="NOT_FOUND: gone\nTrace") as caught:
            failing()
        assert caught.traceback.filter(caught)[-1].name == "<lambda>"
    with pytest.raises(AssertionError, match="expected INTERNAL, got 1"):
        assert_error(1, Code.INTERNAL)
