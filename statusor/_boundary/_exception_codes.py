"""Which code an exception means. Only what has a single meaning is mapped."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

from .._code import Code
from ._errno_codes import BY_ERRNO
from ._text_codes import (
    VALUE_ERROR_STARTS,
    code_in_distributed_error,
    code_in_runtime_error,
    code_in_value_error,
    code_in_xla_status,
)

# A code, or a function that reads it from the exception. None and OK both stand for UNKNOWN.
Reader: TypeAlias = Callable[[Any], Code | None]
Rule: TypeAlias = Code | Reader

_UNKNOWN = Code.UNKNOWN  # looking up a member is slow in Python 3.11


def code_for(exception: BaseException) -> Code:
    """Return the code that `exception` means. It is never OK, and this never raises."""
    try:
        cls: type = type(exception)
        if cls is ValueError:  # the commonest of all, so it is spared the lookup and the call
            args = exception.args
            if args and type(text := args[0]) is str and text.startswith(VALUE_ERROR_STARTS):
                return code_in_value_error(text) or _UNKNOWN
            return _UNKNOWN
        rule = _rule_for(cls)
        return rule if isinstance(rule, int) else rule(exception) or _UNKNOWN
    except Exception:  # a user's exception class can break any attribute, and so can its metaclass
        return _UNKNOWN


def is_from_service(exception: BaseException) -> bool:
    """Return whether the code of `exception` is another service's HTTP or gRPC status."""
    try:
        cls: type = type(exception)
        rule = _rule_for(cls)
        return is_from_service(_wrapped(exception)) if rule is _inner_code else rule in _ANSWERS
    except Exception:
        return False


@lru_cache(maxsize=256)
def _rule_for(cls: type) -> Rule:
    if cls is RuntimeError or cls is AssertionError:  # a subclass is some other library's own
        return _by_text(code_in_runtime_error)
    for base in cls.__mro__:
        package = str(base.__module__).partition(".")[0]
        if (rule := _RULES.get(f"{package}.{base.__name__}")) is not None:
            return rule
    return _UNKNOWN


def _by_errno(default: Code) -> Reader:
    def read(exception: OSError) -> Code | None:
        return BY_ERRNO.get(exception.errno) if isinstance(exception.errno, int) else default

    return read


def _by_text(code_in: Callable[[str], Code | None], default: Code | None = None) -> Reader:
    def read(exception: BaseException) -> Code | None:
        text = exception.args[0] if exception.args else None
        return (code_in(text) if isinstance(text, str) else None) or default

    return read


def _grpc_status(exception: Any) -> Code | None:
    # A streaming call is an RpcError from its start, and `code()` would wait for its end.
    if hasattr(exception, "done") and not exception.done():
        return None
    return Code(exception.code().value[0])


def _response_status(exception: Any) -> Code:
    return Code.from_http_status(exception.response.status_code)


def _urllib_status(exception: Any) -> Code:
    return Code.from_http_status(exception.code)


def _aiohttp_status(exception: Any) -> Code:
    # aiohttp makes up a 400 for a reply that is not HTTP.
    if type(exception.__cause__).__module__ == "aiohttp.http_exceptions":
        return Code.UNAVAILABLE
    return Code.from_http_status(exception.status)


def _retried_status(exception: Any) -> Code | None:
    match = re.match(r"too many (\d{3}) error responses", exception.args[0])
    return Code.from_http_status(int(match[1])) if match else None


def _wrapped(exception: Any) -> Any:
    """Return what urllib3 or requests caught before it raised `exception`."""
    return getattr(exception, "reason", None) or next(iter(exception.args), None)


def _inner_code(exception: Any) -> Code:
    return code_for(_wrapped(exception))


def _lost_or_late(exception: Any) -> Code:
    # requests raises ConnectionError also when the body of a reply is late.
    late = _inner_code(exception) is Code.DEADLINE_EXCEEDED
    return Code.DEADLINE_EXCEEDED if late else Code.UNAVAILABLE


def _url_error(exception: Any) -> Code:
    reason = exception.reason
    if not isinstance(reason, OSError):
        return _UNKNOWN
    # A failure of DNS, TLS, a proxy or the connection is UNAVAILABLE, as in the other clients.
    code = code_for(reason)
    return Code.UNAVAILABLE if code is _UNKNOWN or isinstance(reason, ConnectionError) else code


