import contextlib

import dask
import pytest
from distributed import Client, LocalCluster


@contextlib.contextmanager
def local_client(workers=2, **options):
    options |= {"host": "127.0.0.1", "dashboard_address": None, "processes": True}
    options["scheduler_kwargs"] = {"allowed_failures": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False, timeout=5) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with local_client(resources={"disk": 1}) as client:
        yield client


@pytest.fixture
def own_client():
    """For tests that break their cluster."""
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with impatient, local_client(1, memory_limit="2GB") as client:
        yield client
