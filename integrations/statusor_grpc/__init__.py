"""Statuses over gRPC, in the form that any `google.rpc.Status` client or server understands."""

try:
    import grpc_status  # noqa: F401
except ImportError as missing:
    raise ImportError("statusor_grpc needs its extra: install 'statusor[grpc]'") from missing

from ._aio_server import AsyncStatusInterceptor
from ._client import acall, astream, call, from_rpc_error, stream
from ._proto import from_proto, to_proto
from ._server import StatusInterceptor

__all__ = [
    "AsyncStatusInterceptor",
    "StatusInterceptor",
    "acall",
    "astream",
    "call",
    "from_proto",
    "from_rpc_error",
    "stream",
    "to_proto",
]
