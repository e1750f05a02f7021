"""Lets the endpoints and dependencies of a FastAPI app fail with errors."""

try:
    import fastapi
except ImportError as missing:
    raise ImportError(
        "statusor_http.fastapi needs its extra: install 'statusor[http]'"
    ) from missing

from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from statusor import raised_error

from ._dependencies import raise_returned_errors
from ._server import to_response

__all__ = ["install"]


def install(app: fastapi.FastAPI, *, trace: bool = False) -> None:
    """Make `app` answer with `to_response` when a request fails.

    An error that an endpoint or a dependency returns or yields is raised there, as `@throws` does.
    So nothing later runs, and `yield` dependencies roll back before the answer is sent. That holds
    for routes added before and after this call, and for every FastAPI app in the process.

    Any other exception is a 500 with an error id, and then goes on to the server as usual. The
    app's own exception handlers come first. A mounted app needs its own `install`.

    Args:
        app: The application. It must not have started.
        trace: Send everything, with the trace and the cause. Only for clients that you trust.

    Raises:
        TypeError: `app` is not a FastAPI application.
        RuntimeError: It has started.
    """
    if not isinstance(app, fastapi.FastAPI):
        raise TypeError(f"install takes a FastAPI application, not {type(app).__name__}")
    if app.middleware_stack is not None:
        raise RuntimeError("install(app) must come before the application starts")
    raise_returned_errors()
    # Innermost, so that the other middleware sees an ordinary response, and CORS adds its headers.
    app.user_middleware.append(Middleware(_AnswerErrors, trace=trace))

    async def answer_the_rest(request: fastapi.Request, exception: Exception) -> fastapi.Response:
        return _response_for(exception, trace)

    if not app.exception_handlers.keys() & {500, Exception}:
        app.add_exception_handler(Exception, answer_the_rest)


class _AnswerErrors:
    """Not an exception handler, since those go by class and the boundary can raise any class."""

    def __init__(self, app: ASGIApp, trace: bool) -> None:
        self._app = app
        self._trace = trace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A WebSocket can be refused with a response only if the server has this extension.
        can_answer = scope["type"] == "http" or "websocket.http.response" in (
            scope.get("extensions") or ()
        )

        async def watched_send(message: Message) -> None:
            nonlocal can_answer
            can_answer = False
            await send(message)

        try:
            await self._app(scope, receive, watched_send)
        except Exception as exception:
            # Once the response has begun, an exception makes the server break the connection off.
            if not can_answer or raised_error(exception) is None:
                raise
            await _response_for(exception, self._trace)(scope, receive, send)


def _response_for(exception: Exception, trace: bool) -> fastapi.Response:
    status, headers, body = to_response(exception, trace=trace)
    return fastapi.Response(body, status, headers)
