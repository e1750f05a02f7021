"""Each raise carries its own error, and a traceback that runs on to the origin."""

import asyncio
import copy
import errno
import itertools
import json
import pickle
import subprocess
import sys
import threading
import time
import traceback
import unittest
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from unittest import mock

import pytest

from statusor import (
    Code,
    Error,
    StatusError,
    aio,
    assign_or_return,
    catches,
    from_exception,
    not_found_error,
    propagates,
    raised_error,
    throws,
    value_or_throw,
)
from support import TwoArguments, output_of, thrown


@catches(Exception)
def captured(exception):
    raise exception


def own(error, name):
    return error.with_context(name).with_payload("user", name.encode())


def shown(exception):
    return "".join(traceback.format_exception(exception))


def functions_of(exception):
    return [frame.name for frame in traceback.extract_tb(exception.__traceback__)]


def test_tasks_that_raise_one_error_keep_their_own():
    shared = captured(ConnectionError("down"))

    @catches(ConnectionError)
    async def request(name, barrier):
        try:
            value_or_throw(own(shared, name))
        finally:
            await barrier.wait()

    async def main():
        barrier = asyncio.Barrier(3)
        return await asyncio.gather(*(request(name, barrier) for name in "abc"))

    assert asyncio.run(main()) == [own(shared, name) for name in "abc"]


def test_threads_that_raise_one_error_keep_their_own():
    names = [f"user {number}" for number in range(8)]
    barrier = threading.Barrier(len(names), timeout=60)

    def request(shared, name):
        barrier.wait()
        exception = thrown(own(shared, name))
        barrier.wait()
        return exception

    with ThreadPoolExecutor(len(names)) as pool:
        for _ in range(50):
            shared = captured(KeyError("k"))
            raised = list(pool.map(request, [shared] * len(names), names))
            assert list(map(from_exception, raised)) == [own(shared, name) for name in names]
            assert [shown(each).count("statusor: UNKNOWN") for each in raised] == [1] * len(names)
            assert sum(each is shared.cause for each in raised) == 1


LATER_USES = {
    "format": lambda error: error.format(),
    "to_dict": lambda error: json.dumps(error.to_dict(trace=True)),
    "pickle": lambda error: pickle.dumps(error).decode("latin-1"),
    "raise": lambda error: shown(thrown(error)),
    "chain": lambda error: shown(thrown(error.with_code(Code.INTERNAL))),
    "raises": lambda error: shown(thrown(error, {Code.UNKNOWN: OSError})),
    "log": lambda error: shown(StatusError(error)),
    "exhausted": lambda error: error.with_code(Code.RESOURCE_EXHAUSTED).format(),
}


@pytest.mark.parametrize("use", LATER_USES)
def test_nothing_that_a_raise_adds_shows_through_the_error(use):
    def first_request():
        exception = thrown(own(shared, "ali" + "ce"))
        exception.add_note("ali" + "ce")
        exception.user = "ali" + "ce"

    shared = captured(KeyError("k"))
    first_request()
    assert "alice" not in LATER_USES[use](shared)
    assert "first_request" not in LATER_USES[use](shared)


def test_a_later_raise_does_not_show_in_a_chain():
    shared = captured(KeyError("k"))
    chained = thrown(shared.with_code(Code.INTERNAL))
    thrown(own(shared, "alice"))
    assert chained.__cause__ is shared.cause
    assert "alice" not in shown(chained)


def test_one_exception_that_is_captured_twice():
    exception = KeyError("k")
    errors = [own(from_exception(exception), name) for name in "ab"]
    assert list(map(from_exception, list(map(thrown, errors)))) == errors


def test_one_exception_that_the_program_raises_again():
    fetch = catches(OSError)(mock.Mock(side_effect=OSError("down")))
    for name in "abc":
        assert (error := fetch()).message == "OSError: down"
        assert from_exception(thrown(own(error, name))) == own(error, name)


def test_one_failed_future_that_many_requests_await():
    async def main():
        future = asyncio.get_running_loop().create_future()
        future.set_exception(OSError("down"))

        @catches(OSError)
        async def fetch():
            await future

        return [from_exception(thrown(own(await fetch(), name))).message for name in "ab"]

    assert asyncio.run(main()) == ["a: OSError: down", "b: OSError: down"]


def test_one_failed_future_that_many_threads_read():
    with ThreadPoolExecutor(1) as pool:
        fetch = catches(ValueError)(pool.submit(int, "x").result)
        for name in "abc":
            error = own(fetch(), name)
            assert error.message.startswith(f"{name}: ValueError")
            assert catches(ValueError)(pool.submit(value_or_throw, error).result)() == error


