import os
from unittest import mock

import pytest

from ranks.jobs import LOOPBACK_ONLY


@pytest.fixture(autouse=True, scope="module")
def loopback_only():
    with mock.patch.dict(os.environ, LOOPBACK_ONLY):
        yield
