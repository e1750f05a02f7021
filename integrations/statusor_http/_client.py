"""Responses as errors."""

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Protocol

from statusor import OK, Code, Error, Status

from ._retry import MOST_SECONDS, RETRY_INFO, retry_info
from ._server import CODE_HEADER, title_of

_MOST_BYTES = 1 << 20
_MOST_QUOTED = 1000


class Received(Protocol):
    """A response of httpx or requests."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...


def from_response(response: Received) -> Status:
    """Return OK for a 2xx response, and otherwise its error, from any server.

    All that is in the error counts as another service's. `Retry-After` becomes a RetryInfo. A body
    that is malformed, cannot be read or is above 1 MiB costs only what it would have added.

    Args:
        response: From httpx or requests. The body of a failure is read here if it was streamed,
            except from an async client: `await response.aread()` first.

    Raises:
        TypeError: It is not such a response.
    """
    status = getattr(response, "status_code", None)
    if not isinstance(status, int):
        raise TypeError(f"expected a response of httpx or requests, not {type(response).__name__}")
    if Code.from_http_status(status) is Code.OK:
        return OK
    body = _body_of(response)
    fields = _object_in(body)
    nested = fields.get("error")
    # Where there is an object under "error", as in Google's APIs, it has the code and the message.
    inner = nested if isinstance(nested, dict) else {}
    names = response.headers.get(CODE_HEADER), fields.get("code"), inner.get("status")
    code = _code_for(status, names)
    if fields.get("code") == code.name and isinstance(message := fields.get("detail"), str):
        payloads, trace, cause = _payloads_in(fields), fields.get("trace"), fields.get("cause")
    else:
        message = _message_for(status, inner or fields, body)
        payloads, trace, cause = {}, None, None
    retry_after = response.headers.get("Retry-After")
    if retry_after and (seconds := _seconds_in(retry_after)) is not None:
        payloads.setdefault(RETRY_INFO, retry_info(seconds))
    with suppress(ValueError):  # the trace may be junk
        return Error.received(code, message, payloads=payloads, trace=trace, cause=cause)
    return Error.received(code, message, payloads=payloads)


def _body_of(response: Any) -> bytes:
    """Return the body, or its start if it is too long or breaks off."""
    body = bytearray()
    with suppress(Exception):  # each client has classes of its own
        if hasattr(response, "iter_bytes"):
            chunks = response.iter_bytes()
        elif getattr(response, "raw", None) is not None:
            chunks = response.iter_content(1 << 16)
        else:
            chunks = [response.content]
        for chunk in chunks:
            body += chunk[: _MOST_BYTES + 1 - len(body)]
            if len(body) > _MOST_BYTES:
                break
    return bytes(body)


def _object_in(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if len(body) <= _MOST_BYTES and isinstance(fields := json.loads(body), dict):
            return fields
    return {}


def _code_for(status: int, names: Iterable[object]) -> Code:
    """Believe a name only if it agrees with the status, which a proxy may have changed."""
    for name in names:
        code = Code.__members__.get(name) if isinstance(name, str) else None
        if code is not None and code.http_status == status:
            return code
    return Code.from_http_status(status)


def _payloads_in(fields: dict[str, Any]) -> dict[str, bytes]:
    if "payloads" in fields:
        with suppress(ValueError):
            return dict(
                Error.from_dict({key: fields[key] for key in ("code", "payloads")}).payloads
            )
    return {}


def _message_for(status: int, fields: dict[str, Any], body: bytes) -> str:
    found = (
        fields.get(key) for key in ("detail", "message", "error_description", "error", "title")
    )
    text = next((text for text in found if text and isinstance(text, str)), None)
    if text is None:
        text = body.decode(errors="replace").strip()
    if len(text) > _MOST_QUOTED:
        text = f"{text[:_MOST_QUOTED]} [truncated]"
    return ": ".join(filter(None, [f"HTTP {status} {title_of(status)}".strip(), text]))


def _seconds_in(retry_after: str) -> float | None:
    """Read a number of seconds or a date."""
    with suppress(ValueError, OverflowError):
        if (date := parsedate_tz(retry_after)) is None:
            seconds = float(retry_after)
        else:
            seconds = max(0.0, mktime_tz(date) - time.time())
        if 0 <= seconds <= MOST_SECONDS:
            return seconds
    return None
