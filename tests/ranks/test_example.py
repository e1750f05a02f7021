import torch

from ranks.jobs import torchrun
from support import ROOT


def test_a_checkpoint_is_complete_only_with_every_part(tmp_path):
    (tmp_path / "step-2").mkdir()
    (tmp_path / "step-2/COMPLETE").touch()  # from an earlier run
    lines = torchrun(ROOT / "examples/sharded_checkpoint.py", tmp_path)
    full = "not saved: RESOURCE_EXHAUSTED: rank 1: OSError: [Errno 28] No space left on device"
    assert lines == [
        f"rank {rank}, step {step}: {outcome}"
        for rank in (0, 1)
        for step, outcome in [(1, "saved"), (2, full), (3, "saved")]
    ]
    assert {path.parent.name for path in tmp_path.glob("*/COMPLETE")} == {"step-1", "step-3"}
    assert [torch.load(path).tolist() for path in tmp_path.glob("step-3/*.pt")] == [[6.0] * 4] * 2
