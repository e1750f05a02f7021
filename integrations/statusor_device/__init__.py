"""Copies device arrays to the host. A failed device is a status, never an abort."""

try:
    import ml_dtypes  # noqa: F401
    import numpy  # noqa: F401
except ImportError as missing:
    raise ImportError("statusor_device needs its extra: install 'statusor[device]'") from missing

from ._api import to_tensor, to_tensors
from ._clients import Client, get_client, register_client
from ._host import Buffer, HostDevice
from ._pipeline import data_to_tensors, transfer_from_device
from ._tree import transfer_tree

__all__ = [
    "Buffer",
    "Client",
    "HostDevice",
    "data_to_tensors",
    "get_client",
    "register_client",
    "to_tensor",
    "to_tensors",
    "transfer_from_device",
    "transfer_tree",
]
