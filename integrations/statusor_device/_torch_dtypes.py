"""Which dtypes torch and NumPy share, and one's view of the other's memory."""

import ml_dtypes
import numpy as np
import torch

from ._sources import Array

_NAMES = {d: str(d).removeprefix("torch.") for d in vars(torch).values() if type(d) is torch.dtype}
# NumPy has these only through ml_dtypes, so they cross as integers of the same size.
CARRIERS = {
    dtype: getattr(torch, f"int{8 * dtype.itemsize}")
    for dtype, name in _NAMES.items()
    if hasattr(ml_dtypes, name) and (dtype.is_floating_point or dtype.is_complex)
}
TO_NUMPY = {
    dtype: np.dtype(name)
    for dtype, name in _NAMES.items()
    if dtype in CARRIERS or hasattr(np, name)
}
FROM_NUMPY = {numpy_dtype: dtype for dtype, numpy_dtype in TO_NUMPY.items()}


def tensor_over(array: Array, dtype: torch.dtype) -> torch.Tensor:
    """Return a tensor that shares `array`'s memory. `dtype` is torch's name for its dtype."""
    if dtype in CARRIERS:
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
    return torch.from_numpy(array)


def array_over(tensor: torch.Tensor) -> Array:
    """Return a writable array that shares `tensor`'s memory, which can then never be resized."""
    if (dtype := tensor.dtype) in CARRIERS:
        return tensor.view(CARRIERS[dtype]).numpy().view(TO_NUMPY[dtype])
    return tensor.numpy()
