"""What a client gets, on each kind of call and server."""

import asyncio
import json
import logging
import socket
import threading

import grpc
import pytest
from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from hypothesis import given, settings
from hypothesis import strategies as st

from statusor import (
    Code,
    Error,
    assign_or_return,
    catches,
    from_exception,
    not_found_error,
    propagates,
    value_or_throw,
)
from statusor.service import error_id
from statusor.testing import assert_error
from statusor_grpc import acall, astream, call, from_rpc_error, stream, to_proto
from support import functions_in

RETRY = error_details_pb2.RetryInfo(retry_delay={"seconds": 3})
RETRY_URL = "type.googleapis.com/google.rpc.RetryInfo"
MISSING = not_found_error("no shard é 100%").with_detail(RETRY)
errors = st.builds(
    Error,
    st.sampled_from(list(Code)[1:]),
    st.text(),
    payloads=st.dictionaries(st.text(), st.binary(), max_size=4),
)
clients = pytest.mark.parametrize(("one", "many"), [(call, stream), (acall, astream)])


def failure_of(server, answer):
    server.answer = answer
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.Get(server.text(), timeout=60)
    return caught.value


def stock_view(server, error):
    return rpc_status.from_call(failure_of(server, lambda _: error))


def on_the_wire(failure):
    return f"{failure.details()} {tuple(failure.trailing_metadata())}"


def all_results(server, one, many):
    request = server.text()
    return [
        server.results(one, "Get", request),
        server.results(one, "Put", iter([request])),
        server.results(many, "List", request),
        server.results(many, "Sync", [request]),
    ]


@clients
def test_every_kind_of_call(server, one, many, text, caplog):
    a, b, c, x = map(text, "abcx")
    server.answer = lambda _: x
    assert all_results(server, one, many) == [[x], [x], [a, b, x, c], [a, b, x, c]]
    for server.answer in lambda _: MISSING, lambda _: value_or_throw(MISSING):
        expected = [[MISSING], [MISSING], [a, b, MISSING], [a, b, MISSING]]
        assert all_results(server, one, many) == expected
    assert not caplog.records


@clients
def test_a_stray_exception_is_unknown_and_only_the_log_has_it(server, one, many, caplog):
    server.answer = lambda _: open("/absent/secret")  # noqa: SIM115
    received = [results[-1] for results in all_results(server, one, many)]
    assert {error.code for error in received} == {Code.UNKNOWN}
    assert "secret" not in repr(received)
    assert [record.error_id for record in caplog.records] == list(map(error_id, received))
    assert {(r.name, r.levelno) for r in caplog.records} == {("statusor_grpc", logging.ERROR)}
    assert "/absent/secret" in caplog.text


@settings(max_examples=60)
@given(error=errors)
def test_any_error_of_our_own_arrives_whole_at_both_clients(server, error):
    assert server.get(lambda _: error) == error
    assert stock_view(server, error) == to_proto(error)


@pytest.mark.parametrize("give", [lambda error: error, value_or_throw], ids=["returned", "raised"])
def test_captured_sql_is_withheld_and_its_code_is_kept(server, give, caplog):
    from sqlalchemy import create_engine, exc

    @catches(exc.IntegrityError, code=Code.ALREADY_EXISTS)
    def add_twice():
        with engine.connect() as connection:
            connection.exec_driver_sql("create table users (password text unique)")
            connection.exec_driver_sql("insert into users values (?), (?)", ("hunter2", "hunter2"))

    engine = create_engine("sqlite://")
    error = add_twice().with_context("adding a user").with_detail(RETRY)
    engine.dispose()
    failure = failure_of(server, lambda _: give(error))
    received = from_rpc_error(failure)
    assert "hunter2" not in on_the_wire(failure)
    assert received.without_payload("statusor/error-id") == Error(
        Code.ALREADY_EXISTS, f"adding a user (error id {error_id(received)})"
    ).with_detail(RETRY)
    [record] = caplog.records
    assert error_id(received) in record.getMessage() and "hunter2" in record.getMessage()


