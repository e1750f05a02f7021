"""What a back end is, and which one owns a handle."""

import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from statusor import (
    OK,
    Status,
    StatusOr,
    already_exists_error,
    failed_precondition_error,
    invalid_argument_error,
    not_found_error,
)

Array: TypeAlias = NDArray[Any]


class Client(Protocol):
    """A kind of device."""

    @property
    def handle_type(self) -> type:
        """The class of its handles."""

    def start_transfer(
        self, handles: Sequence[Any], deadline: float | None
    ) -> Iterable[StatusOr[Array]]:
        """Start the copies and return at once. Iterating waits, and gives one result a handle.

        Each array must be writable and share no memory with its handle. `deadline` is a
        `time.monotonic()` value. The first error or exception ends the transfer.
        """


# Where each built-in back end's handle class lives. Without that module loaded, no handle of
# its can exist, so nothing has to be imported to find a handle's owner.
_BUILT_IN = {
    "host": ("statusor_device", "Buffer"),
    "torch": ("torch", "Tensor"),
    "jax": ("jax", "Array"),
}
_clients: dict[str, Client] = {}


def get_client(name: str) -> StatusOr[Client]:
    """Return the back end named "host", "torch" or "jax", or one that was registered."""
    if not isinstance(name, str):
        return invalid_argument_error(f"a client's name is a str, not {type(name).__name__}")
    if name not in _clients:
        if name not in _BUILT_IN:
            return not_found_error(f"no client {name!r}; there are {[*_BUILT_IN | _clients]}")
        try:
            _clients[name] = importlib.import_module(f"._{name}", __package__).CLIENT
        except ImportError as missing:
            return failed_precondition_error(f"{missing}; install 'statusor[{name}]'")
    return _clients[name]


def register_client(name: str, client: Client) -> Status:
    """Let every transfer function take this client's handles."""
    if not isinstance(getattr(client, "handle_type", None), type):
        return invalid_argument_error("a client's handle_type must be a class")
    if name in _BUILT_IN or _clients.setdefault(name, client) is not client:
        return already_exists_error(f"there is already a client {name!r}")
    return OK


def owner_of(value: object) -> str | None:
    """Return the name of the client that has `value` as a handle."""
    # Users' clients first, since their handles may extend a built-in class.
    for name, client in _clients.copy().items():
        if name not in _BUILT_IN and isinstance(value, client.handle_type):
            return name
    for name, (module, cls) in _BUILT_IN.items():
        if isinstance(value, getattr(sys.modules.get(module), cls, ())):
            return name
    return None