_ANSWERS = {_grpc_status, _response_status, _urllib_status, _aiohttp_status, _retried_status}

# Classes are named, so that nothing is imported. The key leaves out all modules below the top one,
# since libraries move their classes between releases. The nearest base class decides.
_RULES: dict[str, Rule] = {
    "builtins.OSError": _by_errno(Code.UNKNOWN),
    "builtins.FileNotFoundError": _by_errno(Code.NOT_FOUND),
    "builtins.FileExistsError": _by_errno(Code.ALREADY_EXISTS),
    "builtins.PermissionError": _by_errno(Code.PERMISSION_DENIED),
    "builtins.ConnectionError": _by_errno(Code.UNAVAILABLE),
    "builtins.TimeoutError": _by_errno(Code.DEADLINE_EXCEEDED),
    "builtins.MemoryError": Code.RESOURCE_EXHAUSTED,
    "builtins.NotImplementedError": Code.UNIMPLEMENTED,
    "asyncio.CancelledError": Code.CANCELLED,
    "concurrent.CancelledError": Code.CANCELLED,
    "concurrent.BrokenExecutor": Code.ABORTED,
    # OSErrors whose `errno` holds a number from some other table.
    "ssl.SSLError": Code.UNKNOWN,
    "socket.gaierror": Code.UNKNOWN,
    "socket.herror": Code.UNKNOWN,
    # Devices and ranks.
    "torch.OutOfMemoryError": Code.RESOURCE_EXHAUSTED,
    "torch.AcceleratorError": _by_text(code_in_runtime_error, Code.INTERNAL),
    "torch.DistError": _by_text(code_in_distributed_error),
    "torch.DistNetworkError": _by_text(code_in_distributed_error, Code.UNAVAILABLE),
    "jax.JaxRuntimeError": _by_text(code_in_xla_status),
    "jaxlib.XlaRuntimeError": _by_text(code_in_xla_status),
    # Clients of services.
    "grpc.RpcError": _grpc_status,
    "grpc.FutureTimeoutError": Code.DEADLINE_EXCEEDED,
    "grpc.FutureCancelledError": Code.CANCELLED,
    "httpx.HTTPStatusError": _response_status,
    "httpx.TimeoutException": Code.DEADLINE_EXCEEDED,
    "httpx.NetworkError": Code.UNAVAILABLE,
    "httpx.ProxyError": Code.UNAVAILABLE,
    "httpx.RemoteProtocolError": Code.UNAVAILABLE,
    "requests.HTTPError": _response_status,
    "requests.Timeout": Code.DEADLINE_EXCEEDED,
    "requests.ConnectTimeout": Code.DEADLINE_EXCEEDED,
    "requests.ConnectionError": _lost_or_late,
    "requests.ChunkedEncodingError": Code.UNAVAILABLE,
    "requests.RetryError": _inner_code,
    "urllib3.MaxRetryError": _inner_code,
    "urllib3.ResponseError": _retried_status,
    "urllib3.TimeoutError": Code.DEADLINE_EXCEEDED,
    "urllib3.NewConnectionError": Code.UNAVAILABLE,
    "urllib3.ProtocolError": Code.UNAVAILABLE,
    "urllib3.ProxyError": Code.UNAVAILABLE,
    "urllib3.SSLError": Code.UNAVAILABLE,
    "aiohttp.ClientResponseError": _aiohttp_status,
    "aiohttp.ServerTimeoutError": Code.DEADLINE_EXCEEDED,
    "aiohttp.ClientConnectionError": Code.UNAVAILABLE,
    "aiohttp.ClientPayloadError": Code.UNAVAILABLE,
    "urllib.HTTPError": _urllib_status,
    "urllib.URLError": _url_error,
    "urllib.ContentTooShortError": Code.UNAVAILABLE,
    "http.BadStatusLine": Code.UNAVAILABLE,
    "http.IncompleteRead": Code.UNAVAILABLE,
}
# httpx2, which Starlette's test client uses, has the classes of httpx.
_RULES |= {name.replace("httpx.", "httpx2."): rule for name, rule in _RULES.items()}
