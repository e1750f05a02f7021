"""The JAX back end."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import call
from typing import Any

import jax
import numpy as np

from statusor import StatusOr, invalid_argument_error, propagates, return_if_error

from ._clients import Array
from ._deadline import poll


class JaxClient:
    handle_type = jax.Array

    def start_transfer(
        self, handles: Sequence[Any], deadline: float | None
    ) -> Iterator[StatusOr[Array]]:
        if jax.default_backend() != "cpu":
            for array in handles:
                # Only a head start: `_copy` meets any failure in its turn.
                with suppress(Exception):
                    array.copy_to_host_async()
        return (_copy(array, deadline) for array in handles)


@propagates
def _copy(array: Any, deadline: float | None) -> StatusOr[Array]:
    if isinstance(array, jax.core.Tracer):
        return invalid_argument_error("a tracer has no data; transfer it outside jit, grad or vmap")
    if is_key(array):
        return invalid_argument_error(
            "a typed random key is no array; pass jax.random.key_data(key)"
        )
    if deadline is not None:
        return_if_error(poll(partial(_has_ended, array), deadline))
    # This raises for a failed computation. Reading the array first would abort the process.
    array.block_until_ready()
    if array.is_fully_replicated or not array.is_fully_addressable:
        return np.array(array, order="C")
    # JAX's own assembly would leave a second whole copy cached on the source.
    result = np.empty(array.shape, array.dtype)
    for shard in array.addressable_shards:
        if shard.replica_id == 0:
            result[shard.index] = np.asarray(shard.data)
    return result


def _has_ended(array: Any) -> bool:
    # `is_ready` crashes on a deleted array. No bytecode runs between these two calls, so no other
    # thread can delete it there.
    return any(map(call, (array.is_deleted, array.is_ready)))


def is_key(array: Any) -> bool:
    return not isinstance(array.dtype, np.dtype)


CLIENT = JaxClient()
