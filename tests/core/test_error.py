import copy
import copyreg
import json
import pickle
import threading
import weakref
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from hypothesis import given
from hypothesis import strategies as st

import statusor
from statusor import (
    OK,
    Code,
    Error,
    OkStatus,
    StatusError,
    assign_or_return,
    collect,
    first_error,
    from_exception,
    ignore_error,
    internal_error,
    is_error,
    not_found_error,
    partition,
    value_or,
)
from support import Box, TwoArguments, functions_in

ERROR_CODES = [code for code in Code if code is not Code.OK]
any_text = st.text(st.characters(exclude_categories=[]))
errors = st.builds(
    Error, st.sampled_from(ERROR_CODES), any_text, payloads=st.dictionaries(any_text, st.binary())
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


def test_codes():
    assert [code.value for code in Code] == list(range(17))
    assert [code.http_status for code in Code] == [
        *(200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401)
    ]
    assert Code(99) is Code(-1) is Error(99).code is Code.UNKNOWN


@pytest.mark.parametrize("code", ERROR_CODES)
def test_each_code_has_a_factory(code):
    factory = getattr(statusor, f"{code.name.lower()}_error")
    assert factory("why") == Error(code, "why")
    assert pickle.loads(pickle.dumps(factory)) is factory


def test_ok_is_one_object():
    assert (OK.ok, OK.code, OK.message, repr(OK)) == (True, Code.OK, "", "OK")
    for twin in copy.copy(OK), copy.deepcopy(OK), pickle.loads(pickle.dumps(OK)), OkStatus():
        assert twin is OK


@pytest.mark.parametrize(
    ("make", "exception", "match"),
    [
        (lambda: Error(Code.OK), ValueError, "OK"),
        (lambda: Error("NOT_FOUND"), TypeError, "code must be a Code, not str"),
        (lambda: Error(True), TypeError, "not bool"),
        (lambda: Error(Code.INTERNAL, 5), TypeError, "message must be a str"),
        (lambda: not_found_error(KeyError()), TypeError, "message must be a str"),
        (lambda: Error(Code.INTERNAL, payloads={"k": "v"}), TypeError, "'k' must be bytes"),
        (lambda: Error(Code.INTERNAL, payloads={1: b""}), TypeError, "payload key"),
        (lambda: internal_error().with_code(Code.OK), ValueError, "OK"),
        (lambda: internal_error().with_context(None), TypeError, "context"),
        (lambda: bool(internal_error("x")), TypeError, "is_error.*INTERNAL: x"),
        (lambda: bool(OK), TypeError, "is_error"),
        (lambda: type("Sub", (Error,), {}), TypeError, "final"),
        (lambda: setattr(internal_error(), "message", ""), AttributeError, "message"),
        (lambda: setattr(internal_error(), "extra", ""), AttributeError, "extra"),
        (lambda: value_or(internal_error(), 1, on="INTERNAL"), TypeError, "Code"),
    ],
)
def test_misuse_is_refused(make, exception, match):
    with pytest.raises(exception, match=match):
        make()


def test_payloads_are_a_frozen_copy():
    data = bytearray(b"a")
    source = {"key": data}
    error = Error(Code.INTERNAL, payloads=source)
    data[0], source["other"] = 0, b""
    assert error.payloads == {"key": b"a"}
    with pytest.raises(TypeError):
        error.payloads["key"] = b""


def test_copies_keep_the_rest():
    cause = OSError("disk")
    first = from_exception(cause).with_payload("a", b"1")
    last = first.with_context("saving").with_code(Code.ABORTED).with_payload("b", b"2")
    last = last.without_payload("a").without_payload("absent")
    assert last == Error(Code.ABORTED, "saving: OSError: disk", payloads={"b": b"2"})
    assert (last.cause, last.trace) == (cause, first.trace)
    assert first == Error(Code.UNKNOWN, "OSError: disk", payloads={"a": b"1"})


def test_text_and_matching():
    assert str(not_found_error("{x} %s")) == "NOT_FOUND: {x} %s"
    assert str(not_found_error()) == "NOT_FOUND"
    assert not_found_error().with_context("only").message == "only"
    assert repr(not_found_error("x")) == "Error(Code.NOT_FOUND, 'x')"
    matched = None
    match not_found_error("x"):
        case Error(Code.INTERNAL):
            matched = "wrong"
        case Error(Code.NOT_FOUND, message):
            matched = message
    assert matched == "x"


def test_format_shows_everything():
    text = from_exception(KeyError("k")).with_payload("big", b"x" * 1000).format()
    assert text.startswith("UNKNOWN: KeyError: 'k'\nPayload big: b'xxx")
    assert "(1000 bytes)" in text
    assert "in test_format_shows_everything\n    text = from_exception(" in text
    assert text.endswith("Caused by:\n  KeyError: 'k'")


def test_a_very_long_trace(propagates):
    @propagates
    def step(result):
        return assign_or_return(result, "c")

    error = not_found_error("x")
    for _ in range(100_000):
        error = step(error)
    assert len(error.trace) == 100_001
    assert error.message == "c: " * 100_000 + "x"
    assert "... 99961 more frames ..." in error.format()
    assert pickle.loads(pickle.dumps(error)).trace == error.trace


def test_a_trace_holds_no_frame(no_collector):
    def make():
        local = Box()
        return not_found_error("x"), weakref.ref(local)

    error, local = make()
    assert local() is None
    assert error.trace == ((__file__, make.__code__.co_firstlineno + 2, "make"),)


@given(errors)
def test_round_trips(error):
    stored = Error.from_dict(json.loads(json.dumps(error.to_dict(trace=True))))
    for twin in stored, pickle.loads(pickle.dumps(error)), copy.deepcopy(error):
        assert (twin, hash(twin), twin.trace) == (error, hash(error), error.trace)


def test_a_dict_shows_no_paths_unless_asked():
    error = from_exception(KeyError("k"))
    assert set(error.to_dict()) == {"version", "code", "message", "payloads", "own"}
    assert Error.from_dict(error.to_dict()).trace == ()
    assert "Caused by:\n  KeyError" in Error.from_dict(error.to_dict(trace=True)).format()


def test_version_1_still_opens():
    stored = {
        "version": 1,
        "code": "NOT_FOUND",
        "message": "no shard",
        "payloads": {"key": "AP8="},
        "trace": [{"filename": "app.py", "lineno": 3, "function": "find"}],
        "cause": "KeyError: 'a'",
    }
    error = Error.from_dict(stored)
    assert error == Error(Code.NOT_FOUND, "no shard", payloads={"key": b"\0\xff"})
    assert error.to_dict(trace=True) == stored


def test_source_is_not_read_for_a_decoded_frame(tmp_path, propagates):
    secret = tmp_path / "secret"
    secret.write_text("hunter2\n")
    frame = {"filename": str(secret), "lineno": 1, "function": "f"}

    @propagates
    def relay():
        return assign_or_return(Error.from_dict({"code": 5, "trace": [frame]}))

    for error in relay(), pickle.loads(pickle.dumps(relay())):
        assert functions_in(error) == ["f", "relay"]
        assert "hunter2" not in error.format()


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"version": 2}, "version"),
        ({"code": None}, "code"),
        ({"code": "OK"}, "code"),
        ({"code": "NOPE"}, "code"),
        ({"code": True}, "code"),
        ({"message": 1}, "message"),
        ({"payloads": []}, "payloads"),
        ({"payloads": {"k": "é!"}}, r"payloads\['k'\]"),
        ({"trace": [{"filename": "f", "lineno": "1"}]}, r"trace\[0\].lineno"),
        ({"cause": 1}, "cause"),
    ],
)
def test_a_malformed_dict_names_the_field(change, field):
    with pytest.raises(ValueError, match=field):
        Error.from_dict({"code": "INTERNAL"} | change)


