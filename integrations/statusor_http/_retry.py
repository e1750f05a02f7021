"""The `google.rpc.RetryInfo` detail, read and written by hand so that HTTP needs no protobuf.

Its field 1 is a Duration, whose field 1 is seconds and whose field 2 is nanoseconds.
"""

from collections.abc import Iterator

from statusor import Error

RETRY_INFO = "type.googleapis.com/google.rpc.RetryInfo"
# The limit of a Duration, which is 10,000 years.
MOST_SECONDS = 315_576_000_000

# A tag is a field's number and its wire type.
_DELAY_TAG, _SECONDS_TAG, _NANOS_TAG = 1 << 3 | 2, 1 << 3, 2 << 3
_NANOS = 10**9


def with_retry_delay(error: Error, seconds: float) -> Error:
    """Return a copy that asks the client to wait: a RetryInfo for gRPC, `Retry-After` for HTTP.

    Raises:
        ValueError: `seconds` is negative, not a number, or more than 10,000 years.
    """
    if not 0 <= seconds <= MOST_SECONDS:
        raise ValueError(f"a retry delay must be from 0 to {MOST_SECONDS} seconds, not {seconds!r}")
    return error.with_payload(RETRY_INFO, retry_info(seconds))


def retry_info(seconds: float) -> bytes:
    whole, nanos = divmod(round(seconds * _NANOS), _NANOS)
    fields = (_SECONDS_TAG, whole), (_NANOS_TAG, nanos)
    duration = b"".join(_varint(tag) + _varint(value) for tag, value in fields if value)
    return bytes([_DELAY_TAG, len(duration)]) + duration


def retry_delay(error: Error) -> float | None:
    """Return the seconds that the error's RetryInfo asks for, or None if it has no sound one."""
    data = error.payloads.get(RETRY_INFO, b"")
    if len(data) < 2 or data[0] != _DELAY_TAG or data[1] != len(data) - 2:
        return None
    numbers = list(_varints(data[2:]))
    fields = dict(zip(numbers[::2], numbers[1::2], strict=False))
    seconds, nanos = fields.pop(_SECONDS_TAG, 0), fields.pop(_NANOS_TAG, 0)
    # A negative number reads as a huge one.
    if fields or len(numbers) % 2 or data[-1] > 0x7F or seconds > MOST_SECONDS or nanos >= _NANOS:
        return None
    return seconds + nanos / _NANOS


def _varint(number: int) -> bytes:
    """Seven bits a byte, the lowest first. The eighth says that more follow."""
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0
