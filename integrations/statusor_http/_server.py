"""Errors as responses."""

import json
import logging
import math
from http.client import responses
from typing import Any, NamedTuple

from statusor import Error
from statusor.service import error_id, for_client

from ._retry import retry_delay

logger = logging.getLogger("statusor_http")

# Several codes share an HTTP status. This tells them apart, even where there is no body to read.
CODE_HEADER = "Statusor-Code"


class Response(NamedTuple):
    """An HTTP response, for any framework to send."""

    status: int
    """The HTTP status."""
    headers: dict[str, str]
    """The headers. None of them holds text of the error's."""
    body: bytes
    """RFC 9457 problem details, as JSON in ASCII."""


def to_response(error: Error | BaseException, *, trace: bool = False) -> Response:
    """Return the response for a request that failed.

    It holds what `statusor.service.for_client` allows, and the rest is logged to `statusor_http`.
    A RetryInfo becomes `Retry-After`.

    Args:
        error: What the handler returned or raised. An exception that the boundary raised stands for
            its error, and any other is a 500.
        trace: Send everything, with the trace and the cause. Only for clients that you trust.

    Raises:
        TypeError: `error` is neither an error nor an exception.
    """
    shown = for_client(error, logger, trace=trace)
    status, fields = shown.code.http_status, shown.to_dict(trace=trace)
    problem: dict[str, Any] = {
        "type": "about:blank",
        "title": title_of(status),
        "status": status,
        "detail": fields["message"],
        "code": fields["code"],
    }
    if (name := error_id(shown)) is not None:
        problem["error_id"] = name
    problem |= {key: fields[key] for key in ("payloads", "trace", "cause") if fields.get(key)}
    headers = {
        "Content-Type": "application/problem+json",
        "X-Content-Type-Options": "nosniff",  # the detail may quote a user's HTML
        CODE_HEADER: fields["code"],
    }
    if (seconds := retry_delay(shown)) is not None:
        headers["Retry-After"] = str(math.ceil(seconds))
    return Response(status, headers, json.dumps(problem).encode())


def title_of(status: int) -> str:
    return "Client Closed Request" if status == 499 else responses.get(status, "")
