"""The failures of HTTP and gRPC clients, against servers on loopback."""

import asyncio
import contextlib
import socket
import socketserver
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import grpc
import httpx
import pytest
import requests
import urllib3

from statusor import Code, catches, from_exception
from statusor._boundary._exception_codes import is_from_service
from statusor.testing import assert_error

PATIENT, HASTY = 60, 0.05
HALF_A_REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf"
BAD_REPLIES = {"drop": b"", "silent": b"", "junk": b"junk\r\n\r\n"}
BAD_REPLIES |= {"cut": HALF_A_REPLY, "stall": HALF_A_REPLY}


class Handler(socketserver.StreamRequestHandler):
    """The path is the status to answer with, or a key of BAD_REPLIES."""

    def handle(self):
        with contextlib.suppress(OSError, IndexError):  # a hasty client may have left
            if self.rfile.peek(1)[:1] != b"G":  # TLS
                return
            path = self.rfile.readline().split()[1].decode()[1:]
            while self.rfile.readline().strip():
                pass
            status = f"HTTP/1.1 {path} X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            self.wfile.write(BAD_REPLIES.get(path, status.encode()))
            if path in ("silent", "stall"):
                self.rfile.read()


@pytest.fixture(scope="module")
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture
def refusing():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def with_httpx(url, timeout):
    httpx.get(url, timeout=timeout, trust_env=False, verify=False).raise_for_status()


def with_async_httpx(url, timeout):
    async def get():
        async with httpx.AsyncClient(timeout=timeout, trust_env=False, verify=False) as client:
            (await client.get(url)).raise_for_status()

    asyncio.run(get())


def with_requests(url, timeout, retries=0):
    with requests.Session() as session:
        session.trust_env = False
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
        session.get(url, timeout=timeout).raise_for_status()


def with_retries(url, timeout):
    with_requests(url, timeout, urllib3.Retry(1, status_forcelist=[401, 429, 503]))


def with_aiohttp(url, timeout):
    async def get():
        limits = aiohttp.ClientTimeout(sock_read=timeout)
        async with aiohttp.ClientSession(timeout=limits) as session, session.get(url) as response:
            response.raise_for_status()
            await response.read()

    asyncio.run(get())


def with_urllib(url, timeout):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=timeout) as response:
            response.read()
    except urllib.error.HTTPError as exception:
        exception.close()
        raise


@pytest.fixture(
    params=[with_httpx, with_async_httpx, with_requests, with_retries, with_aiohttp, with_urllib]
)
def get(request):
    return catches(Exception)(request.param)


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (304, Code.UNKNOWN),
        (400, Code.INVALID_ARGUMENT),
        (401, Code.UNAUTHENTICATED),
        (403, Code.PERMISSION_DENIED),
        (404, Code.NOT_FOUND),
        (429, Code.RESOURCE_EXHAUSTED),
        (500, Code.INTERNAL),
        (503, Code.UNAVAILABLE),
    ],
)
def test_an_http_status(get, server, status, code):
    result = get(f"http://{server}/{status}", PATIENT)
    if status >= 400 or result is not None:  # only some clients raise for a 3xx
        assert is_from_service(assert_error(result, code).cause)


@pytest.mark.parametrize("path", ["drop", "junk", "cut"])
def test_a_broken_reply(get, server, path):
    assert_error(get(f"http://{server}/{path}", PATIENT), Code.UNAVAILABLE)


@pytest.mark.parametrize("path", ["silent", "stall"])
def test_a_late_reply(get, server, path):
    error = assert_error(get(f"http://{server}/{path}", HASTY), Code.DEADLINE_EXCEEDED)
    assert not is_from_service(error.cause)


def test_a_refused_connection(get, refusing):
    error = assert_error(get(f"http://{refusing}/", PATIENT), Code.UNAVAILABLE)
    assert not is_from_service(error.cause)


def test_a_failed_handshake(get, server):
    assert_error(get(f"https://{server}/", PATIENT), Code.UNAVAILABLE)


