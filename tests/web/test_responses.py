"""`to_response` and `from_response`, over a real connection."""

import asyncio
import itertools
import json
import logging
import math
import time
from dataclasses import dataclass
from email.utils import formatdate

import httpx
import pytest
import requests
from google.rpc.error_details_pb2 import RetryInfo
from hypothesis import example, given, settings
from hypothesis import strategies as st

from statusor import (
    OK,
    Code,
    Error,
    already_exists_error,
    from_exception,
    internal_error,
    not_found_error,
    unavailable_error,
)
from statusor.service import error_id
from statusor.testing import assert_error
from statusor_http import from_response, retry_delay, to_response, with_retry_delay
from support import output_of, run_python

RETRY_URL = "type.googleapis.com/google.rpc.RetryInfo"
BUSY = unavailable_error("busy")
errors = st.builds(
    Error,
    st.sampled_from(list(Code)[1:]),
    st.text(st.characters()),
    payloads=st.dictionaries(st.text(), st.binary()),
)


@dataclass
class Shard:
    name: str


@pytest.fixture(scope="module")
def read(stranger, fetch):
    def read(status, headers, body, streamed=False):
        stranger.answer = status, headers, body
        with fetch(stranger.url, streamed) as response:
            return from_response(response)

    return read


def test_the_response():
    error = with_retry_delay(BUSY, 1.25).with_payload("example/known", b"abc")
    status, headers, body = to_response(error)
    assert (status, headers["Retry-After"]) == (503, "2")
    assert headers["Content-Type"] == "application/problem+json"
    assert json.loads(body) == {
        "type": "about:blank",
        "title": "Service Unavailable",
        "status": 503,
        "detail": "busy",
        "code": "UNAVAILABLE",
        "payloads": {RETRY_URL: "CgcIARCA5Zp3", "example/known": "YWJj"},
    }


@settings(max_examples=50)
@given(error=errors)
@example(error=not_found_error('a\r\nSet-Cookie: x=1\r\n\r\n<script>"\\\x00\udc80'))
def test_any_error_of_our_own_arrives_whole_and_stays_out_of_the_headers(read, error):
    response = to_response(error)
    assert read(*response) == error
    assert response.headers == to_response(Error(error.code)).headers
    assert response.body.isascii()


def test_details_arrive_typed(read):
    retry = RetryInfo(retry_delay={"seconds": 1, "nanos": 5})
    error = read(*to_response(BUSY.with_detail(Shard("é")).with_detail(retry)))
    assert (error.detail(Shard), error.detail(RetryInfo)) == (Shard("é"), retry)


def test_a_key_in_a_url_is_withheld_and_logged(stranger, fetch, read, caplog):
    stranger.answer = 401, {}, b""
    with fetch(f"{stranger.url}?key=k123") as response, pytest.raises(Exception, match="k123") as c:
        response.raise_for_status()
    response = to_response(from_exception(c.value).with_context("fetching"))
    [record] = caplog.records
    assert "k123" not in repr(response) and "k123" in caplog.text
    assert json.loads(response.body)["error_id"] == record.error_id
    error = assert_error(read(*response), Code.INTERNAL)
    assert error.message == f"fetching (error id {record.error_id})"
    assert error_id(error) == record.error_id
    assert (record.name, record.levelno) == ("statusor_http", logging.ERROR)


def test_a_users_text_is_no_error_id(read):
    response = to_response(error := not_found_error("no (error id 0123456789abcdef)"))
    assert "error_id" not in json.loads(response.body)
    assert (read(*response), error_id(read(*response))) == (error, None)


def test_all_that_is_received_is_another_services(read):
    error = Error(Code.PERMISSION_DENIED, "key k").with_detail(Shard("a"))
    status, headers, body = to_response(error)
    claims = json.dumps(error.to_dict() | json.loads(body)).encode()
    for each in body, claims, b"no":
        received = read(status, headers | {"Retry-After": "3"}, each)
        assert received.with_context("syncing").redacted() == internal_error("syncing")


def test_a_trusted_client_gets_everything(read):
    error = from_exception(KeyError("k")).with_context("finding")
    received = read(*to_response(error, trace=True))
    assert (received, received.trace, error_id(received)) == (error, error.trace, None)
    assert "Caused by:\n  KeyError" in received.format()


@pytest.mark.parametrize(
    ("status", "body", "code", "message"),
    [
        (404, b"", Code.NOT_FOUND, "HTTP 404 Not Found"),
        (404, {"detail": "no user"}, Code.NOT_FOUND, "HTTP 404 Not Found: no user"),
        (403, {"title": "No credit", "code": 7}, Code.PERMISSION_DENIED, ".*: No credit"),
        (429, {"error": {"message": "slow down"}}, Code.RESOURCE_EXHAUSTED, ".*: slow down"),
        (409, {"error": {"status": "ALREADY_EXISTS", "message": "m"}}, Code.ALREADY_EXISTS, ".*m"),
        (400, {"error": "invalid_grant"}, Code.INVALID_ARGUMENT, ".*: invalid_grant"),
        (422, {"detail": [{"msg": "required"}]}, Code.INVALID_ARGUMENT, ".*required.*"),
        (502, b"<h1>Bad Gateway</h1>", Code.UNAVAILABLE, ".*: <h1>Bad Gateway</h1>"),
        (502, {"code": "NOT_FOUND", "detail": "d"}, Code.UNAVAILABLE, "HTTP 502 Bad Gateway: d"),
        (500, {"code": "OK", "detail": "fine"}, Code.INTERNAL, ".*fine"),
        (304, b"", Code.UNKNOWN, "HTTP 304 Not Modified"),
        (599, b"\xff\xfe\x00", Code.INTERNAL, "HTTP 599: .*"),
    ],
)
def test_anyones_response(read, status, body, code, message):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    for streamed in False, True:
        assert_error(read(status, {}, body, streamed), code, f"^{message}$")


