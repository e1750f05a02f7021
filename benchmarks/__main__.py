"""Prints speed ratios. Run `python -m benchmarks [suite ...]` from the repository's root."""

import importlib
import platform
import subprocess
import sys

SUITES = [
    "chains",
    "operations",
    "importing",
    "scheduling",
    "cluster",
    "transfer",
    "snapshots",
    "ranks",
    "services",
    "plugin",
    "mutations",
]

if __name__ == "__main__":
    if len(sys.argv) == 2:
        print(f"\n## {sys.argv[1]}, Python {platform.python_version()}", flush=True)
        importlib.import_module(f"benchmarks.{sys.argv[1]}").main()
    else:  # a process for each, so that one suite's imports and threads cannot slow another
        for suite in sys.argv[1:] or SUITES:
            subprocess.run([sys.executable, "-m", "benchmarks", suite], check=True)
