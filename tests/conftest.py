import gc

import pytest
from hypothesis import HealthCheck, settings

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
