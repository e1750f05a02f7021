"""The path that tensors on an accelerator take. It does not depend on the device."""

import time

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from statusor import Code
from statusor.testing import assert_error
from statusor_device import to_tensors
from statusor_device._accelerator import lend_from_stream

FORMS = [
    lambda t: t,
    lambda t: t.T,
    lambda t: t[1:, ::2],
    lambda t: t.sum(),
    lambda t: t[:1].expand(2, -1, -1),
    lambda t: t > 2,
    lambda t: t.bfloat16(),
    lambda t: t.to(torch.float8_e5m2),
    lambda t: torch.nn.Parameter(t) * 2,
    lambda t: torch.complex(t, t).conj(),
    lambda t: torch.complex(t, t).conj().imag,
]


def copies(tensors, deadline=None):
    return [loan.copy() for loan in lend_from_stream(tensors, deadline)]


class Calls(TorchFunctionMode):
    """Records the tensors that each torch function is given."""

    def __init__(self):
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen.append((function.__name__, args, kwargs))
        return function(*args, **(kwargs or {}))

    def of(self, name):
        return [args for called, args, _ in self.seen if called == name]


@given(st.lists(st.tuples(st.sampled_from(FORMS), st.sampled_from([0, 1, 3, 9000])), max_size=12))
def test_packing_keeps_order_and_bits(recipes):
    tensors = [form(torch.rand(rows, 4) * 4) for form, rows in recipes]
    for result, expected in zip(copies(tensors), to_tensors(tensors), strict=True):
        assert result.flags.owndata and result.flags.c_contiguous
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        assert result.tobytes() == expected.tobytes()


def test_small_tensors_share_a_copy_and_nothing_is_pinned():
    tensors = [torch.full([8], float(index)) for index in range(1000)]
    with Calls() as calls:
        results = copies(tensors)
    assert [result[0] for result in results] == list(range(1000))
    assert len(calls.of("copy_")) == 4
    assert not calls.of("pin_memory") and not any(kwargs for *_, kwargs in calls.seen)


def test_a_large_tensor_is_not_rearranged_on_its_device():
    images = torch.rand(8, 8, 32, 32).to(memory_format=torch.channels_last)
    with Calls() as calls:
        [result] = copies([images])
    [[moved]] = calls.of("cpu")
    assert moved.stride() == images.stride()
    np.testing.assert_array_equal(result, images)


def test_a_device_too_full_to_pack_is_still_read(monkeypatch):
    def full(tensors):
        raise torch.OutOfMemoryError("Allocation on device")

    monkeypatch.setattr(torch._utils, "_flatten_dense_tensors", full)
    assert copies([torch.ones(1), torch.zeros(1)]) == [1, 0]


@pytest.mark.parametrize("is_done", [False, True])
def test_a_deadline_waits_for_an_event_on_the_stream(is_done, monkeypatch):
    class Stream:
        def __init__(self, device):
            pass

        def record_event(self):
            return self

        def query(self):
            return is_done

    monkeypatch.setattr(torch.accelerator, "current_stream", Stream)
    [loan] = lend_from_stream([torch.ones(1)], time.monotonic() + 0.001)
    if is_done:
        assert loan == 1
    else:
        assert_error(loan, Code.DEADLINE_EXCEEDED)
