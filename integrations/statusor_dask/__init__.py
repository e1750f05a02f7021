"""`Scheduler`'s `submit` and `poison`, on a Dask cluster."""

try:
    import distributed  # noqa: F401
except ImportError as missing:
    raise ImportError("statusor_dask needs its extra: install 'statusor[dask]'") from missing

from ._scheduler import DaskScheduler

__all__ = ["DaskScheduler"]
