"""A request to FastAPI and to gRPC, beside the same handler written with exceptions.

FastAPI is called as an ASGI app, with no socket, so that the difference shows at its largest. gRPC
goes over loopback.
"""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Annotated

import grpc
import httpx
from fastapi import Depends, FastAPI, HTTPException, routing
from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from statusor import StatusOr, assign_or_return, is_error, not_found_error, propagates, throws
from statusor_grpc import AsyncStatusInterceptor, StatusInterceptor, acall, call, stream
from statusor_http import from_response, to_response
from statusor_http.fastapi import install

from .timing import race, report

NO_PROXY = [("grpc.enable_http_proxy", 0)]
VALUES = {"small": b"x" * 10, "large": b"x" * (1 << 20)}
ROWS = {"small": list(range(3)), "large": list(range(20_000))}
# A large failure has a long message, and over gRPC a detail that lists 40 bad fields.
MESSAGES = {"absent": "no such shard", "long": "no such shard " * 100}
DETAIL = error_details_pb2.BadRequest(
    field_violations=[{"field": f"layers[{n}]", "description": "is unknown"} for n in range(40)]
)
CASES = {
    "small": "a small success",
    "large": "a large success",
    "absent": "a small failure",
    "long": "a large failure",
}


def find(table, name):
    return table[name] if name in table else not_found_error(MESSAGES[name])


def app_with_statuses():
    install(app := FastAPI())

    @throws
    async def user(key: str = "ann") -> StatusOr[str]:
        return key

    @app.get("/{name}")
    @throws
    @propagates
    async def rows(name: str, user: Annotated[str, Depends(user)]) -> StatusOr[list[int]]:
        return assign_or_return(find(ROWS, name))

    return app


def app_with_exceptions():
    app = FastAPI()

    async def user(key: str = "ann") -> str:
        return key

    @app.get("/{name}")
    async def rows(name: str, user: Annotated[str, Depends(user)]) -> list[int]:
        if name not in ROWS:
            raise HTTPException(404, MESSAGES[name])
        return ROWS[name]

    return app


async def requests_to(app, name, count):
    async def send(message):
        assert message.get("status", expected) == expected

    expected = 200 if name in ROWS else 404
    scope = {"type": "http", "method": "GET", "path": f"/{name}", "query_string": b""}
    for _ in range(count):
        await app(scope | {"headers": []}, None, send)


def time_fastapi(run):
    def ten_requests(app, solve, name):
        routing.solve_dependencies = solve  # `install` wraps it for every app, the rival's too
        run(requests_to(app, name, 10))

    theirs = app_with_exceptions(), routing.solve_dependencies
    ours = app_with_statuses(), routing.solve_dependencies
    for name, title in CASES.items():
        apps = {"statusor": ours, "HTTPException": theirs}
        times = race(
            {key: partial(ten_requests, *app, name) for key, app in apps.items()}, rounds=80
        )
        report(f"FastAPI, {title}", {key: seconds / 10 for key, seconds in times.items()})


def time_http_client():
    def by_hand(response):
        try:
            response.raise_for_status()
        except httpx.HTTPStatusError as exception:
            return json.loads(exception.response.content)["detail"]

    for name, message in MESSAGES.items():
        status, headers, body = to_response(not_found_error(message))
        request = httpx.Request("GET", "http://127.0.0.1/")
        response = httpx.Response(status, headers=headers, content=body, request=request)
        readers = {"statusor": from_response, "raise_for_status": by_hand}
        times = race({key: partial(read, response) for key, read in readers.items()})
        report(f"Reading an httpx response, {CASES[name]}", times)


def get_status(request, context):
    result = find(VALUES, request.decode())
    return result.with_detail(DETAIL) if request == b"long" else result


def get_or_abort(request, context):
    if (name := request.decode()) in VALUES:
        return VALUES[name]
    if name == "absent":
        return context.abort(grpc.StatusCode.NOT_FOUND, MESSAGES[name])
    (detail := any_pb2.Any()).Pack(DETAIL)
    status = status_pb2.Status(code=5, message=MESSAGES[name], details=[detail])
    return context.abort_with_status(rpc_status.to_status(status))


async def get_status_async(request, context):
    return get_status(request, context)


async def get_or_abort_async(request, context):
    result = get_or_abort(request, context)
    return result if isinstance(result, bytes) else await result


def items(request, context):
    yield from [b"x"] * 200


def count(requests, context):
    return b"%d" % sum(1 for _ in requests)


def address_of(server, get):
    methods = {
        "Get": grpc.unary_unary_rpc_method_handler(get),
        "List": grpc.unary_stream_rpc_method_handler(items),
        "Put": grpc.stream_unary_rpc_method_handler(count),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Store", methods)])
    return f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"


def details_of(exception):
    """What a stock client does to get at the details."""
    for key, value in exception.trailing_metadata():
        if key == "grpc-status-details-bin":
            return status_pb2.Status.FromString(value)


def time_grpc():
    def channel_to(get, *interceptors):
        server = grpc.server(stack.enter_context(ThreadPoolExecutor(2)), interceptors=interceptors)
        address = address_of(server, get)
        server.start()
        stack.callback(server.stop, None)
        return stack.enter_context(grpc.insecure_channel(address, NO_PROXY))

    def by_hand(method, request):
        try:
            return method(request)
        except grpc.RpcError as exception:
            return details_of(exception)

    def compare(title, ours, theirs):
        report(f"gRPC, {title}", race({"statusor": ours, "context.abort": theirs}, rounds=100))

    with ExitStack() as stack:
        channels = channel_to(get_status, StatusInterceptor()), channel_to(get_or_abort)
        ours, theirs = (channel.unary_unary("/Store/Get") for channel in channels)
        for name, title in CASES.items():
            request = name.encode()
            assert is_error(call(ours, request)) == (name in MESSAGES)
            compare(title, partial(call, ours, request), partial(by_hand, theirs, request))
        ours, theirs = (channel.unary_stream("/Store/List") for channel in channels)
        compare("200 responses", lambda: list(stream(ours, b"")), lambda: list(theirs(b"")))
        ours, theirs = (channel.stream_unary("/Store/Put") for channel in channels)
        for size in 1, 200:
            requests = [b"x"] * size
            title = f"an upload of {size}"
            compare(title, partial(call, ours, requests), lambda r=requests: theirs(iter(r)))


def time_grpc_aio(run):
    async def method_of(get, *interceptors):
        server = grpc.aio.server(interceptors=interceptors)
        channel = grpc.aio.insecure_channel(address_of(server, get), NO_PROXY)
        await server.start()
        stack.callback(lambda: run(server.stop(None)))
        stack.callback(lambda: run(channel.close()))
        return channel.unary_unary("/Store/Get")

    async def by_hand(method, request):
        try:
            return await method(request)
        except grpc.RpcError as exception:
            return details_of(exception)

    with ExitStack() as stack:
        ours = run(method_of(get_status_async, AsyncStatusInterceptor()))
        theirs = run(method_of(get_or_abort_async))
        for name, title in CASES.items():
            request = name.encode()
            contestants = {
                "statusor": lambda request=request: run(acall(ours, request)),
                "context.abort": lambda request=request: run(by_hand(theirs, request)),
            }
            report(f"grpc.aio, {title}", race(contestants, rounds=100))


def main():
    with asyncio.Runner() as runner:
        run = runner.get_loop().run_until_complete
        time_fastapi(run)
        time_http_client()
        time_grpc()
        time_grpc_aio(run)