@given(st.sampled_from(["version", "code", "message", "payloads", "trace", "cause"]), json_values)
def test_junk_is_an_error_or_a_value_error(field, junk):
    try:
        result = Error.from_dict({"code": "INTERNAL", field: junk})
    except ValueError as problem:
        assert field in str(problem)
    else:
        assert result.format().startswith(result.code.name)


class ChangesWhenLoaded(Exception):
    def __init__(self, text):
        super().__init__(f"wrapped {text}")


@pytest.mark.parametrize(
    "cause", [TwoArguments(1, 2), ValueError(threading.Lock()), ChangesWhenLoaded("x")]
)
def test_a_cause_that_cannot_travel_arrives_as_text(cause, monkeypatch):
    # Importing Dask, as other tests do, teaches pickle to rebuild any exception.
    monkeypatch.delitem(copyreg.dispatch_table, type(cause), raising=False)
    error = from_exception(cause)
    twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(error))))
    assert (twin, twin.cause) == (error, None)
    assert twin.format() == error.format()


def test_a_cause_that_holds_its_error_pickles():
    cause = ValueError("x")
    cause.status = from_exception(cause)
    assert pickle.loads(pickle.dumps(cause.status)) == cause.status


def test_errors_cross_a_process_pool():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        broken = pool.submit(copy.copy, from_exception(TwoArguments(1, 2))).result()
        whole = pool.submit(copy.copy, from_exception(KeyError("k"))).result()
    assert broken.message == "TwoArguments: 1 and 2"
    assert (type(whole.cause), whole.cause.args) == (KeyError, ("k",))


