"""Statuses as messages."""

import json
import time
from dataclasses import dataclass

import pytest
from google.protobuf import json_format
from google.rpc import error_details_pb2, status_pb2
from hypothesis import example, given
from hypothesis import strategies as st

from statusor import OK, Code, Error, from_exception, not_found_error
from statusor.testing import assert_error
from statusor_grpc import from_proto, to_proto
from support import output_of

RETRY = error_details_pb2.RetryInfo(retry_delay={"seconds": 3})
RETRY_URL = "type.googleapis.com/google.rpc.RetryInfo"
INFO_URL = "type.googleapis.com/google.rpc.ErrorInfo"
LIKE_OURS = to_proto(not_found_error("").with_payload("a", b"b")).details[0].value
FOREVER = error_details_pb2.RetryInfo(retry_delay={"seconds": 2**60}).SerializeToString()

keys = st.text() | st.sampled_from(
    [f"{url}{end}" for url in ("a", "", RETRY_URL, INFO_URL) for end in ("", "#1", "#2", "#2#2")]
)
values = st.binary() | st.sampled_from([RETRY.SerializeToString(), LIKE_OURS, FOREVER])
errors = st.builds(
    Error, st.sampled_from(list(Code)[1:]), st.text(), payloads=st.dictionaries(keys, values)
)


@dataclass
class Shard:
    name: str


@given(errors, st.booleans())
@example(Error(Code.ABORTED, payloads={"statusor/trace": b"{}", INFO_URL: LIKE_OURS}), True)
def test_any_error_prints_as_json_and_comes_back(error, trace):
    proto = to_proto(error, trace=trace)
    printed = json_format.MessageToJson(proto)
    assert from_proto(proto) == error
    assert from_proto(json_format.Parse(printed, status_pb2.Status())).code is error.code
    assert (from_proto(proto).trace == error.trace) or not trace


def test_a_message_is_sent_as_itself_only_if_it_prints():
    plain = error_details_pb2.BadRequest(field_violations=[{"field": "a"}])
    nested = status_pb2.Status(details=[{"type_url": "type.googleapis.com/Unknown"}])
    [first, second] = to_proto(not_found_error("x").with_detail(nested).with_detail(plain)).details
    assert (first.Is(plain.DESCRIPTOR), second.type_url) == (True, INFO_URL)
    [junk] = to_proto(not_found_error("x").with_payload(first.type_url, b"\xff")).details
    assert junk.type_url == INFO_URL


def test_ok():
    assert from_proto(to_proto(OK)) is OK
    assert_error(from_proto(status_pb2.Status(code=-7)), Code.UNKNOWN)


def test_a_client_with_only_the_standard_details_prints_everything():
    error = from_exception(KeyError("k")).with_payload("example/known", b"\xff")
    data = to_proto(error.with_detail(Shard("é")).with_detail(RETRY), trace=True)
    printed = output_of(f"""
        from google.protobuf.json_format import MessageToJson
        from google.rpc import error_details_pb2, status_pb2
        print(MessageToJson(status_pb2.Status.FromString({data.SerializeToString()!r})))
    """)
    retry, raw, shard, trace = json.loads(printed)["details"]
    assert retry == {"@type": RETRY_URL, "retryDelay": "3s"}
    assert raw["metadata"] == {"key": "example/known", "base64": "/w=="}
    assert json.loads(shard["metadata"]["text"]) == {"name": "é"}
    assert "KeyError" in trace["metadata"]["json"]


def test_details_come_back_typed():
    error = from_proto(to_proto(not_found_error("x").with_detail(Shard("a")).with_detail(RETRY)))
    assert (error.detail(Shard), error.detail(type(RETRY))) == (Shard("a"), RETRY)


def test_all_that_is_received_is_another_services():
    error = from_proto(to_proto(Error(Code.UNAUTHENTICATED, "key k").with_detail(RETRY)))
    assert error.with_context("syncing").redacted() == Error(Code.INTERNAL, "syncing")


def test_a_status_of_release_0_1_is_read():
    frame = {"filename": "a.py", "lineno": 3, "function": "f"}
    trace = json.dumps({"version": 1, "trace": [frame], "cause": "KeyError: 'k'"}).encode()
    details = [
        {"type_url": "example/known", "value": b"x"},
        {"type_url": "statusor/trace", "value": trace},
    ]
    error = from_proto(status_pb2.Status(code=5, message="m", details=details))
    assert error == not_found_error("m").with_payload("example/known", b"x")
    assert tuple(error.trace[0]) == ("a.py", 3, "f")
    assert "KeyError: 'k'" in error.format()


@pytest.mark.parametrize("repeated", ["trace", "payload", "stock"])
def test_reading_repeated_details_is_linear(repeated):
    error = not_found_error("x").with_detail(RETRY).with_payload("a", b"")
    stock, payload, trace = to_proto(error, trace=True).details
    detail = {"trace": trace, "payload": payload, "stock": stock}[repeated]

    def seconds(count):
        proto = status_pb2.Status(code=5, details=[detail] * count)
        start = time.thread_time()
        assert len(from_proto(proto).payloads) == (0 if repeated == "trace" else count)
        return time.thread_time() - start

    assert min(seconds(8000) for _ in range(2)) < 100 * seconds(400)


def colliding_keys(count):
    return [{"type_url": f"a#{n}"} for n in range(count)] + [{"type_url": "a"}] * count


def one_long_trace(count):
    frames = [{"filename": "a.py", "lineno": n, "function": "f"} for n in range(count)]
    return [{"type_url": "statusor/trace", "value": json.dumps({"trace": frames}).encode()}]


def junk_traces(count):
    return [{"type_url": "statusor/trace", "value": b"[" * 20}] * count


@pytest.mark.parametrize("details", [colliding_keys, one_long_trace, junk_traces])
def test_reading_and_passing_on_other_large_statuses_is_linear(details):
    def seconds(count):
        proto = status_pb2.Status(code=5, details=details(count))
        start = time.thread_time()
        error = assert_error(from_proto(proto), Code.NOT_FOUND)
        assert from_proto(to_proto(error, trace=True)) == error
        return time.thread_time() - start

    assert min(seconds(8000) for _ in range(2)) < 100 * seconds(400)


@pytest.mark.parametrize(
    "text",
    [
        b"[" * 200_000,
        b'{"trace": [{"filename": "a", "function": "f", "lineno": ' + b"9" * 5000 + b"}]}",
        b'{"trace": [{"filename": "a", "function": "f", "lineno": 1e999}]}',
        b'{"trace": ' + b"[" * 500 + b"]" * 500 + b', "cause": 1}',
        b"\xff\xfe",
    ],
    ids=["deep", "digits", "infinite", "nested", "bytes"],
)
def test_a_trace_that_is_junk_costs_only_itself(text):
    details = [{"type_url": "statusor/trace", "value": text}, {"type_url": "a", "value": b"b"}]
    error = from_proto(status_pb2.Status(code=5, message="m", details=details))
    assert (error, error.trace) == (not_found_error("m").with_payload("a", b"b"), ())