def test_what_another_service_said_is_not_passed_on(server, tracing_server, caplog):
    tracing_server.answer = lambda _: Error(Code.UNAUTHENTICATED, "key k123").with_detail(RETRY)
    upstream, request = tracing_server.stub.Get, server.text()
    error = server.get(lambda _: call(upstream, request).with_context("fetching"))
    assert error.without_payload("statusor/error-id") == Error(
        Code.INTERNAL, f"fetching (error id {error_id(error)})"
    )
    assert "k123" in caplog.text
    tracing_server.answer = lambda _: MISSING
    assert_error(server.get(lambda _: call(upstream, request)), Code.NOT_FOUND, "^the server has")
    assert_error(server.get(lambda _: upstream(request)), Code.UNKNOWN, "^the server has")


def test_a_stock_client_unpacks_details(server):
    assert stock_view(server, MISSING).details[0].Unpack(unpacked := error_details_pb2.RetryInfo())
    assert unpacked == RETRY


def test_a_stock_server_with_repeated_details(tracing_server):
    detail = any_pb2.Any()
    detail.Pack(RETRY)
    proto = status_pb2.Status(code=14, message="later", details=[detail] * 2)
    error = tracing_server.get(lambda c: c.abort_with_status(rpc_status.to_status(proto)))
    assert list(error.payloads) == [RETRY_URL, f"{RETRY_URL}#2"]
    assert to_proto(error) == proto


@pytest.mark.parametrize(
    ("entry", "message", "pattern"),
    [
        (("request-id", "x" * 5000), "y" * 5000, r"y \(error id \w+\) \[truncated\]$"),
        (("request-id", "x" * 6000), "no such shard", "^no such shard$"),
        (("blob-bin", b"x" * 5000), "no such shard", "^no such shard$"),
        (("blob-bin", b"x" * 5000), "y" * 500, "truncated"),
    ],
    ids=range(4),
)
def test_the_handlers_own_trailer_is_kept(server, entry, message, pattern):
    def answer(context):
        context.set_trailing_metadata([entry])
        return not_found_error(message)

    failure = failure_of(server, answer)
    assert entry in failure.trailing_metadata()
    assert_error(from_rpc_error(failure), Code.NOT_FOUND, pattern)


@propagates
def failing_handler(context, depth=0):
    return assign_or_return(
        failing_handler(context, depth - 1) if depth else from_exception(KeyError("k" * 3))
    )


def test_the_trace_stays_in_the_servers_log(server, caplog):
    error = server.get(failing_handler)
    assert "failing_handler" not in functions_in(error) and functions_in(error)[-1] == "call"
    assert "Caused by" not in error.format()
    assert "in failing_handler" in caplog.text


def test_one_trace_when_the_server_opts_in(tracing_server):
    error = tracing_server.get(failing_handler)
    assert functions_in(error) == ["failing_handler", "failing_handler", "call"]
    assert (error.message, error.payloads) == ("KeyError: 'kkk'", {})
    assert "Caused by:\n  KeyError" in error.format()
    long = tracing_server.get(lambda context: failing_handler(context, 200))
    assert 5 < len(long.trace) < 200
    assert long.trace[0] == error.trace[0]


@pytest.mark.parametrize("character", ["x", "%", "é", "😀", "\udc80"])
def test_a_huge_status_keeps_its_code(server, character, caplog):
    error = MISSING.with_context(character * 20_000).with_payload("big", bytes(100_000))
    for _ in range(10):  # an oversized trailer is refused only at random
        result = assert_error(server.get(lambda _: error), Code.NOT_FOUND, r" \[truncated\]$")
        assert result.without_payload("statusor/error-id").payloads == MISSING.payloads
    assert error_id(result) == caplog.records[-1].error_id
    assert len(stock_view(server, error).message) == len(result.message) > 300


def test_a_message_that_is_cut_keeps_the_id_that_it_had(server, caplog):
    error = server.get(lambda _: from_exception(KeyError()).with_context("x" * 9000))
    assert [error_id(error)] == [record.error_id for record in caplog.records]


