import math
import threading

import numpy as np
import pytest
import torch
import torch_xla
from torch_xla.debug import metrics

from statusor import Code
from statusor.testing import assert_error, assert_ok
from statusor_device import data_to_tensors, to_tensors, transfer_from_device, transfer_tree
from support import output_of

XLA = torch_xla.device()
either_wait = pytest.mark.parametrize("timeout", [None, math.inf])


def counted(function):
    """Return the result, and how many compilations and transfers it took."""
    metrics.clear_all()
    result = assert_ok(function())
    samples = map(metrics.metric_data, ["CompileTime", "TransferFromDeviceTime"])
    return result, [0 if each is None else each[0] for each in samples]


def tied_model():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5)).to(XLA)
    model[1].weight = model[0].weight
    return model, torch.optim.AdamW(model.parameters())


def train(model, optimizer):
    optimizer.zero_grad()
    model(torch.arange(5).to(XLA)).square().sum().backward()
    optimizer.step()


@pytest.mark.parametrize(("timeout", "size"), [(None, 7), (600, 8)])
def test_pending_tensors_share_a_compilation_and_a_transfer(timeout, size):
    base = torch.arange(float(size)).to(XLA)
    tensors = [torch.ones(1), *(base * factor + factor for factor in range(2, 42))]
    tensors[1] = tensors[1].bfloat16()
    arrays, counts = counted(lambda: transfer_from_device(tensors, timeout))
    assert counts == [1, 1]
    assert [array[-1] for array in arrays] == [1, *(size * factor for factor in range(2, 42))]


def test_computed_tensors_share_a_transfer():
    tensors = [torch.full([3], float(index)).to(XLA) + 1 for index in range(40)]
    torch_xla.sync(wait=True)
    arrays, counts = counted(lambda: transfer_tree(tensors))
    assert counts == [0, 1]
    assert [array[0] for array in arrays] == list(range(1, 41))


@either_wait
def test_results_are_exact_and_the_callers_own(timeout):
    grid = torch.arange(12.0).view(3, 4)
    forms = [
        lambda t: t,
        lambda t: t.T,
        lambda t: t[1:, ::2],
        lambda t: t[:0],
        lambda t: t.sum(),
        lambda t: t[:1].expand(5, 4),
        lambda t: t > 5,
        lambda t: t.long(),
        lambda t: t.bfloat16(),
        lambda t: t.to(torch.complex64).mul(1j).conj(),
        lambda t: torch.nn.Parameter(t) * 2,
        lambda t: t.repeat(300, 300),
        lambda t: torch.tensor(3.0, device=t.device),
    ]
    tensors = [form(grid.to(XLA)) for form in forms]
    expected = to_tensors([form(grid) for form in forms])
    for _ in range(2):
        for array, wanted in zip(to_tensors(tensors, timeout=timeout), expected, strict=True):
            assert array.flags.owndata and array.flags.c_contiguous
            np.testing.assert_array_equal(array, wanted, strict=True)
            array.fill(1)


@pytest.mark.parametrize("sync", [False, True])
def test_ties_stay_and_other_views_are_not_tied(sync):
    model, optimizer = tied_model()
    train(model, optimizer)
    if sync:
        torch_xla.sync()
    weight, other = model[0].weight.detach(), torch.ones(5, 3).to(XLA)
    views = [weight[1], weight[2], other[1], weight.T, weight.clone()]
    state, copies = assert_ok(transfer_tree((model.state_dict(), views)))
    assert state["0.weight"] is state["1.weight"] is not copies[-1]
    assert [copy.tolist() for copy in copies] == [view.cpu().tolist() for view in views]


@either_wait
def test_snapshots_of_a_training_loop(timeout):
    model, optimizer = tied_model()
    previous = None
    for _ in range(3):
        train(model, optimizer)
        torch_xla.sync()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        expected = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, state)
        copy = assert_ok(transfer_tree(state, to="torch", into=previous, timeout=timeout))
        torch.testing.assert_close(copy, expected, rtol=0, atol=0)
        assert previous is None or copy["model"]["1.bias"] is previous["model"]["1.bias"]
        previous = copy


def test_a_cast_is_checked():
    error = data_to_tensors([torch.tensor([1, 300]).to(XLA)], ["uint8"])
    assert_error(error, Code.OUT_OF_RANGE, "300")


def slow(tensor):
    """Return an equal tensor, which takes seconds to compute."""
    identity = torch.eye(1500).to(XLA)
    for _ in range(8):
        identity = identity @ identity
    return tensor * identity[0, 0]


def test_a_timeout_and_the_work_that_follows_it():
    weights = slow(torch.ones(3).to(XLA))
    previous = [np.zeros(1), np.zeros(3, "float32")]
    error = transfer_tree([np.ones(1), weights], into=previous, timeout=0.01)
    assert_error(error, Code.DEADLINE_EXCEEDED, r"^tree\[1\]: ")
    weights += 1
    torch_xla.sync()
    assert to_tensors([weights])[0].tolist() == [2, 2, 2]
    for thread in threading.enumerate():
        if thread.name.startswith("statusor-transfer"):
            thread.join()
    assert not any(array.any() for array in previous)


def test_a_process_can_exit_after_a_timeout():
    script = """
        import torch, torch_xla
        from statusor_device import transfer_from_device
        square = torch.eye(1500).to(torch_xla.device())
        print(transfer_from_device([square @ square @ square], 0).code.name)
    """
    assert output_of(script) == "DEADLINE_EXCEEDED"


@either_wait
def test_out_of_memory_and_the_next_transfer(timeout):
    one = torch.ones(1).to(XLA)
    error = transfer_from_device([one + 1, (one + 1).expand(1 << 45) * 2], timeout)
    assert_error(error, Code.RESOURCE_EXHAUSTED)
    assert transfer_from_device([one + 2], timeout) == [3]


def test_an_update_during_a_snapshot_is_aborted(monkeypatch):
    weights, fetch = torch.ones(2).to(XLA), torch_xla._XLAC._xla_get_cpu_tensors

    def fetch_and_update(tensors):
        weights.add_(1)
        return fetch(tensors)

    monkeypatch.setattr(torch_xla._XLAC, "_xla_get_cpu_tensors", fetch_and_update)
    assert_error(transfer_tree({"w": weights.detach()}), Code.ABORTED, r"^tree\['w'\]")
