"""These tests need torch_xla, which has an environment of its own: run `make xla`."""

import os
from importlib.util import find_spec

collect_ignore = [] if find_spec("torch_xla") else ["test_xla.py"]

# Before torch_xla is imported: use the CPU, and do not ask a cloud's metadata server for a TPU.
os.environ |= {"PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"}