def test_a_users_text_is_no_error_id(server, tracing_server, caplog):
    error = not_found_error("no (error id 0123456789abcdef)")
    for each in server, tracing_server:
        caplog.clear()
        assert (got := each.get(lambda _: error), error_id(got)) == (error, None)
        cut = each.get(lambda _: error.with_context("x" * 9000))
        assert [error_id(cut)] == [record.error_id for record in caplog.records]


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
        trace_detail(b'{"trace": [], "cause": 1}'),
        trace_detail(json.dumps({"code": "ABORTED", "payloads": {"a": ""}}).encode()),
    ],
    ids=range(11),
)
def test_junk_details_lose_nothing_else(tracing_server, details):
    def answer(context):
        context.set_trailing_metadata([("grpc-status-details-bin", details)])
        context.abort(grpc.StatusCode.NOT_FOUND, "real")

    assert tracing_server.get(answer) == not_found_error("real")


def test_a_failed_call_is_never_ok():
    ok = grpc.aio.AioRpcError(grpc.StatusCode.OK, grpc.aio.Metadata(), grpc.aio.Metadata())
    for exception in ok, grpc.RpcError():
        assert_error(from_rpc_error(exception), Code.UNKNOWN)


def test_transport_failures(generated):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            stub, request = generated[1].StoreStub(channel), generated[0].Text()
            refused = assert_error(call(stub.Get, request), Code.UNAVAILABLE)
            assert refused.redacted().message == ""  # it names an address
            late = call(stub.Get, request, wait_for_ready=True, timeout=0.01)
            assert_error(late, Code.DEADLINE_EXCEEDED)


def test_an_unknown_method(server):
    assert_error(call(server.channel.unary_unary("/Store/Other"), b""), Code.UNIMPLEMENTED)


@pytest.mark.parametrize(
    ("helper", "name", "right"),
    [(call, "List", "stream"), (stream, "Put", "call"), (acall, "Sync", "astream")],
)
def test_the_wrong_helper_is_refused(tracing_server, helper, name, right):
    with pytest.raises(TypeError, match=f"use {right} for"):
        tracing_server.results(helper, name, None)


def test_a_mistake_of_the_callers_is_raised(tracing_server, text):
    with pytest.raises(ValueError, match="unpack"):
        call(tracing_server.stub.Get, text(), metadata=[("a key with no value",)])


def test_a_response_that_does_not_decode(tracing_server, text):
    def refuse(data):
        raise ValueError(data)

    async def results():
        async with tracing_server.aio_channel() as channel:
            one = channel.unary_unary("/Store/Get", response_deserializer=refuse)
            many = channel.unary_stream("/Store/List", response_deserializer=refuse)
            return [await acall(one, b""), *[item async for item in astream(many, b"")]]

    tracing_server.answer = lambda _: text("x")
    channel = tracing_server.channel
    found = [
        call(channel.unary_unary("/Store/Get", response_deserializer=refuse), b""),
        *stream(channel.unary_stream("/Store/List", response_deserializer=refuse), b""),
        *asyncio.run(results()),
    ]
    assert [error.code for error in found] == [Code.INTERNAL] * 4


def test_a_closed_channel(tracing_server, text):
    async def results():
        async with tracing_server.aio_channel() as channel:
            stub = tracing_server.stub_class(channel)
        found = [await acall(stub.Get, text()), await acall(stub.Put, [])]
        for responses in astream(stub.List, text()), astream(stub.Sync, []):
            found += [item async for item in responses]
        return found

    with tracing_server.new_channel() as channel:
        stub = tracing_server.stub_class(channel)
    found = [call(stub.Get, text()), call(stub.Put, []), *stream(stub.List, text())]
    found += [*stream(stub.Sync, []), *asyncio.run(results())]
    assert found == [Error(Code.CANCELLED, "the channel is closed")] * 8


def test_a_cancelled_caller_is_cancelled_and_a_cancelled_call_is_an_error(serve, text):
    entered = threading.Semaphore(0)

    async def forever(request, context):
        entered.release()
        await asyncio.Event().wait()

    async def main():
        async with server.aio_channel() as channel:
            method = server.stub_class(channel).Get
            first, second = (asyncio.create_task(acall(method, text())) for _ in range(2))
            for _ in range(2):
                await asyncio.to_thread(entered.acquire)
            first.cancel()
            with pytest.raises(asyncio.CancelledError):
                await first
        return await second

    server = serve("aio", Get=forever)
    assert_error(server.run(main()), Code.CANCELLED)