def test_a_success_is_ok_and_its_body_is_left_alone(stranger, fetch):
    stranger.answer = 201, {}, to_response(BUSY).body
    with fetch(stranger.url, streamed=True) as response:
        assert from_response(response) is OK
        body = response.read() if isinstance(response, httpx.Response) else response.content
    assert body == stranger.answer[2]


@pytest.mark.parametrize(
    "junk",
    [{"payloads": {"a": "%"}}, {"payloads": 1}, {"trace": [1]}, {"cause": []}, {"error": []}],
    ids=str,
)
def test_a_field_that_is_junk_costs_only_itself(read, junk):
    status, _, body = to_response(error := already_exists_error("taken"))
    assert read(status, {}, json.dumps(json.loads(body) | junk).encode()) == error


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({}, b'{"code": "ALREADY_EX'),
        ({}, b"[" * 200_000),
        ({}, b'{"code": ' + b"9" * 10_000 + b"}"),
        ({}, b'{"code": [], "detail": {}, "error": {"status": {}}}'),
        ({}, to_response(already_exists_error("x" * 2_000_000)).body),
        ({}, itertools.repeat(b"x" * 100_000)),
        ({"Content-Length": "1000"}, b"cut"),
        ({"Content-Encoding": "gzip"}, b"not gzip"),
    ],
    ids=["cut", "deep", "digits", "types", "huge", "endless", "short", "encoding"],
)
def test_a_bad_body_is_still_an_error_with_the_right_code(read, headers, body):
    status, ours, _ = to_response(already_exists_error(""))
    error = assert_error(read(status, ours | headers, body, streamed=True), Code.ALREADY_EXISTS)
    assert error.message.startswith("HTTP 409") and len(error.message) < 1100


def test_an_async_client_and_a_response_made_by_hand(stranger):
    async def both():
        client = httpx.AsyncClient(trust_env=False)
        async with client, client.stream("GET", stranger.url) as response:
            unread = from_response(response)
            await response.aread()
            return unread, from_response(response)

    stranger.answer = to_response(BUSY)
    assert asyncio.run(both()) == (unavailable_error("HTTP 503 Service Unavailable"), BUSY)
    fake = requests.Response()
    fake.status_code, _, fake._content = stranger.answer
    assert from_response(fake) == BUSY


def test_anyones_retry_after(read):
    def delay(text):
        return retry_delay(read(429, {"Retry-After": text}, b""))

    assert (delay("120"), delay("0.5"), delay(formatdate(0, usegmt=True))) == (120, 0.5, 0)
    assert 3000 < delay(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    junk = "", "soon", "-1", "nan", "inf", "9" * 5000, "Mon, 01 Jan 99999999999 00:00:00 GMT"
    assert list(map(delay, junk)) == [None] * len(junk)


@given(st.floats(0, 3e11) | st.floats(0, 100) | st.integers(0, 10**6))
def test_a_retry_delay_is_protobufs_retry_info(seconds):
    error = with_retry_delay(BUSY, seconds)
    info = error.detail(RetryInfo)
    assert BUSY.with_detail(info) == error
    for found in retry_delay(error), info.retry_delay.ToNanoseconds() / 1e9:
        assert math.isclose(found, seconds, abs_tol=1e-9)


@given(st.binary() | st.binary(max_size=12).map(lambda data: bytes([10, len(data)]) + data))
@example(RetryInfo(retry_delay={"seconds": -1}).SerializeToString())
@example(RetryInfo(retry_delay={"nanos": -1}).SerializeToString())
def test_a_retry_info_that_is_junk_gives_no_delay(data):
    error = BUSY.with_payload(RETRY_URL, data)
    if (seconds := retry_delay(error)) is None:
        assert "Retry-After" not in to_response(error).headers
    else:
        assert (
            0 <= seconds == pytest.approx(error.detail(RetryInfo).retry_delay.ToNanoseconds() / 1e9)
        )


def test_bad_arguments():
    for seconds in -1, math.nan, math.inf:
        with pytest.raises(ValueError, match="retry delay"):
            with_retry_delay(BUSY, seconds)
    with pytest.raises(TypeError, match="not OkStatus"):
        to_response(OK)
    with pytest.raises(TypeError, match="httpx or requests, not Error"):
        from_response(BUSY)


def test_only_the_fastapi_part_needs_another_package():
    loaded = output_of("import sys, statusor_http; print(*sys.modules)").split()
    assert not {"fastapi", "starlette", "httpx", "requests", "google.protobuf"} & set(loaded)
    done = run_python("import sys; sys.modules['fastapi'] = None; import statusor_http.fastapi")
    assert "statusor[http]" in done.stderr.splitlines()[-1]
