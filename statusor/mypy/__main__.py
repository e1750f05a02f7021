"""`python -m statusor.mypy PATH ...` runs these checks alone, for users of another checker."""

import sys
import tempfile
from pathlib import Path

from mypy import api

from ._findings import CODES

_CONFIG = "[mypy]\nplugins = statusor.mypy\ncheck_untyped_defs = True\nfollow_imports = silent\n"
_FAILED_TO_RUN = 2


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "mypy.ini")
        config.write_text(_CONFIG)
        output, problems, status = api.run(["--config-file", str(config), *arguments])
    sys.stderr.write(problems)
    if status == _FAILED_TO_RUN:
        sys.stdout.write(output)
        return status
    # mypy has no option that turns all of its own checks off.
    endings = tuple(f"[{code.code}]" for code in CODES)
    findings = [line for line in output.splitlines() if line.endswith(endings)]
    print("\n".join(findings) or "No error is dropped.")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
