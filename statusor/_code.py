"""The canonical status codes."""

from enum import IntEnum


class Code(IntEnum):
    """The 17 codes that gRPC and Abseil use. A number outside them reads as `UNKNOWN`."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16

    @classmethod
    def _missing_(cls, value: object) -> "Code | None":
        return cls.UNKNOWN if isinstance(value, int) else None

    def __str__(self) -> str:
        return self.name

    def __format__(self, spec: str) -> str:
        """Give the name, unless `spec` asks for a number, as in `f"{code:02d}"`."""
        try:
            return format(self.name, spec)
        except ValueError:
            return format(self.value, spec)

    @classmethod
    def from_http_status(cls, status: int, /) -> "Code":
        """Return the code that an HTTP status means: OK for 2xx, and UNKNOWN for 1xx and 3xx.

        A 4xx with no code of its own is FAILED_PRECONDITION, and such a 5xx is INTERNAL.
        """
        if not isinstance(status, int) or isinstance(status, bool):
            raise TypeError(f"an HTTP status must be an int, not {type(status).__name__}")
        return _BY_HTTP_STATUS.get(status, _BY_HUNDREDS.get(status // 100, cls.UNKNOWN))

    @property
    def http_status(self) -> int:
        """The HTTP status that answers a request which ended with this code."""
        return _HTTP_STATUS[self]


_HTTP_STATUS = {
    Code.OK: 200,
    Code.CANCELLED: 499,
    Code.UNKNOWN: 500,
    Code.INVALID_ARGUMENT: 400,
    Code.DEADLINE_EXCEEDED: 504,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.PERMISSION_DENIED: 403,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.FAILED_PRECONDITION: 400,
    Code.ABORTED: 409,
    Code.OUT_OF_RANGE: 400,
    Code.UNIMPLEMENTED: 501,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
    Code.DATA_LOSS: 500,
    Code.UNAUTHENTICATED: 401,
}
_BY_HTTP_STATUS = {
    400: Code.INVALID_ARGUMENT,
    401: Code.UNAUTHENTICATED,
    403: Code.PERMISSION_DENIED,
    404: Code.NOT_FOUND,
    405: Code.UNIMPLEMENTED,
    408: Code.DEADLINE_EXCEEDED,
    409: Code.ABORTED,
    410: Code.NOT_FOUND,
    416: Code.OUT_OF_RANGE,
    422: Code.INVALID_ARGUMENT,
    429: Code.RESOURCE_EXHAUSTED,
    499: Code.CANCELLED,
    501: Code.UNIMPLEMENTED,
    502: Code.UNAVAILABLE,
    503: Code.UNAVAILABLE,
    504: Code.DEADLINE_EXCEEDED,
    507: Code.RESOURCE_EXHAUSTED,
}
_BY_HUNDREDS = {2: Code.OK, 4: Code.FAILED_PRECONDITION, 5: Code.INTERNAL}


def error_code(code: int) -> Code:
    """Check that `code` can be the code of an error."""
    if not isinstance(code, int) or isinstance(code, bool):
        raise TypeError(f"code must be a Code, not {type(code).__name__}")
    if code == 0:
        raise ValueError("an error cannot have the code OK; return OK or a value instead")
    return code if type(code) is Code else Code(code)