def test_helpers():
    missing, broken = not_found_error(), internal_error()
    assert [is_error(x) for x in (missing, OK, None, KeyError())] == [True, False, False, False]
    assert (value_or(0, 1), value_or(missing, 1)) == (0, 1)
    assert value_or(missing, 1, on=Code.NOT_FOUND) == 1
    assert value_or(broken, 1, on=(Code.NOT_FOUND, Code.ABORTED)) is broken
    assert first_error() is first_error(OK, None) is OK
    assert first_error(OK, missing, broken) is missing
    assert ignore_error(missing) is None
    assert collect([]) == []
    assert collect(iter([0, None])) == [0, None]
    assert partition([1, missing, 2, broken]) == ([1, 2], [missing, broken])
    rest = iter([1, missing, 2])
    assert (collect(rest), list(rest)) == (missing, [2])


@pytest.mark.parametrize("junk", [[internal_error()], 0, False, "OK"])
def test_only_a_status_counts_as_ok(junk):
    with pytest.raises(TypeError, match=f"first_error takes .* not {type(junk).__name__}"):
        first_error(not_found_error(), junk)
    with pytest.raises(TypeError, match="throw_if_error"):
        statusor.throw_if_error(junk)


@pytest.mark.parametrize("size", [2, 500])
def test_a_batch_whose_causes_hold_the_batch_pickles(size):
    batch = []
    for index in range(size):
        cause = ValueError(index)
        cause.batch = batch
        batch.append(from_exception(cause))
    loaded = pickle.loads(pickle.dumps(batch))
    assert loaded == batch
    assert (type(loaded[0].cause) is ValueError) == (size == 2)


@pytest.mark.parametrize("forged", ["\n", "\r", "\x1b[2K", "\x85", "\u2028", "\u202e", "\ud800"])
def test_no_text_can_forge_a_line_of_a_log(forged):
    text = f"a{forged}ERROR forged"
    frame = {"filename": text, "lineno": 1, "function": text}
    error = Error.received(Code.UNKNOWN, text, payloads={text: b""}, trace=[frame], cause=text)
    assert error.message == text
    assert str(error).isprintable() and str(StatusError(error)).isprintable()
    lines = error.format().split("\n")
    assert all(line.isprintable() and not line.startswith("ERROR") for line in lines)


def test_ordinary_text_is_not_escaped():
    text = "caf\u00e9\u00a0\u65e5\u672c \U0001f469\u200d\U0001f4bb\tC:\\new"
    assert str(not_found_error(text)) == f"NOT_FOUND: {text}"


@pytest.mark.parametrize("field", ["version", "code", "message", "payloads", "own", "trace"])
def test_deeply_nested_junk_is_a_value_error(field):
    nested = []
    for _ in range(100_000):
        nested = [nested]
    with pytest.raises(ValueError, match=field):
        Error.from_dict({"code": 5, field: nested})


@pytest.mark.parametrize(
    "large",
    [
        {"message": "x" * 2000},
        {"cause": "x" * 2000},
        {"payloads": {"k": "AAAA" * 500}},
        {"trace": [{"filename": "f", "lineno": 1, "function": "f"}] * 20},
        {"trace": [{"filename": "f" * 2000, "lineno": 1, "function": "f"}]},
    ],
)
def test_a_dict_past_the_limit_is_refused(large):
    with pytest.raises(ValueError, match="larger than max_size, 1000"):
        Error.from_dict({"code": 5} | large, max_size=1000)
    assert Error.from_dict({"code": 5} | large).code is Code.NOT_FOUND


def test_the_default_limit():
    with pytest.raises(ValueError, match="max_size"):
        Error.from_dict({"code": 5, "trace": [None] * 2_000_000})
