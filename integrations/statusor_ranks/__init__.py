"""One status for every rank of a `torch.distributed` job."""

try:
    import torch  # noqa: F401
except ImportError as missing:
    raise ImportError("statusor_ranks needs its extra: install 'statusor[ranks]'") from missing

from ._agree import agree

__all__ = ["agree"]
