import asyncio
import contextlib
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from statusor_grpc import AsyncStatusInterceptor, StatusInterceptor, acall, astream, call, stream

NO_PROXY = [("grpc.enable_http_proxy", 0)]
KINDS = ["sync", "aio", "sync handlers on aio"]


@pytest.fixture(scope="session")
def generated():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)
        return grpc.protos_and_services("store.proto")


class Server:
    """A real server on loopback. `register(server)` adds its services."""

    def __init__(self, stack, generated, kind, register, *, trace=False, interceptors=()):
        self.kind, self.text, self.stub_class = kind, generated[0].Text, generated[1].StoreStub
        pool = stack.enter_context(ThreadPoolExecutor(8))
        started, stopped = threading.Event(), threading.Event()

        def prepared(make, ours):
            server = make(pool, interceptors=[ours(trace=trace), *interceptors])
            register(server)
            self.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
            return server

        async def serve():
            server = prepared(grpc.aio.server, AsyncStatusInterceptor)
            await server.start()
            self.loop = asyncio.get_running_loop()
            started.set()
            await asyncio.to_thread(stopped.wait)
            await server.stop(None)

        if kind == "sync":
            server = prepared(grpc.server, StatusInterceptor)
            server.start()
            stack.callback(lambda: server.stop(None).wait())
        else:
            stack.callback(pool.submit(asyncio.run, serve()).result)
            stack.callback(stopped.set)
            assert started.wait(60)
        self.channel = stack.enter_context(self.new_channel())
        self.stub = self.stub_class(self.channel)

    def new_channel(self, *options):
        return grpc.insecure_channel(self.address, [*NO_PROXY, *options])

    def aio_channel(self, **options):
        return grpc.aio.insecure_channel(self.address, NO_PROXY, **options)

    def results(self, helper, name, request):
        """Call a method of the store through one of the four helpers, and list what it gives."""

        async def in_a_loop():
            async with self.aio_channel() as channel:
                method = getattr(self.stub_class(channel), name)
                if helper is acall:
                    return [await acall(method, request, timeout=60)]
                return [item async for item in astream(method, request, timeout=60)]

        if helper is call:
            return [call(getattr(self.stub, name), request, timeout=60)]
        if helper is stream:
            return list(stream(getattr(self.stub, name), request, timeout=60))
        return self.run(in_a_loop())

    def run(self, coroutine):
        """Use the server's event loop if it has one: with two, gRPC mixes up its events' order."""
        if self.kind == "sync":
            return asyncio.run(coroutine)
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def get(self, answer):
        self.answer = answer
        return call(self.stub.Get, self.text(), timeout=60)


@pytest.fixture
def serve(generated):
    """Start a server whose store has the given methods, and the generated ones for the rest."""
    services = generated[1]

    def start(kind, register=lambda server: None, *, interceptors=(), **methods):
        def add_all(server):
            servicer = services.StoreServicer()
            vars(servicer).update(methods)
            services.add_StoreServicer_to_server(servicer, server)
            register(server)

        return Server(stack, generated, kind, add_all, interceptors=interceptors)

    with contextlib.ExitStack() as stack:
        yield start


@contextlib.contextmanager
def scripted(generated, kind, trace=False):
    """Handlers that give whatever `server.answer(context)` does, after two items if they stream."""
    text = generated[0].Text

    def one(request, context):
        return server.answer(context)

    def many(request, context):
        yield from (text(text="a"), text(text="b"))
        yield server.answer(context)
        yield text(text="c")

    async def async_one(request, context):
        return one(request, context)

    async def async_many(request, context):
        for response in many(request, context):
            yield response

    def register(server):
        get, list_ = (async_one, async_many) if kind == "aio" else (one, many)
        servicer = types.SimpleNamespace(Get=get, Put=get, List=list_, Sync=list_)
        generated[1].add_StoreServicer_to_server(servicer, server)

    with contextlib.ExitStack() as stack:
        server = Server(stack, generated, kind, register, trace=trace)
        yield server


@pytest.fixture(scope="module", params=KINDS)
def server(request, generated):
    with scripted(generated, request.param) as server:
        yield server


@pytest.fixture(scope="module")
def tracing_server(generated):
    with scripted(generated, "sync", trace=True) as server:
        yield server


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def text(generated):
    return lambda value="": generated[0].Text(text=value)
