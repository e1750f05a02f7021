"""A checkpoint that counts as complete only once every rank has written its part.

    torchrun --standalone --nproc-per-node 2 examples/sharded_checkpoint.py FOLDER

Rank 1 fails to write step 2. Every rank learns why, and all go on to step 3 together.
"""

import errno
import io
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from statusor import OK, Status, catches, is_error, propagates, return_if_error
from statusor_ranks import agree

TIMEOUT = 60  # seconds for the slowest rank's write


@catches(OSError)
def write(path: Path, data: bytes) -> Status:
    """Write the whole file or none of it, so that it outlives a crash."""
    if path.match("step-2/rank-1.pt"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # stands in for a full disk
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    return OK


@catches(OSError)
def remove(path: Path) -> Status:
    path.unlink(missing_ok=True)
    return OK


@propagates
def save(folder: Path, shard: torch.Tensor) -> Status:
    """Every rank calls this, and gets the same status.

    Each early return follows an `agree`, so all the ranks take it or none does.
    """
    rank, marker = dist.get_rank(), folder / "COMPLETE"
    torch.save(shard, buffer := io.BytesIO())
    # An earlier run's marker must not vouch for a mix of its parts and ours.
    return_if_error(agree(remove(marker) if rank == 0 else OK, timeout=TIMEOUT))
    return_if_error(agree(write(folder / f"rank-{rank}.pt", buffer.getvalue()), timeout=TIMEOUT))
    return agree(write(marker, b"") if rank == 0 else OK, timeout=TIMEOUT)


def main(root: Path) -> None:
    dist.init_process_group("gloo")
    shard = torch.zeros(4)
    for step in 1, 2, 3:
        gradient = torch.ones(4)
        dist.all_reduce(gradient)
        shard += gradient
        status = save(root / f"step-{step}", shard)
        outcome = f"not saved: {status}" if is_error(status) else "saved"
        sys.stdout.write(f"rank {dist.get_rank()}, step {step}: {outcome}\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
