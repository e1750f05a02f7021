"""Keeps an app's middleware and exception handlers from changing what a failure means."""

from typing import Any

import fastapi
from starlette._utils import is_async_callable
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from statusor import StatusError, raised_error
from statusor.service import error_to_answer

from ._server import to_response

# In a request's scope: the layers under which a response began and did not end.
_CUT_SHORT = "statusor.cut_short"


def guard(app: fastapi.FastAPI, trace: bool) -> None:
    """Guard the middleware and the handlers that `app` has when it starts."""
    build = app.build_middleware_stack

    def build_guarded() -> ASGIApp:
        middleware, handlers = app.user_middleware, app.exception_handlers
        # A layer on each side of each middleware: any of them can fail, or hide a failure. Those
        # outside a failure see an ordinary response, so CORS adds its headers.
        layer = Middleware(_AnswerErrors, trace=trace)
        app.user_middleware = [layer, *(each for one in middleware for each in (one, layer))]
        app.exception_handlers = {key: _guarded(key, each) for key, each in handlers.items()}
        try:
            return build()
        finally:
            app.user_middleware, app.exception_handlers = middleware, handlers

    vars(app)["build_middleware_stack"] = build_guarded


def response_for(exception: BaseException, trace: bool) -> fastapi.Response:
    status, headers, body = to_response(exception, trace=trace)
    return fastapi.Response(body, status, headers)


def _guarded(key: object, handler: Any) -> Any:
    """A handler of ValueError, or of StatusError's base RuntimeError, might show captured text."""
    if key in (500, Exception) or (isinstance(key, type) and issubclass(key, StatusError)):
        return handler  # the first two run outside our layers, and the third asks for errors
    is_async = is_async_callable(handler)

    async def handle(connection: object, exception: Exception) -> Any:
        if error_to_answer(exception) is not None:
            raise exception
        if is_async:
            return await handler(connection, exception)
        return await run_in_threadpool(handler, connection, exception)

    return handle


class _AnswerErrors:
    """Not an exception handler, since those go by class and the boundary can raise any class.

    It also keeps a stream that failed from ending as a whole one. `@app.middleware("http")` ends
    the body first and raises afterwards, too late for the server to break the connection off.
    """

    def __init__(self, app: ASGIApp, trace: bool) -> None:
        self.app = app
        self._trace = trace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cut_short: set[object] = scope.setdefault(_CUT_SHORT, set())
        cut_short.discard(self)  # a middleware may be trying again
        has_begun = is_open = is_success = False

        async def watched_send(message: Message) -> None:
            nonlocal has_begun, is_open, is_success
            if starts := message["type"] == "http.response.start":
                is_success = message["status"] < 400
            continues = message.get("more_body", False)
            if cut_short and is_success and not (has_begun and continues):
                return
            has_begun, is_open = True, starts or continues
            await send(message)

        try:
            await self.app(scope, receive, watched_send)
        except BaseException as exception:
            # Once the response has begun, an exception makes the server break the connection off.
            if has_begun or not _takes_a_response(scope) or raised_error(exception) is None:
                raise
            await response_for(exception, self._trace)(scope, receive, send)
        finally:
            if is_open:
                cut_short.add(self)


def _takes_a_response(scope: Scope) -> bool:
    """A WebSocket can be refused with a response only if the server has this extension."""
    return scope["type"] == "http" or "websocket.http.response" in (scope.get("extensions") or ())
