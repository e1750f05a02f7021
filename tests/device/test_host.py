import numpy as np
import pytest
import torch

from statusor import Code, aborted_error, not_found_error
from statusor.testing import assert_error, assert_ok
from statusor_device import HostDevice, data_to_tensors, to_tensor, transfer_from_device
from support import Gate, functions_in

PEER_DIED = aborted_error("peer died").with_payload("rank", b"3")


def test_memory_is_counted_and_comes_back(device, no_collector):
    source = np.zeros(100)
    buffer = assert_ok(device.put(source))
    source += 1
    assert (device.bytes_in_use, to_tensor(buffer).sum()) == (800, 0)
    assert_error(device.put(source), Code.RESOURCE_EXHAUSTED, "800 bytes wanted, 800 of 1000")
    error = data_to_tensors([device.execute(np.negative, buffer)])
    assert_error(error, Code.RESOURCE_EXHAUSTED)
    assert functions_in(error)[-1] == "data_to_tensors"
    buffer.delete()
    buffer.delete()
    assert_error(transfer_from_device([buffer]), Code.FAILED_PRECONDITION, "deleted")
    assert_ok(device.put(source))
    assert device.bytes_in_use == 0


def test_a_pending_execution_keeps_its_inputs(device):
    gate, buffer = Gate(), device.put([1.0, 2.0])
    total = device.execute(lambda x: gate() or x.sum(), buffer)
    buffer.delete()
    assert_error(transfer_from_device([total], 0.001), Code.DEADLINE_EXCEEDED)
    assert device.bytes_in_use == 16
    gate.open()
    assert (to_tensor(total), device.bytes_in_use) == (3, 8)


def test_a_failure_travels_and_pins_no_memory(device):
    buffer = device.put([1.0])
    failed = device.execute(lambda x: x.fill(0), buffer)
    error = transfer_from_device([buffer, device.execute(np.add, buffer, failed)])
    assert_error(error, Code.UNKNOWN, "handle 1: .*read-only")
    buffer.delete()
    assert device.bytes_in_use == 0


def test_poison(device):
    gate, weights = Gate(np.ones(10)), device.put(np.ones(10))
    step = device.execute(gate, weights, launch_id=7)
    dependent = device.execute(np.add, step, weights)
    unrelated = device.execute(np.sum, weights, launch_id=8)
    gate.entered.wait()
    assert device.poison(7, PEER_DIED)
    error = transfer_from_device([dependent], timeout=0)
    assert error == PEER_DIED.with_context("handle 0")
    assert error.trace[0] == PEER_DIED.trace[0]
    assert to_tensor(unrelated) == 10
    weights.delete()
    assert device.bytes_in_use == 8
    gate.open()
    device.close()
    assert device.bytes_in_use == 8


@pytest.mark.parametrize(
    "junk", [None, "text", [[1], [1, 2]], np.array([None]), torch.ones(1), np.ma.array([1])]
)
def test_what_a_buffer_cannot_hold(device, junk):
    assert_error(device.put(junk), Code.INVALID_ARGUMENT)
    assert_error(transfer_from_device([device.execute(lambda: junk)]), Code.INVALID_ARGUMENT)


def test_misuse(device):
    for buffer, code in [
        (device.execute(np.sum, np.ones(1)), Code.INVALID_ARGUMENT),
        (device.execute("sum"), Code.INVALID_ARGUMENT),
        (device.execute(not_found_error), Code.NOT_FOUND),
        (device.execute(np.sum, device.put(np.ones(1000))), Code.RESOURCE_EXHAUSTED),
    ]:
        assert_error(transfer_from_device([buffer]), code)
    with pytest.raises(ValueError, match="memory_limit"):
        HostDevice(-1)


def test_a_real_allocation_failure():
    with HostDevice() as device:
        assert_error(device.put(np.broadcast_to(0.0, 1 << 56)), Code.RESOURCE_EXHAUSTED)
        assert device.bytes_in_use == 0


def test_closing_finishes_a_long_chain():
    with HostDevice(memory_limit=1 << 20) as device:
        buffer = device.put(0)
        for _ in range(10_000):
            buffer = device.execute(lambda x: x + 1, buffer)
    assert (to_tensor(buffer, timeout=0), device.bytes_in_use) == (10_000, 8)
    assert_error(device.put(1), Code.FAILED_PRECONDITION)
    assert_error(transfer_from_device([device.execute(int)]), Code.FAILED_PRECONDITION)