class Lazy:
    failure = None

    def get(self):
        if self.failure is None:
            try:
                int("x")
            except ValueError as exception:
                self.failure = exception
        raise self.failure


@pytest.mark.parametrize("code", [None, Code.RESOURCE_EXHAUSTED])
def test_other_things_that_keep_an_exception(code):
    with ThreadPool(1) as threads, ThreadPoolExecutor(1) as pool:
        future = pool.submit(int, "x")
        fetches = [
            catches(ValueError, code=code)(Lazy().get),
            catches(ValueError, code=code)(threads.apply_async(int, ["x"]).get),
            lambda: from_exception(future.exception(), code),
        ]
        for fetch, name in itertools.product(fetches, "abc"):
            error = from_exception(thrown(own(fetch(), name)))
            assert error.message.startswith(f"{name}: ValueError")


@pytest.mark.parametrize("how", ["await", "gather", "exception"])
def test_requests_that_share_a_failed_task_keep_their_own(how):
    async def fail():
        raise ConnectionError("down")

    @catches(OSError)
    async def fetch(task):
        if how == "exception":
            return from_exception(task.exception())
        return await (task if how == "await" else aio.gather(task))

    @catches(OSError)
    async def request(name, task, barrier):
        try:
            value_or_throw(own(await fetch(task), name))
        finally:
            await barrier.wait()

    async def main():
        await asyncio.wait([task := asyncio.create_task(fail())])
        barrier = asyncio.Barrier(3)
        return await asyncio.gather(*(request(name, task, barrier) for name in "abc"))

    expected = from_exception(ConnectionError("down"))
    assert asyncio.run(main()) == [own(expected, name) for name in "abc"]


def test_a_coroutine_that_raises_its_own_exception_gives_that_object():
    original = KeyError("k")

    @catches(KeyError)
    async def fail():
        raise original

    assert thrown(asyncio.run(fail())) is original


def test_the_attributes_of_a_raised_exception_are_still_json():
    for error in captured(KeyError("k")), not_found_error("secret"):
        exception = thrown(error, {Code.NOT_FOUND: KeyError})
        assert list(json.loads(json.dumps(vars(exception))).values()) == [""]


def test_passing_the_line_that_first_raised_is_no_new_raise():
    call = catches(ValueError)(lambda function, argument: function(argument))
    for error in catches(ValueError)(int)("x"), call(int, "x"):
        assert call(value_or_throw, own(error, "a")) == own(error, "a")


def test_a_raises_function_that_gives_one_object():
    raises = {Code.NOT_FOUND: mock.Mock(return_value=KeyError("k"))}
    errors = [not_found_error(name) for name in "ab"]
    assert list(map(from_exception, [thrown(error, raises) for error in errors])) == errors


def test_gather_puts_no_note_on_a_shared_exception():
    shared = KeyError("k")

    async def request(name):
        async def fail():
            return not_found_error(name)

        async def clean_up():
            try:
                await asyncio.Event().wait()
            finally:
                raise shared

        with pytest.raises(KeyError) as caught:
            await aio.gather(clean_up(), fail())
        return caught.value.__notes__

    for name in "first", "second":
        (note,) = asyncio.run(request(name))
        assert f"NOT_FOUND: {name}" in note


class Slotted(Exception):
    __slots__ = ("number", "unset")

    def __init__(self, *, number):
        self.number = number


@pytest.mark.parametrize(
    ("exception", "names"),
    [
        (OSError(errno.EXDEV, "far", "a", None, "b"), "errno strerror filename filename2"),
        (FileNotFoundError("bare"), "errno filename"),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), "object start end reason"),
        (SyntaxError("bad", ("f.py", 1, 2, "x y")), "msg filename lineno text"),
        (ImportError("absent", name="m"), "name msg"),
        (json.JSONDecodeError("bad", "{", 1), "doc pos"),
        (subprocess.CalledProcessError(3, "ls", b"out"), "returncode output"),
        (urllib.error.URLError("why"), "reason"),
        (TwoArguments(1, 2), ""),
        (Slotted(number=3), "number"),
        (ExceptionGroup("two", [KeyError(1), OSError(2)]), "message"),
    ],
)
def test_a_later_raise_has_the_same_class_and_attributes(exception, names):
    error = captured(exception)
    first, second = thrown(error), thrown(error)
    assert first is exception is not second
    assert (type(second), str(second), second.args) == (type(first), str(first), first.args)
    for name in names.split():
        assert getattr(second, name) == getattr(first, name)
    assert from_exception(second) is error


def test_an_exception_that_cannot_be_copied_becomes_a_status_error():
    class Unique(Exception):
        def __str__(self):
            return f"number {id(self)}"

    error = captured(Unique())
    assert thrown(own(error, "alice")) is error.cause
    assert thrown(error).status is error
    assert "alice" not in shown(thrown(error))
    assert "in captured" in shown(thrown(error))


