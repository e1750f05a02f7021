"""Statuses over HTTP, as RFC 9457 problem details. Only `statusor_http.fastapi` needs an extra."""

from ._client import from_response
from ._retry import retry_delay, with_retry_delay
from ._server import Response, to_response

__all__ = ["Response", "from_response", "retry_delay", "to_response", "with_retry_delay"]
