"""The JAX back end."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import call
from typing import Any

import jax
import ml_dtypes
import numpy as np
from numpy.lib.array_utils import byte_bounds

from statusor import StatusOr, invalid_argument_error, propagates, return_if_error

from ._deadline import poll
from ._sources import Array, Arrived, Lender, Loan, Source, Span

# These take less than a byte each on a device, so even on a CPU a read makes a copy.
_PACKED = {
    np.dtype(name) for name in dir(ml_dtypes) if re.fullmatch(r"u?int[124]|float[46]_\w+", name)
}
_REF = getattr(jax, "Ref", None)  # older releases have none
_TRACER = jax.core.Tracer


class JaxClient(Lender):
    handle_type = jax.Array

    def lend(self, handles: Sequence[Any], deadline: float | None) -> Iterator[StatusOr[Loan]]:
        if jax.default_backend() == "cpu":
            return (_lend(handle, None, deadline) for handle in handles)
        twins = deque(map(_start, handles))  # each is freed as soon as it has been read
        return (_lend(handle, twins.popleft(), deadline) for handle in handles)


def _start(array: Any) -> Any:
    """Begin the copy from an accelerator. It is only a head start: `_lend` meets any failure."""
    with suppress(Exception):
        twin = _twin(array)
        twin.copy_to_host_async()
        return twin
    return None


def _twin(array: Any) -> Any:
    """Return another array over the same device memory.

    JAX caches a host copy on the array that was read, for as long as that array lives.
    """
    shards = [shard.data for shard in array.addressable_shards]
    return jax.make_array_from_single_device_arrays(array.shape, array.sharding, shards)


@propagates
def _lend(array: Any, twin: Any, deadline: float | None) -> StatusOr[Loan]:
    if type(array) is _REF:
        array = array[...]
        twin = _start(array)
    if isinstance(array, _TRACER):
        return invalid_argument_error("a tracer has no data; transfer it outside jit, grad or vmap")
    if not isinstance(dtype := array.dtype, np.dtype):
        return invalid_argument_error(
            "a typed random key is no array; pass jax.random.key_data(key)"
        )
    if deadline is not None:
        return_if_error(poll(partial(_has_ended, array), deadline))
    # This raises for a failed computation. Reading the array first would abort the process.
    array.block_until_ready()
    if twin is None and dtype in _PACKED:
        twin = _twin(array)
    if not array.is_fully_replicated and array.is_fully_addressable:
        return _Shards(array if twin is None else twin)
    if twin is None:
        return np.asarray(array)
    host = np.asarray(twin)
    if not (host.flags.owndata and host.flags.c_contiguous):
        return host
    host.flags.writeable = True  # it was made for the twin, which nobody else has
    return Arrived(host)


class _Shards(Source):
    """A sharded array. JAX's own assembly would make one more whole copy."""

    def __init__(self, array: Any) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        shards = [shard for shard in array.addressable_shards if shard.replica_id == 0]
        self._parts = [(shard.index, np.asarray(shard.data)) for shard in shards]

    def copy_to(self, out: Array) -> None:
        for index, part in self._parts:
            out[index] = part

    def spans(self) -> Iterable[Span]:
        return [byte_bounds(part) for _, part in self._parts]


def _has_ended(array: Any) -> bool:
    # `is_ready` crashes on a deleted array. No bytecode runs between these two calls, so no other
    # thread can delete it there.
    return any(map(call, (array.is_deleted, array.is_ready)))


CLIENT = JaxClient()
