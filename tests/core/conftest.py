import pytest

import statusor
from support import is_recompiled


@pytest.fixture(params=["recompiled", "wrapped"])
def form(request, monkeypatch):
    monkeypatch.setenv("STATUSOR_INLINE", "1" if request.param == "recompiled" else "0")
    return request.param


@pytest.fixture
def propagates(form):
    """The decorator in each of its forms, with proof that this form is the one under test."""

    def decorate(function):
        decorated = statusor.propagates(function)
        assert is_recompiled(decorated) == (form == "recompiled")
        return decorated

    return decorate
