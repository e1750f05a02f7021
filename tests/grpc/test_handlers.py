"""Each form of handler that gRPC takes, and the stock services."""

import asyncio
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2, reflection_pb2_grpc

from statusor import OK, Code, Error, from_exception, not_found_error, throws, value_or_throw
from statusor.testing import assert_error
from statusor_grpc import call, stream
from support import Box

MISSING = not_found_error("no shard")
SERVING, NOT_SERVING = (
    health_pb2.HealthCheckResponse(status=name) for name in ("SERVING", "NOT_SERVING")
)
threaded = pytest.mark.parametrize("kind", ["sync", "sync handlers on aio"])


@threaded
def test_forms_of_streaming_handler(serve, kind, text):
    def returns(request, context):
        yield text("a")
        return MISSING

    class Callable:
        def __call__(self, request, context):
            yield from (text("a"), MISSING, text("b"))

    forms = {
        "returns": returns,
        "behind a lambda": lambda request, context: returns(request, context),
        "throws": throws(returns, raises={Code.NOT_FOUND: KeyError}),
        "partial": partial(returns),
        "object": Callable(),
        "iterator": lambda request, context: iter([text("a"), MISSING, text("b")]),
        "map": lambda request, context: map(value_or_throw, [text("a"), MISSING]),
        "at once": lambda request, context: MISSING,
    }
    for name, handler in forms.items():
        expected = [MISSING] if name == "at once" else [text("a"), MISSING]
        assert serve(kind, List=handler).results(stream, "List", text()) == expected, name


@threaded
def test_ok_does_not_end_a_stream(serve, kind, text):
    server = serve(kind, List=lambda request, context: iter([text("a"), OK, MISSING]))
    first, error = server.results(stream, "List", text())
    assert (first, error.code) == (text("a"), Code.INTERNAL)


def test_a_handler_that_writes(serve, text):
    async def handler(request, context):
        await context.write(text("a"))
        if request.text == "write":
            await context.write(MISSING)
            await context.write(text("b"))
        return MISSING if request.text == "return" else None

    server = serve("aio", List=handler)
    assert server.results(stream, "List", text()) == [text("a")]
    for how in "write", "return":
        assert server.results(stream, "List", text(how)) == [text("a"), MISSING]


def test_a_non_blocking_handler_on_a_pool_of_its_own(serve, text):
    def handler(request, context, send):
        send(text(threading.current_thread().name))
        if request.text == "return":
            return MISSING
        pool.submit(send, MISSING if request.text == "send" else None)

    with ThreadPoolExecutor(1, "own") as pool:
        handler.experimental_non_blocking, handler.experimental_thread_pool = True, pool
        server = serve("sync", List=handler)
        assert server.results(stream, "List", text()) == [text("own_0")]
        for how in "send", "return":
            assert server.results(stream, "List", text(how)) == [text("own_0"), MISSING]


def test_a_handler_may_abort(serve, kind, text, caplog):
    def one(request, context):
        return context.abort(grpc.StatusCode.PERMISSION_DENIED, "no")

    def many(request, context):
        yield one(request, context)

    async def async_one(request, context):
        await one(request, context)

    methods = {"Get": async_one, "List": async_one} if kind == "aio" else {"Get": one, "List": many}
    server = serve(kind, **methods)
    for helper, name in (call, "Get"), (stream, "List"):
        assert server.results(helper, name, text()) == [Error(Code.PERMISSION_DENIED, "no")]
    assert not [record for record in caplog.records if record.name == "statusor_grpc"]


def test_a_generated_method_that_is_not_implemented(serve, kind, text):
    server = serve(kind)
    for helper, name in (call, "Get"), (stream, "List"):
        [error] = server.results(helper, name, text())
        assert_error(error, Code.UNIMPLEMENTED, r"^Method not implemented! \(error id")


def test_a_code_that_was_set_does_not_let_an_exceptions_text_out(server):
    def answer(context):
        context.set_code(grpc.StatusCode.ABORTED)
        raise Exception("secret")

    assert_error(server.get(answer), Code.ABORTED, "^the server has logged it")


CAUSES = [
    asyncio.CancelledError,
    StopIteration,
    SystemExit,
    KeyboardInterrupt,
    GeneratorExit,
    grpc.RpcError,
    grpc.aio.InternalError,
    grpc.aio.AbortError,
]


@pytest.mark.parametrize("cls", CAUSES)
def test_an_error_is_sent_whatever_its_cause(server, cls, text):
    def captured(context):
        return from_exception(cls("secret"), Code.ABORTED)

    def chosen(context):
        value_or_throw(Error.received(Code.ABORTED, "secret"), {Code.ABORTED: cls})

    shared = captured(None)
    answers = [captured, throws(captured), lambda _: value_or_throw(shared)]
    for server.answer in answers if cls is StopIteration else [*answers, chosen]:
        for helper, name in (call, "Get"), (stream, "List"):
            error = server.results(helper, name, text())[-1]
            assert_error(error, Code.ABORTED, r"^the server has logged it \(error id \w+\)$")


@pytest.mark.parametrize("cls", [asyncio.CancelledError, grpc.aio.InternalError])
def test_a_stray_exception_that_looks_like_grpcs_own_is_answered(server, cls):
    def answer(context):
        raise cls("secret")

    assert_error(server.get(answer), Code.UNKNOWN, "^the server has logged it")


def test_a_cancellation_thrown_in_another_task_is_answered(serve, text):
    async def fail():
        value_or_throw(from_exception(asyncio.CancelledError("secret")))

    async def handler(request, context):
        await asyncio.gather(fail())

    [error] = serve("aio", Get=handler).results(call, "Get", text())
    assert error.message.startswith("the server has logged it")


