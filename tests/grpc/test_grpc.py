import asyncio
import json
import socket

import grpc
import pytest
from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from hypothesis import given, settings
from hypothesis import strategies as st

from statusor import (
    OK,
    Code,
    Error,
    assign_or_return,
    from_exception,
    not_found_error,
    propagates,
    value_or_throw,
)
from statusor.testing import assert_error
from statusor_grpc import acall, astream, call, from_proto, from_rpc_error, stream, to_proto
from support import functions_in

RETRY = error_details_pb2.RetryInfo(retry_delay={"seconds": 3})
RETRY_URL = "type.googleapis.com/google.rpc.RetryInfo"
MISSING = not_found_error("no shard é 100%").with_payload(RETRY_URL, RETRY.SerializeToString())
keys = st.text() | st.sampled_from(["a", "a#1", "a#2", "a#3", "a#2#2", "#2", ""])
errors = st.builds(
    Error, st.sampled_from(list(Code)[1:]), st.text(), payloads=st.dictionaries(keys, st.binary())
)


def get(server, answer):
    server.answer = answer
    return call(server.stub.Get, server.text(), timeout=30)


def stock_view(server, error):
    server.answer = lambda _: error
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.Get(server.text(), timeout=30)
    return rpc_status.from_call(caught.value)


def sync_results(server):
    stub, request = server.stub, server.text()
    return [
        [call(stub.Get, request)],
        [call(stub.Put, iter([request]))],
        list(stream(stub.List, request)),
        list(stream(stub.Sync, iter([request]))),
    ]


async def async_results(server):
    async with server.aio_channel() as channel:
        stub, request = server.stub_class(channel), server.text()
        return [
            [await acall(stub.Get, request)],
            [await acall(stub.Put, iter([]))],
            [item async for item in astream(stub.List, request)],
            [item async for item in astream(stub.Sync, iter([]))],
        ]


@pytest.mark.parametrize("client", [sync_results, lambda s: asyncio.run(async_results(s))])
def test_every_kind_of_call(server, client):
    a, b, c, x = (server.text(text=text) for text in "abcx")
    server.answer = lambda _: x
    assert client(server) == [[x], [x], [a, b, x, c], [a, b, x, c]]
    for server.answer in lambda _: MISSING, lambda _: value_or_throw(MISSING):
        assert client(server) == [[MISSING], [MISSING], [a, b, MISSING], [a, b, MISSING]]


@settings(max_examples=60)
@given(error=errors)
def test_any_error_arrives_whole_at_both_clients(server, error):
    assert get(server, lambda _: error) == error
    assert stock_view(server, error) == to_proto(error)


@given(errors)
def test_proto_round_trip(error):
    assert from_proto(to_proto(error)) == error
    assert from_proto(to_proto(error, trace=True)).trace == error.trace
    assert from_proto(to_proto(OK)) is OK


def test_a_stock_client_unpacks_details(server):
    assert stock_view(server, MISSING).details[0].Unpack(unpacked := error_details_pb2.RetryInfo())
    assert unpacked == RETRY


def test_a_stock_server_with_repeated_details(tracing_server):
    detail = any_pb2.Any()
    detail.Pack(RETRY)
    proto = status_pb2.Status(code=14, message="later", details=[detail] * 2)
    error = get(tracing_server, lambda c: c.abort_with_status(rpc_status.to_status(proto)))
    assert list(error.payloads) == [RETRY_URL, f"{RETRY_URL}#2"]
    assert to_proto(error) == proto


def test_the_handlers_own_trailer_is_kept(server):
    def answer(context):
        context.set_trailing_metadata([("request-id", "x" * 5000)])
        return not_found_error("y" * 5000)

    server.answer = answer
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.Get(server.text())
    assert dict(caught.value.trailing_metadata())["request-id"] == "x" * 5000
    assert_error(from_rpc_error(caught.value), Code.NOT_FOUND, "truncated")


@propagates
def failing_handler(context, depth=0):
    return assign_or_return(
        failing_handler(context, depth - 1) if depth else from_exception(KeyError("k" * 3))
    )


def test_the_trace_stays_in_the_servers_log(server, caplog):
    error = get(server, failing_handler)
    assert functions_in(error) == ["call"]
    assert "Caused by" not in error.format()
    assert "in failing_handler" in caplog.text


def test_one_trace_when_the_server_opts_in(tracing_server):
    error = get(tracing_server, failing_handler)
    assert functions_in(error) == ["failing_handler", "failing_handler", "call"]
    assert (error.payloads, "Caused by:\n  KeyError" in error.format()) == ({}, True)
    long = get(tracing_server, lambda context: failing_handler(context, 500))
    assert 5 < len(long.trace) < 500
    assert long.trace[0] == error.trace[0]


@pytest.mark.parametrize("character", ["x", "%", "é", "😀", "\udc80"])
def test_a_huge_status_keeps_its_code(server, character):
    error = MISSING.with_context(character * 1_000_000).with_payload("big", bytes(1_000_000))
    for _ in range(10):  # an oversized trailer is refused only at random
        result = assert_error(get(server, lambda _: error), Code.NOT_FOUND, r" \[truncated\]$")
        assert result.payloads == MISSING.payloads
    assert stock_view(server, error).message == result.message
    assert len(result.message) > 300


def trace_detail(value):
    details = [{"type_url": "statusor/trace", "value": value}]
    return status_pb2.Status(code=5, details=details).SerializeToString()


@pytest.mark.parametrize(
    "details",
    [
        b"\xff\xff junk",
        b"",
        status_pb2.Status(code=0, message="fine").SerializeToString(),
        to_proto(MISSING.with_code(Code.ABORTED)).SerializeToString(),
        *map(trace_detail, [b"\xff", b"[]", b"[" * 5000, b'{"trace": 1}', b"null"]),
        trace_detail(json.dumps({"code": "ABORTED", "payloads": {"a": ""}}).encode()),
    ],
    ids=range(10),
)
def test_junk_details_lose_nothing_else(tracing_server, details):
    def answer(context):
        context.set_trailing_metadata([("grpc-status-details-bin", details)])
        context.abort(grpc.StatusCode.NOT_FOUND, "real")

    assert get(tracing_server, answer) == not_found_error("real")


def test_a_failed_call_is_never_ok():
    ok = grpc.aio.AioRpcError(grpc.StatusCode.OK, grpc.aio.Metadata(), grpc.aio.Metadata())
    for exception in ok, grpc.RpcError():
        assert_error(from_rpc_error(exception), Code.UNKNOWN)
    assert_error(from_proto(status_pb2.Status(code=-7)), Code.UNKNOWN)


def test_transport_failures(generated):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            stub, request = generated[1].StoreStub(channel), generated[0].Text()
            assert_error(call(stub.Get, request), Code.UNAVAILABLE)
            late = call(stub.Get, request, wait_for_ready=True, timeout=0.01)
            assert_error(late, Code.DEADLINE_EXCEEDED)
            with pytest.raises(TypeError, match="stream or astream"):
                call(stub.List, request)


def test_an_unknown_method(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        assert_error(call(channel.unary_unary("/Store/Other"), b""), Code.UNIMPLEMENTED)