def test_the_error_outlives_a_cleared_traceback():
    captured_error = captured(KeyError("k")).with_context("c")
    for error in not_found_error("gone"), captured_error:
        with unittest.TestCase().assertRaises(KeyError) as caught:
            value_or_throw(error, {Code.NOT_FOUND: KeyError})
        assert caught.exception.__traceback__ is None
        assert from_exception(caught.exception) == raised_error(caught.exception) == error


def test_raised_error_is_none_for_other_exceptions():
    class Careless(StatusError):
        def __init__(self):
            pass

    assert raised_error(KeyError()) is raised_error(Careless()) is None
    assert from_exception(Careless()).code is Code.UNKNOWN
    error = not_found_error("gone")
    assert raised_error(ExceptionGroup("one", [thrown(error)])) is error


def test_a_raised_exception_loads_without_statusor():
    error = captured(KeyError("k")).with_context("c")
    data = pickle.dumps(exception := thrown(error))
    source = f"import pickle, sys; sys.modules['statusor'] = None; print(pickle.loads({data!r}))"
    assert output_of(source) == "'k'"
    for twin in pickle.loads(data), copy.deepcopy(exception):
        again = captured(twin).with_context("again")
        assert from_exception(thrown(again)) == again


def origin():
    return not_found_error("gone")


def test_a_traceback_runs_on_to_the_origin(propagates):
    @propagates
    def middle(call):
        return assign_or_return(call())

    def full_disk():
        raise OSError(errno.ENOSPC, "full")

    for raises in None, {Code.NOT_FOUND: KeyError}:
        assert functions_of(thrown(middle(origin), raises))[-2:] == ["middle", "origin"]
    names = functions_of(exception := thrown(middle(catches(OSError)(full_disk))))
    assert names[-3:] == ["middle", "wrapper", "full_disk"]
    assert 'raise OSError(errno.ENOSPC, "full")' in shown(exception)
    loaded = pickle.loads(pickle.dumps(middle(catches(OSError)(full_disk))))
    assert 'raise OSError(errno.ENOSPC, "full")' in shown(thrown(loaded))


def test_the_interpreter_prints_the_origin(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from statusor import *\ndef find():\n    return not_found_error('gone')\n"
        "value_or_throw(find())\n"
    )
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    *_, place, source, last = printed.splitlines()
    assert (place[-15:], source) == ("line 3, in find", "    return not_found_error('gone')")
    assert last == "statusor.StatusError: NOT_FOUND: gone"


def test_a_decoded_frame_stays_text(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hunter2\n")
    frame = {"filename": str(secret), "lineno": 1, "function": "remote"}
    error = Error.from_dict({"code": 5, "trace": [frame], "cause": "KeyError: far away"})
    for exception in thrown(error), thrown(error, {Code.NOT_FOUND: KeyError}):
        assert "remote" not in functions_of(exception)
        assert "in remote" in shown(exception) and "far away" in shown(exception)
        assert "hunter2" not in shown(exception)


def test_a_new_code_leaves_the_original_alone():
    try:
        raise ExceptionGroup("two", [KeyError(1), captured(OSError(2)).cause]) from captured(
            ValueError()
        ).cause
    except Exception as exception:
        error = from_exception(exception)
    members = [error.cause, error.cause.__cause__, *error.cause.exceptions]
    before = error.format(), [each.__traceback__ for each in members]
    exhausted = error.with_code(Code.RESOURCE_EXHAUSTED)
    assert (error.format(), [each.__traceback__ for each in members]) == before
    assert exhausted.format().count("in captured") == 2


@pytest.mark.parametrize("start", [origin, lambda: captured(KeyError("k"))])
def test_raising_catching_and_propagating_is_linear(start):
    @propagates
    def trip(error):
        return assign_or_return(catches(Exception)(value_or_throw)(error), "again")

    def seconds_for_200(error):
        begin = time.process_time()
        for _ in range(200):
            error = trip(error)
        return time.process_time() - begin, error

    error, times = start(), []
    for _ in range(30):
        seconds, error = seconds_for_200(error)
        times.append(seconds)
    assert min(times[-5:]) < 3 * min(times[1:6])
    names = functions_of(thrown(error))
    assert (len(error.trace), names[-1]) == (6001, error.trace[0].function)
    assert len(names) < 50 and "... more frames ..." in names


def test_throws_keeps_the_code_that_was_chosen():
    save = throws(catches(KeyError, code=Code.ALREADY_EXISTS)({}.pop))
    with pytest.raises(KeyError) as caught:
        save("k")
    assert raised_error(caught.value).code is Code.ALREADY_EXISTS
