import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import requests
import uvicorn


@contextlib.contextmanager
def running(app):
    """Serve an ASGI app on loopback, and give its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    # It listens already, so a client need not wait for the server to start.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def serve():
    """Serve an app until the module's tests end, and give an httpx client of it."""
    with contextlib.ExitStack() as stack:

        def start(app):
            # uvicorn closes the connection after an exception, so none is used twice.
            options = {"limits": httpx.Limits(max_keepalive_connections=0), "verify": False}
            address = stack.enter_context(running(app))
            client = httpx.Client(base_url=address, trust_env=False, timeout=60, **options)
            return stack.enter_context(client)

        yield start


@pytest.fixture(scope="module")
def stranger():
    """A server that answers with `stranger.answer`: a status, headers, and chunks of a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = server.answer
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                for chunk in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(chunk)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture(scope="module", params=["httpx", "requests"])
def fetch(request):
    """`with fetch(url, streamed) as response`, through each real client."""
    with httpx.Client(trust_env=False, timeout=60) as client, requests.Session() as session:
        session.trust_env = False

        def get(url, streamed=False):
            if request.param == "requests":
                return session.get(url, stream=streamed, timeout=60)
            return client.stream("GET", url) if streamed else contextlib.closing(client.get(url))

        yield get
