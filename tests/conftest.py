import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# Every client of torch's TCP store asks DNS for the name of 127.0.0.1. Tests stay on loopback.
os.environ.setdefault("RES_OPTIONS", "attempts:0")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def no_collector():
    """Only reference counts free anything, so a cycle shows up as a leak."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()
