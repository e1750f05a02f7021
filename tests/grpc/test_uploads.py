"""An upload whose source fails gives that error, and is never stored."""

import asyncio
import queue
import sys
import threading

import grpc
import pytest

from statusor import OK, Code, data_loss_error, propagates, return_error
from statusor.testing import assert_error
from statusor_grpc import acall, astream, call, stream

BROKEN = data_loss_error("the disk failed")


class Store:
    """Says of each upload whether its handler took it for whole."""

    def __init__(self, serve, kind, text):
        self.outcomes, self.began = queue.Queue(), threading.Event()

        def put(requests, context):
            stored = None
            try:
                stored = text("".join([self.noted(request) for request in requests]))
                return stored
            finally:
                self.outcomes.put(stored)

        def sync(requests, context):
            yield put(requests, context)

        async def async_put(requests, context):
            stored = None
            try:
                stored = text("".join([self.noted(request) async for request in requests]))
                return stored
            finally:
                self.outcomes.put(stored)

        async def async_sync(requests, context):
            yield await async_put(requests, context)

        async def read_all(context):
            while (request := await context.read()) is not grpc.aio.EOF:
                yield request

        async def reading_put(requests, context):
            return await async_put(read_all(context), context)

        async def put_in_a_task(requests, context):
            return await asyncio.shield(async_put(requests, context))

        handlers = {
            "aio": {"Put": async_put, "Sync": async_sync},
            "aio, by read": {"Put": reading_put},
            "aio, in a task": {"Put": put_in_a_task},
        }
        self.server = serve(kind, **handlers.get(kind, {"Put": put, "Sync": sync}))

    def noted(self, request):
        self.began.set()
        return request.text

    def source(self, ending, is_async):
        """Give one request, wait until the server has it, and end with `ending()`."""
        self.began.clear()

        def requests():
            yield self.server.text(text="a")
            assert self.began.wait(60)
            return (yield from ending())

        async def async_requests():
            yield self.server.text(text="a")
            assert await asyncio.to_thread(self.began.wait, 60)
            for request in ending():
                yield request

        return async_requests() if is_async else requests()


def yields_an_error():
    yield BROKEN


@propagates
def returns_early():
    yield from ()
    return_error(BROKEN)


def raises():
    yield open("/absent/shard").read()  # noqa: SIM115


@pytest.mark.parametrize(
    ("helper", "name"), [(call, "Put"), (acall, "Put"), (stream, "Sync"), (astream, "Sync")]
)
def test_a_source_that_fails(serve, kind, text, helper, name, caplog):
    store, is_async = Store(serve, kind, text), helper in (acall, astream)
    for ending in yields_an_error, returns_early, raises:
        [result] = store.server.results(helper, name, store.source(ending, is_async))
        if ending is raises:
            assert_error(result, Code.NOT_FOUND, "/absent/shard")
        else:
            assert result == BROKEN
        assert store.outcomes.get(timeout=60) is None
    whole = store.source(lambda: [text("b")], is_async)
    assert store.server.results(helper, name, whole) == [text("ab")]
    logged = [r.getMessage() for r in caplog.records if r.name.startswith(("statusor", "asyncio"))]
    # gRPC's poller complains of a late event for the event loop of an earlier call.
    assert not [message for message in logged if "PollerCompletionQueue" not in message]


@pytest.mark.parametrize("kind", ["sync", "aio", "aio, by read", "aio, in a task"])
def test_the_cancellation_of_a_stock_client_is_never_taken_for_the_end(serve, kind, text):
    store = Store(serve, kind, text)
    for _ in range(40):  # without the interceptor, a sync server keeps one in every few
        with pytest.raises(grpc.RpcError):
            store.server.stub.Put(store.source(raises, is_async=False))
        assert store.outcomes.get(timeout=60) is None


def test_a_request_that_does_not_decode_is_never_taken_for_the_end(serve, kind, text):
    store = Store(serve, kind, text)
    raw = store.server.channel.stream_unary("/Store/Put")
    error = call(raw, [text("a").SerializeToString(), b"\xff", b""])
    assert_error(error, Code.INTERNAL if kind == "sync" else Code.UNKNOWN)
    assert store.outcomes.get(timeout=60) is None


@pytest.mark.parametrize("helper", [call, acall])
def test_other_forms_of_source(serve, text, helper):
    def returns_an_error():
        yield text("a")
        return BROKEN

    server = Store(serve, "aio", text).server
    for source in [text("a"), BROKEN, text("b")], iter([BROKEN]), returns_an_error(), BROKEN:
        assert server.results(helper, "Put", source) == [BROKEN]
    assert server.results(helper, "Get", BROKEN) == [BROKEN]
    [exited] = server.results(helper, "Put", map(sys.exit, [3]))
    assert_error(exited, Code.UNKNOWN, "SystemExit")


@pytest.mark.parametrize("helper", [call, acall])
@pytest.mark.parametrize("junk", [None, OK, "text", (BROKEN,)], ids=repr)
def test_what_is_no_message_is_not_sent_as_an_empty_one(serve, text, helper, junk):
    server = Store(serve, "aio", text).server
    for name, request in ("Put", [text("a"), junk]), ("Get", junk):
        [error] = server.results(helper, name, request)
        assert_error(error, Code.INTERNAL, "must be a message")


def test_through_a_wrapper_or_a_clients_interceptor(serve, text):
    class Passes(grpc.StreamUnaryClientInterceptor):
        def intercept_stream_unary(self, continuation, details, requests):
            return continuation(details, requests)

    class AsyncPasses(grpc.aio.StreamUnaryClientInterceptor):
        async def intercept_stream_unary(self, continuation, details, requests):
            return await continuation(details, requests)

    async def intercepted():
        async with server.aio_channel(interceptors=[AsyncPasses()]) as channel:
            return await acall(server.stub_class(channel).Put, [text("a"), BROKEN])

    server = Store(serve, "aio", text).server
    stub = server.stub_class(grpc.intercept_channel(server.channel, Passes()))
    for method in stub.Put, server.stub.Put.with_call:
        assert call(method, iter([text("a"), BROKEN])) == BROKEN
    assert server.run(intercepted()) == BROKEN
