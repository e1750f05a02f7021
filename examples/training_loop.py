"""Trains a small transformer, and saves checkpoints while it goes on training.

The loop waits in two places, which are marked WAIT. The disk fills up once, which costs one
checkpoint and nothing else. A second run then resumes from the last file, with the same losses.
"""

import errno
import io
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import nn

from statusor import (
    OK,
    OkStatus,
    Status,
    StatusOr,
    assign_or_return,
    catches,
    is_error,
    propagates,
    return_if_error,
    value_or_throw,
)
from statusor.runtime import Scheduler, StatusFuture
from statusor_device import transfer_tree

VOCABULARY, WIDTH, LAYERS, CONTEXT, BATCH = 1000, 192, 4, 32, 8
STEPS, SAVE_EVERY = 14, 4

Opener = Callable[[Path], BinaryIO]


class Transformer(nn.Module):
    """A language model of 2 million parameters. With Adam's state, a checkpoint has 24 MB."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, LAYERS)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.tokens.weight
        nn.init.normal_(self.tokens.weight, std=0.02)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        hidden = self.layers(self.tokens(tokens) + self.positions, mask, is_causal=True)
        logits: torch.Tensor = self.head(hidden)
        return logits


@dataclass
class Run:
    model: Transformer
    optimizer: torch.optim.Optimizer
    step: int = 0

    def state(self) -> dict[str, Any]:
        """Return the live state. The next update changes its tensors in place."""
        return {
            "step": self.step,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "random": torch.get_rng_state(),  # for dropout and the batches
        }

    def load(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["random"])

    def update(self) -> float:
        """Take one step of learning to count, and return the loss."""
        text = torch.randint(50, (BATCH, 1)) + torch.arange(CONTEXT + 1)
        logits = self.model(text[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        self.optimizer.step()
        self.step += 1
        return loss.item()


def new_run(seed: int) -> Run:
    torch.manual_seed(seed)
    model = Transformer()
    return Run(model, torch.optim.AdamW(model.parameters(), lr=1e-3))


@catches(OSError)
def write(snapshot: object, path: Path, open_file: Opener) -> OkStatus:
    """Replace the file at `path`, or leave it as it was."""
    unfinished = path.with_suffix(".unfinished")
    try:
        with open_file(unfinished) as file:
            try:
                torch.save(snapshot, file)
            except RuntimeError as exception:
                # torch.save tries to end its archive after a failed write, which hides the cause.
                if isinstance(exception.__context__, OSError):
                    raise exception.__context__ from None
                raise
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    return OK


class Checkpoints:
    """Keeps one snapshot's worth of memory, and writes it to `path` on another thread."""

    def __init__(self, path: Path, scheduler: Scheduler, open_file: Opener) -> None:
        self._path, self._scheduler, self._open_file = path, scheduler, open_file
        self._snapshot: Any = None
        self._writing: StatusFuture[OkStatus] | None = None

    @propagates
    def start(self, run: Run) -> Status:
        # WAIT for the last write, since it reads the memory that is about to be reused.
        self.finish()
        # WAIT for the snapshot, since the next update changes the weights that it reads.
        self._snapshot = assign_or_return(
            transfer_tree(run.state(), to="torch", into=self._snapshot, timeout=60)
        )
        self._writing = self._scheduler.submit(write, self._snapshot, self._path, self._open_file)
        return OK

    def finish(self) -> None:
        """Report the last write. Training is worth more than one checkpoint, so it goes on."""
        if self._writing is not None:
            status, self._writing = self._writing.result(), None
            outcome = f"not saved: {status}" if is_error(status) else "saved"
            print(f"step {self._snapshot['step']}: {outcome}")


@propagates
def train(run: Run, path: Path, open_file: Opener) -> StatusOr[list[float]]:
    losses = []
    with Scheduler() as scheduler:
        checkpoints = Checkpoints(path, scheduler, open_file)
        while run.step < STEPS:
            losses.append(run.update())
            if run.step % SAVE_EVERY == 0:
                return_if_error(checkpoints.start(run), f"the snapshot of step {run.step}")
        checkpoints.finish()
    return losses


class FullDisk(io.FileIO):
    """A file on a disk that has one more megabyte."""

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > 1 << 20:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(data)


def main() -> None:
    files = iter([io.FileIO, FullDisk, io.FileIO])

    def open_file(path: Path) -> BinaryIO:
        return io.BufferedWriter(next(files)(path, "w"))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint.pt")
        losses = value_or_throw(train(new_run(seed=0), path, open_file))
        print(f"the loss went from {losses[0]:.2f} to {losses[-1]:.2f}")

        run = new_run(seed=1)
        run.load(torch.load(path))
        first = run.step
        resumed = value_or_throw(train(run, path, open_file))
        print(f"resumed at step {first}, with the same losses: {resumed == losses[first:]}")


if __name__ == "__main__":
    main()
