import os

import pytest

from statusor_device import HostDevice

# Read when JAX starts its CPU back end, so that arrays can be sharded for real.
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"


@pytest.fixture
def device():
    with HostDevice(memory_limit=1000) as device:
        yield device
