import errno
import io
import re
import subprocess
import sys

import pytest
import torch

from statusor import OK, Code
from statusor.testing import assert_error
from support import ROOT, load_module

example = load_module(ROOT / "examples/training_loop.py")


@pytest.fixture
def one_thread():
    """On a busy machine, torch's threads spend most of their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_it_survives_a_full_disk_and_resumes(capsys, one_thread):
    example.main()
    first, second, third, loss, resumed = capsys.readouterr().out.splitlines()
    assert (first, third) == ("step 4: saved", "step 12: saved")
    assert second.startswith("step 8: not saved: RESOURCE_EXHAUSTED")
    before, after = map(float, re.findall(r"\d+\.\d+", loss))
    assert after < before
    assert resumed == "resumed at step 12, with the same losses: True"


def test_a_full_disk_leaves_the_last_file(tmp_path):
    path = tmp_path / "checkpoint.pt"
    assert example.write(torch.ones(1 << 20), path, lambda path: path.open("wb")) is OK
    error = example.write(
        torch.zeros(1 << 20), path, lambda path: io.BufferedWriter(example.FullDisk(path, "w"))
    )
    assert assert_error(error, Code.RESOURCE_EXHAUSTED).cause.errno == errno.ENOSPC
    assert list(tmp_path.iterdir()) == [path] and torch.load(path).all()


def test_the_manuals_collate_function_in_a_worker(tmp_path):
    *_, recipe = re.findall(r"```python\n(.*?)```", (ROOT / "docs/snapshots.md").read_text(), re.S)
    definitions, _, _ = recipe.partition("for batch in")
    script = tmp_path / "loader.py"
    script.write_text(
        f"import torch\nfrom statusor import *\n{definitions}"
        "if __name__ == '__main__':\n"
        "    good, bad = DataLoader(Images(), batch_size=2, collate_fn=collate, num_workers=1)\n"
        "    print(list(good.shape), bad, bad.trace[0].function)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == "[2, 2] DATA_LOSS: image 3 is cut short __getitem__\n"
