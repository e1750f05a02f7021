"""Tensors of torch_xla, and of torch's own `lazy` device, which are computed when they are read."""

import sys
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import torch

from statusor import StatusOr

from ._deadline import time_left, too_late
from ._sources import Array, Loan
from ._tensors import untransformed
from ._torch_dtypes import array_over


def lend_lazy(tensors: Sequence[torch.Tensor], deadline: float | None) -> Iterator[StatusOr[Loan]]:
    """Lend the tensors of one device. On XLA they share one compilation and one transfer."""
    if deadline is None:
        fetched = _fetch(tensors)
    else:
        # Compiling cannot be interrupted, so it runs on a thread that can be left behind. That
        # thread gets clones, which take no memory here, since the caller may go on to train.
        with untransformed(), torch.no_grad():
            clones = [tensor.clone() for tensor in tensors]
        executor = ThreadPoolExecutor(1, "statusor-transfer")
        future = executor.submit(_fetch, clones)
        executor.shutdown(wait=False)
        if not wait([future], time_left(deadline)).done:
            yield too_late()
            return
        fetched = future.result()
    while fetched:
        yield fetched.popleft()  # so that each is freed as soon as it has been copied


def _fetch(tensors: Sequence[torch.Tensor]) -> deque[Array]:
    """Return host arrays. They are only lent, since a device may keep one as its cache."""
    with untransformed(), torch.no_grad():
        on_xla = tensors[0].device.type == "xla"
        copies = _fetch_from_xla(tensors) if on_xla else map(torch.Tensor.cpu, tensors)
        return deque(map(array_over, copies))


def _fetch_from_xla(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    runtime = sys.modules["torch_xla"]._XLAC  # it has no public call that takes a batch
    try:
        return list(runtime._xla_get_cpu_tensors(tensors))
    except RuntimeError:
        # The device keeps a failure and raises it once more, for whatever comes next.
        with suppress(RuntimeError):
            runtime._xla_wait_device_ops([])
        raise


def xla_tie_key(tensor: torch.Tensor) -> Hashable:
    """An XLA tensor has no address. What `detach` gives has the same storage and the same id."""
    xla_id = sys.modules["torch_xla"]._XLAC._xla_get_tensor_id(tensor)
    return tensor.untyped_storage()._cdata, xla_id
