"""Sharded state, in real processes that talk through gloo on loopback."""

import os
import subprocess
import sys
from pathlib import Path

JOB = Path(__file__).with_name("sharded_job.py")
RANKS = 3


def test_an_fsdp2_job_is_saved_and_resumed(tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    options = {
        "env": os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        "stdout": subprocess.PIPE,
        "text": True,
    }
    ranks = [
        subprocess.Popen([sys.executable, JOB, str(rank), str(RANKS), tmp_path], **options)
        for rank in range(RANKS)
    ]
    try:
        outcomes = [(rank.communicate()[0].split()[-1:], rank.returncode) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert outcomes == [(["checked"], 0)] * RANKS
