"""Lets the endpoints and dependencies of a FastAPI app fail with errors."""

try:
    import fastapi
except ImportError as missing:
    raise ImportError(
        "statusor_http.fastapi needs its extra: install 'statusor[http]'"
    ) from missing

from ._dependencies import raise_returned_errors
from ._middleware import guard, response_for

__all__ = ["install"]


def install(app: fastapi.FastAPI, *, trace: bool = False) -> None:
    """Make `app` answer with `to_response` when a request fails.

    An error that an endpoint or a dependency returns or yields is raised there, as `@throws` does.
    So nothing later runs, and `yield` dependencies roll back before the answer is sent. That holds
    for routes added before and after this call, and for every FastAPI app in the process.

    The app's exception handlers do not get an error, unless they are for `StatusError` or for a
    class that `raises=` chose. An exception with no handler is a 500 with an error id, and then
    goes on to the server as usual. A stream that fails is broken off, behind any middleware. A
    mounted app needs its own `install`.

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
    guard(app, trace)

    async def answer_the_rest(request: fastapi.Request, exception: Exception) -> fastapi.Response:
        return response_for(exception, trace)

    if not app.exception_handlers.keys() & {500, Exception}:
        app.add_exception_handler(Exception, answer_the_rest)
