import asyncio
import contextlib
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from statusor_grpc import AsyncStatusInterceptor, StatusInterceptor

NO_PROXY = [("grpc.enable_http_proxy", 0)]


@pytest.fixture(scope="session")
def generated():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)
        return grpc.protos_and_services("store.proto")


def sync_servicer(text, script):
    """Handlers that give whatever `script.answer(context)` does, after two items if they stream."""

    def one(request, context):
        return script.answer(context)

    def many(request, context):
        yield from (text(text="a"), text(text="b"))
        yield script.answer(context)
        yield text(text="c")

    return types.SimpleNamespace(Get=one, Put=one, List=many, Sync=many)


def async_servicer(text, script):
    async def one(request, context):
        return script.answer(context)

    async def many(request, context):
        for response in sync_servicer(text, script).List(request, context):
            yield response

    return types.SimpleNamespace(Get=one, Put=one, List=many, Sync=many)


@contextlib.contextmanager
def serving(generated, kind, trace=False):
    protos, services = generated
    script = types.SimpleNamespace(text=protos.Text, stub_class=services.StoreStub)
    servicer = (async_servicer if kind == "aio" else sync_servicer)(protos.Text, script)

    def prepare(server):
        services.add_StoreServicer_to_server(servicer, server)
        script.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        return server

    async def serve():
        interceptors = [AsyncStatusInterceptor(trace=trace)]
        server = prepare(grpc.aio.server(pool, interceptors=interceptors))
        await server.start()
        started.set()
        await asyncio.to_thread(stopped.wait)
        await server.stop(None)

    started, stopped = threading.Event(), threading.Event()
    with ThreadPoolExecutor(4) as pool, contextlib.ExitStack() as stack:
        if kind == "sync":
            server = prepare(grpc.server(pool, interceptors=[StatusInterceptor(trace=trace)]))
            server.start()
            stack.callback(lambda: server.stop(None).wait())
        else:
            stack.callback(pool.submit(asyncio.run, serve()).result)
            stack.callback(stopped.set)
            started.wait()
        channel = stack.enter_context(grpc.insecure_channel(script.address, NO_PROXY))
        script.stub = services.StoreStub(channel)
        script.aio_channel = lambda: grpc.aio.insecure_channel(script.address, NO_PROXY)
        yield script


@pytest.fixture(scope="module", params=["sync", "aio", "sync handlers on aio"])
def server(request, generated):
    with serving(generated, request.param) as script:
        yield script


@pytest.fixture(scope="module")
def tracing_server(generated):
    with serving(generated, "sync", trace=True) as script:
        yield script
