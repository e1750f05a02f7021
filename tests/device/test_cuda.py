"""The only tests that may skip: they need a GPU. `make cuda` runs them with the benchmark."""

import pytest
import torch

from statusor import Code
from statusor.testing import assert_error
from statusor_device import to_tensors, transfer_from_device, transfer_tree
from support import output_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
ABOUT_A_SECOND = 2_000_000_000  # of GPU cycles


@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.parametrize("size", [6, 1 << 25])
def test_exact_behind_slow_work(side_stream, size):
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        base = torch.zeros(size, device="cuda")
        torch.cuda._sleep(ABOUT_A_SECOND)
        base += torch.arange(size, device="cuda")
        z = torch.complex(base, base)
        tensors = [base, base.view(2, -1).T, base.bfloat16(), z.conj(), z.conj().imag, base[3]]
        tensors += [base[:0], torch.ones(2)]
        results = to_tensors(tensors, to="torch")
        for tensor, result in zip(tensors, results, strict=True):
            assert torch.equal(result, tensor.cpu())
            assert not result.is_pinned()


def test_a_large_tensor_takes_no_device_memory():
    images = torch.rand(64, 8, 128, 128, device="cuda").to(memory_format=torch.channels_last)
    previous = transfer_tree(images, to="torch")
    images += 1
    torch.cuda.reset_peak_memory_stats()
    assert transfer_tree(images, to="torch", into=previous) is previous
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    assert torch.equal(previous, images.cpu())


def test_a_timeout_does_not_spoil_the_next_transfer():
    ones, twos = torch.ones(100, device="cuda"), torch.full([100], 2.0, device="cuda")
    to_tensors([ones])
    torch.cuda._sleep(ABOUT_A_SECOND)
    assert_error(transfer_from_device([ones], timeout=0.01), Code.DEADLINE_EXCEEDED)
    assert to_tensors([twos])[0].tolist() == [2] * 100


def test_out_of_memory(device):
    failed = device.execute(lambda: torch.empty(1 << 45, device="cuda"))
    assert_error(transfer_from_device([failed]), Code.RESOURCE_EXHAUSTED)
    huge = torch.ones(1, device="cuda").expand(1 << 56)
    assert_error(transfer_from_device([huge]), Code.RESOURCE_EXHAUSTED)
    assert to_tensors([torch.ones(1, device="cuda")]) == [1]


def test_a_device_side_assert():
    script = """
        import torch
        from statusor_device import transfer_from_device
        values, index = torch.ones(2, device="cuda"), torch.tensor([5], device="cuda")
        torch.cuda._sleep(1_000_000_000)
        bad = values[index]
        for _ in range(2):
            print(transfer_from_device([bad]).code.name)
    """
    assert output_of(script).split()[-2:] == ["INTERNAL", "INTERNAL"]
