"""An error as the bytes that go through the store. They are JSON, so reading them runs no code."""

import json
import sys
from typing import Any

from statusor import Code, Error, from_exception

# Every rank fetches the report from one server, so a larger one could outlast the timeout.
_MOST_BYTES = 32 << 20
# What is kept of such an error.
_KEPT_CHARACTERS = 1 << 20  # of the message, of the cause, and of the payloads
_KEPT_FRAMES = 500  # at each end of the trace


def encode(error: Error) -> bytes:
    report = json.dumps(error.to_dict(trace=True))
    if len(report) > _MOST_BYTES:
        data = error.with_context("too large to send whole").to_dict(trace=True)
        report = json.dumps(_trimmed(data))
    return report.encode()


def decode(report: bytes) -> Error:
    try:
        return Error.from_dict(json.loads(report), max_size=sys.maxsize)  # `encode` set the limit
    except (ValueError, RecursionError) as exception:
        return from_exception(exception, Code.DATA_LOSS).with_context("its error cannot be read")


def _trimmed(data: dict[str, Any]) -> dict[str, Any]:
    payloads, room = {}, _KEPT_CHARACTERS
    for key, text in data["payloads"].items():
        if (size := len(key) + len(text)) <= room:
            payloads[key] = text
            room -= size
    del data["trace"][_KEPT_FRAMES:-_KEPT_FRAMES]
    own = data["own"]  # which parts this program wrote
    own["message"] = min(own["message"], _KEPT_CHARACTERS)
    own["payloads"] = [key for key in own["payloads"] if key in payloads]
    texts = {name: data[name][:_KEPT_CHARACTERS] for name in ("message", "cause") if name in data}
    return data | texts | {"payloads": payloads}
