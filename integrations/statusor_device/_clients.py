"""Which back end owns a handle, and the clients that users register as back ends."""

import importlib
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, Protocol

import numpy as np

from statusor import (
    OK,
    Status,
    StatusOr,
    already_exists_error,
    failed_precondition_error,
    from_exception,
    internal_error,
    invalid_argument_error,
    is_error,
    not_found_error,
)

from ._sources import Array, Arrived, Lender, Loan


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


class _Registered(Lender):
    """A user's client, as the pipeline uses it."""

    def __init__(self, client: Client) -> None:
        self.client, self.handle_type = client, client.handle_type

    def lend(self, handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
        try:
            results = self.client.start_transfer(handles, deadline)
        except Exception as exception:
            results = [from_exception(exception)]
        return islice(_arrivals(results), len(handles))


def _arrivals(results: Iterable[StatusOr[Array]]) -> Iterator[StatusOr[Loan]]:
    for result in results:
        if isinstance(result, np.ndarray | np.generic):
            yield Arrived(np.asarray(result))
        elif is_error(result):
            yield result
        else:
            yield internal_error(f"its client gave a {type(result).__name__}, not a NumPy array")
    yield internal_error("its client gave no result")


_BUILT_IN = ("host", "torch", "jax", "dlpack")
_HANDLE_CLASSES = {
    "statusor_device.Buffer": "host",
    "torch.Tensor": "torch",
    "jax.Array": "jax",
    "jax.Ref": "jax",
    "jax.core.Tracer": "jax",
}
_registered: dict[str, _Registered] = {}
_lender_by_class: dict[type, Lender] = {}


def get_client(name: str) -> StatusOr[Client]:
    """Return the back end "host", "torch", "jax" or "dlpack", or one that was registered.

    An unknown name is NOT_FOUND, and a library that is not installed is FAILED_PRECONDITION.
    """
    if not isinstance(name, str):
        return invalid_argument_error(f"a client's name is a str, not {type(name).__name__}")
    if name in _registered:
        return _registered[name].client
    if name not in _BUILT_IN:
        return not_found_error(f"no client {name!r}; there are {[*_BUILT_IN, *_registered]}")
    try:
        return _built_in(name)
    except ImportError as missing:
        return failed_precondition_error(f"{missing}; install 'statusor[{name}]'")


def register_client(name: str, client: Client) -> Status:
    """Let every transfer function take this client's handles. A taken name is ALREADY_EXISTS."""
    if not isinstance(getattr(client, "handle_type", None), type):
        return invalid_argument_error("a client's handle_type must be a class")
    if name in _BUILT_IN or _registered.setdefault(name, _Registered(client)).client is not client:
        return already_exists_error(f"there is already a client {name!r}")
    _lender_by_class.clear()
    return OK


def lender_of(value: object) -> Lender | None:
    """Return the back end that has `value` as a handle. Its class decides."""
    lender = _lender_by_class.get(type(value))
    if lender is None and (lender := _find_lender(value)) is not None:
        _lender_by_class[type(value)] = lender
    return lender


def _find_lender(value: object) -> Lender | None:
    if is_proxy(value):
        return None
    # Users' clients first, since their handles may extend a built-in class.
    for lender in list(_registered.values()):
        if isinstance(value, lender.handle_type):
            return lender
    for path, name in _HANDLE_CLASSES.items():
        if is_a(value, path):
            return _built_in(name)
    if isinstance(value, np.ndarray | np.generic):
        # Another subclass means more than its numbers, such as a mask or a unit.
        is_handle = type(value) in (np.ndarray, np.memmap)
    else:
        is_handle = hasattr(type(value), "__dlpack__")
    return _built_in("dlpack") if is_handle else None


@cache
def _built_in(name: str) -> Lender:
    client: Lender = importlib.import_module(f"._{name}", __package__).CLIENT
    return client


def is_proxy(value: object) -> bool:
    """Return whether `value` passes `isinstance` for another object, so its type says nothing."""
    return type(value) in weakref.ProxyTypes or value.__class__ is not type(value)


def is_a(value: object, path: str) -> bool:
    """Test for the class at a dotted path. If its module is not loaded, it has no instances."""
    module, _, name = path.rpartition(".")
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
