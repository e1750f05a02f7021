"""One rank of an FSDP2 job. `test_dtensor.py` runs it: `sharded_job.py RANK RANKS FOLDER`."""

import contextlib
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.utils._pytree import tree_map_only

from statusor import Code
from statusor.testing import assert_error, assert_ok
from statusor_device import data_to_tensors, transfer_tree


def sharded_model(mesh, seed):
    # No size divides by three, and the last layer has too few rows for every rank to get one.
    torch.manual_seed(seed)
    model = torch.nn.Sequential(
        torch.nn.Embedding(7, 5), torch.nn.Linear(5, 7), torch.nn.Linear(7, 2)
    )
    model[1].weight = model[0].weight
    fully_shard(model[2], mesh=mesh)
    fully_shard(model, mesh=mesh)
    return model, torch.optim.AdamW(model.parameters())


def train(model, optimizer):
    optimizer.zero_grad()
    loss = model(torch.arange(7)).square().sum()
    loss.backward()
    optimizer.step()
    return loss.item()


def state_of(model, optimizer):
    return dict(zip(["model", "optimizer"], get_state_dict(model, optimizer), strict=True))


def whole(tree):
    return tree_map_only(
        torch.Tensor, torch.clone, tree_map_only(DTensor, DTensor.full_tensor, tree)
    )


@contextlib.contextmanager
def no_collective():
    before = dist.group.WORLD._get_sequence_number_for_group()
    yield
    assert dist.group.WORLD._get_sequence_number_for_group() == before


def check_a_checkpoint(mesh, folder):
    model, optimizer = sharded_model(mesh, seed=0)
    train(model, optimizer)
    first = assert_ok(transfer_tree(state_of(model, optimizer), to="torch"))
    train(model, optimizer)
    state = state_of(model, optimizer)
    with no_collective():
        snapshot = assert_ok(transfer_tree(state, to="torch", into=first, timeout=60))
    weights = snapshot["model"]["0.weight"]
    assert weights is snapshot["model"]["1.weight"]
    assert weights.placements == (Shard(0),) and weights.shape == (7, 5)
    assert weights.to_local().data_ptr() == first["model"]["0.weight"].to_local().data_ptr()

    expected = whole(state)
    losses = [train(model, optimizer) for _ in range(2)]  # training goes on before it is saved
    dcp.save(snapshot, checkpoint_id=folder)

    other, other_optimizer = sharded_model(mesh, seed=1)
    loaded = state_of(other, other_optimizer)
    dcp.load(loaded, checkpoint_id=folder)
    torch.testing.assert_close(whole(loaded["model"]), expected["model"], rtol=0, atol=0)
    states = whole(loaded["optimizer"]["state"]), expected["optimizer"]["state"]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    set_state_dict(
        other,
        other_optimizer,
        model_state_dict=loaded["model"],
        optim_state_dict=loaded["optimizer"],
    )
    assert [train(other, other_optimizer) for _ in range(2)] == losses


def check_other_placements(mesh):
    grid = torch.arange(20.0).view(4, 5)
    tensors = [distribute_tensor(grid, mesh, [each]) for each in (Shard(1), Replicate())]
    tensors += [tensors[0].T, DTensor.from_local(grid, mesh, [Partial()])]
    with no_collective():
        copies = assert_ok(transfer_tree(tensors, to="torch"))
        [cast] = assert_ok(data_to_tensors(tensors[:1], ["int8"], to="torch"))
        assert_error(transfer_tree(tensors), Code.UNIMPLEMENTED, r"^tree\[0\]: .*to='torch'")
    assert [copy.placements for copy in copies] == [tensor.placements for tensor in tensors]
    torch.testing.assert_close(whole(copies), whole(tensors), rtol=0, atol=0)
    assert copies[2].is_contiguous() and copies[2].to_local().is_contiguous()
    torch.testing.assert_close(cast.full_tensor(), grid.to(torch.int8))


def check_an_update_during_a_snapshot(mesh):
    class Updates:
        """An array whose transfer updates the weights, as another thread might."""

        def __dlpack_device__(self):
            weights.add_(1)
            return 1, 0

        def __dlpack__(self, **options):
            return torch.ones(1).__dlpack__(**options)

    weights = distribute_tensor(torch.ones(4), mesh, [Shard(0)])
    error = transfer_tree([weights.detach(), Updates()], to="torch")
    assert_error(error, Code.ABORTED, r"^tree\[0\]")


def main(rank, ranks, folder):
    store = dist.FileStore(f"{folder}/store", ranks)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=ranks, timeout=timedelta(seconds=200)
    )
    mesh = init_device_mesh("cpu", (ranks,))
    check_a_checkpoint(mesh, f"{folder}/checkpoint")
    check_other_placements(mesh)
    check_an_update_during_a_snapshot(mesh)
    dist.barrier()
    dist.destroy_process_group()
    print("checked")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