def test_an_error_from_a_task_group(serve, text):
    async def fail():
        value_or_throw(MISSING)

    async def handler(request, context):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    assert serve("aio", Get=handler).results(call, "Get", text()) == [MISSING]


@pytest.mark.parametrize("kind", ["sync", "aio"])
def test_a_later_interceptor_may_fail_or_replace_the_handler(serve, kind, text):
    def check(details):
        user = dict(details.invocation_metadata)["user"]
        if user == "bug":
            raise ValueError("secret")
        if user == "cancelled":
            value_or_throw(from_exception(asyncio.CancelledError("secret")))
        if user in ("returned", "raised"):
            return MISSING if user == "returned" else value_or_throw(MISSING)
        return grpc.unary_unary_rpc_method_handler(lambda *_: text(user).SerializeToString())

    class Checks(grpc.ServerInterceptor):
        def intercept_service(self, continuation, details):
            return check(details)

    class AsyncChecks(grpc.aio.ServerInterceptor):
        async def intercept_service(self, continuation, details):
            return check(details)

    server = serve(kind, interceptors=[Checks() if kind == "sync" else AsyncChecks()])
    users = "ann", "bob", "returned", "raised", "cancelled", "bug"
    *results, cancelled, bug = (
        call(server.stub.Get, text(), metadata=[("user", user)]) for user in users
    )
    assert results == [text("ann"), text("bob"), MISSING, MISSING]
    assert_error(cancelled, Code.CANCELLED, "^the server has logged it")
    assert_error(bug, Code.UNKNOWN, "^the server has logged it")


def test_a_handler_is_closed_when_its_client_leaves(serve, kind, text, caplog):
    closed = threading.Event()

    def endless(request, context):
        try:
            while kind != "sync handlers on aio":  # gRPC runs that kind to its end
                yield text()
            yield text()
        finally:
            closed.set()

    async def async_endless(request, context):
        try:
            while True:
                await context.write(text())
        finally:
            closed.set()

    server = serve(kind, List=async_endless if kind == "aio" else endless)
    responses = stream(server.stub.List, text())
    assert next(responses) == text()
    responses.close()
    assert closed.wait(60)
    assert not [record for record in caplog.records if record.name == "statusor_grpc"]


def test_a_failed_call_frees_what_its_handler_held(server, no_collector):
    freed = threading.Event()

    def answer(context):
        weakref.finalize(box := Box(), freed.set)
        value_or_throw(MISSING.with_context(type(box).__name__))

    assert_error(server.get(answer), Code.NOT_FOUND)
    server.get(lambda _: server.text())
    assert freed.wait(10)


@pytest.mark.parametrize("kind", ["sync", "aio"])
def test_the_stock_health_and_reflection_services(serve, kind, text):
    def register(server):
        health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
        reflection.enable_server_reflection(["Store", health.SERVICE_NAME], server)

    async def shut_down(request, context):
        await servicer.set("", NOT_SERVING.status)
        return request

    if kind == "sync":
        servicer = health.HealthServicer()
        server = serve(kind, register, Get=lambda r, _: servicer.set("", NOT_SERVING.status) or r)
    else:
        servicer = health.aio.HealthServicer()
        server = serve(kind, register, Get=shut_down)

    stub, request = health_pb2_grpc.HealthStub(server.channel), health_pb2.HealthCheckRequest
    assert call(stub.Check, request()) == SERVING
    assert_error(call(stub.Check, request(service="other")), Code.NOT_FOUND)
    watch = stream(stub.Watch, request(), timeout=60)
    assert next(watch) == SERVING

    info = reflection_pb2_grpc.ServerReflectionStub(server.channel).ServerReflectionInfo
    [listed] = stream(info, [reflection_pb2.ServerReflectionRequest(list_services="")])
    assert "Store" in [service.name for service in listed.list_services_response.service]

    config = {"loadBalancingPolicy": "round_robin", "healthCheckConfig": {"serviceName": ""}}
    with server.new_channel(("grpc.service_config", json.dumps(config))) as checking:
        assert call(server.stub_class(checking).Get, text("x"), timeout=60) == text("x")
    assert next(watch) == NOT_SERVING
    watch.close()


@pytest.mark.parametrize(
    ("kind", "form"),
    [("sync", "non-blocking"), ("sync", "blocking"), ("sync", "own pool"), ("aio", "async")],
)
def test_each_form_of_health_service_tells_its_watchers_of_a_shutdown(serve, kind, form, text):
    async def async_shut_down(request, context):
        await servicer.enter_graceful_shutdown()
        return request

    def shut_down(request, context):
        servicer.enter_graceful_shutdown()
        return request

    with ThreadPoolExecutor(1) as pool:
        options = {
            "experimental_non_blocking": form != "blocking",
            "experimental_thread_pool": pool if form == "own pool" else None,
        }
        servicer = (
            health.aio.HealthServicer() if kind == "aio" else health.HealthServicer(**options)
        )
        register = partial(health_pb2_grpc.add_HealthServicer_to_server, servicer)
        server = serve(kind, register, Get=async_shut_down if kind == "aio" else shut_down)
        method, request = (
            health_pb2_grpc.HealthStub(server.channel).Watch,
            health_pb2.HealthCheckRequest,
        )
        # More than the server has threads, where a watcher holds none.
        count = 2 if form == "blocking" else 20
        watches = [stream(method, request(), timeout=60) for _ in range(count)]
        unknown = stream(method, request(service="other"), timeout=60)
        assert next(unknown) == health_pb2.HealthCheckResponse(status="SERVICE_UNKNOWN")
        assert [next(watch) for watch in watches] == [SERVING] * count
        unknown.close()
        assert call(server.stub.Get, text(), timeout=60) == text()
        assert [next(watch) for watch in watches] == [NOT_SERVING] * count
        for watch in watches:
            watch.close()