def test_a_name_that_does_not_resolve(get, monkeypatch):
    def refuse(*args, **kwargs):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", aiohttp.ThreadedResolver)
    assert_error(get("http://localhost/", PATIENT), Code.UNAVAILABLE)


def test_a_bad_url_is_not_blamed_on_anyone(get):
    assert_error(get("nonsense", PATIENT), Code.UNKNOWN)


@pytest.mark.parametrize(
    ("exception", "code"),
    [
        (requests.ConnectTimeout(), Code.DEADLINE_EXCEEDED),
        (requests.ConnectionError(), Code.UNAVAILABLE),
        (requests.HTTPError("no response"), Code.UNKNOWN),
        (httpx.PoolTimeout(""), Code.DEADLINE_EXCEEDED),
        (httpx.HTTPStatusError("", request=None, response=httpx.Response(200)), Code.UNKNOWN),
        (aiohttp.ContentTypeError(None, (), status=200), Code.UNKNOWN),
        (aiohttp.ConnectionTimeoutError(), Code.DEADLINE_EXCEEDED),
        (urllib.error.URLError(BrokenPipeError(32, "")), Code.UNAVAILABLE),
        (urllib.error.URLError(OSError("Tunnel connection failed: 502")), Code.UNAVAILABLE),
        (urllib.error.URLError(FileNotFoundError(2, "")), Code.NOT_FOUND),
        (grpc.RpcError(), Code.UNKNOWN),
        (grpc.aio.AioRpcError(grpc.StatusCode.OK, None, None), Code.UNKNOWN),
        (grpc.FutureTimeoutError(), Code.DEADLINE_EXCEEDED),
    ],
    ids=lambda value: type(value).__name__,
)
def test_rarer_exceptions(exception, code):
    assert from_exception(exception).code is code


def test_a_local_refusal_is_not_from_a_service():
    for exception in PermissionError(13, ""), urllib.error.URLError(PermissionError(13, "")):
        assert from_exception(exception).code is Code.PERMISSION_DENIED
        assert not is_from_service(exception)


@pytest.fixture(scope="module")
def grpc_server():
    def fail(request, context):
        if request == b"silent":
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait(PATIENT)
            return b""
        context.abort(grpc.StatusCode[request.decode()], "no")

    methods = {
        "One": grpc.unary_unary_rpc_method_handler(fail),
        "Many": grpc.unary_stream_rpc_method_handler(lambda *args: iter([fail(*args)])),
    }
    with ThreadPoolExecutor(2) as pool:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler("S", methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(None).wait()


NO_PROXY = [("grpc.enable_http_proxy", 0)]


def unary(address, request, timeout):
    with grpc.insecure_channel(address, NO_PROXY) as channel:
        channel.unary_unary("/S/One")(request, timeout)


def streaming(address, request, timeout):
    with grpc.insecure_channel(address, NO_PROXY) as channel:
        list(channel.unary_stream("/S/Many")(request, timeout))


def async_unary(address, request, timeout):
    async def call():
        async with grpc.aio.insecure_channel(address, NO_PROXY) as channel:
            await channel.unary_unary("/S/One")(request, timeout=timeout)

    asyncio.run(call())


@pytest.mark.parametrize("client", [unary, streaming, async_unary])
def test_grpc(client, grpc_server, refusing):
    call = catches(grpc.RpcError)(client)
    for code in list(Code)[1:]:
        error = assert_error(call(grpc_server, code.name.encode(), PATIENT), code)
        assert is_from_service(error.cause)
    assert_error(call(grpc_server, b"silent", HASTY), Code.DEADLINE_EXCEEDED)
    assert_error(call(refusing, b"", PATIENT), Code.UNAVAILABLE)


def test_a_grpc_call_that_still_runs_is_not_waited_for(grpc_server):
    with grpc.insecure_channel(grpc_server, NO_PROXY) as channel:
        running = channel.unary_stream("/S/Many")(b"silent")
        assert from_exception(running).code is Code.UNKNOWN
        assert running.cancel()
