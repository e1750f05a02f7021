"""IPython's `%autoreload` puts new code into functions that exist already."""

import pytest

from support import output_of

SESSION = """
import os, pathlib, sys
from IPython.core.interactiveshell import InteractiveShell

sys.dont_write_bytecode = True
sys.path.insert(0, ".")
shell = InteractiveShell.instance(ipython_dir=".")
shell.run_cell("%load_ext autoreload\\n%autoreload {mode}")
for edit in range(4):
    path = pathlib.Path("edited.py")
    path.write_text(
        "from statusor import *\\n@propagates\\ndef add(x, y):\\n"
        f"    z = assign_or_return(x, 'edit {{edit}}')\\n"
        f"    return z + sum([assign_or_return(each) for each in [y]]) + {{edit}}\\n"
    )
    os.utime(path, (2e9 + edit, 2e9 + edit))
    if edit == 0:
        shell.run_cell("from edited import add, not_found_error; e = not_found_error('x')")
    shell.run_cell("print(add(1, 1), add(e, 1), add(1, e))").raise_error()
"""


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_each_edit_takes_effect(tmp_path, mode):
    printed = output_of(SESSION.format(mode=mode), cwd=tmp_path).splitlines()
    assert printed == [f"{2 + edit} NOT_FOUND: edit {edit}: x NOT_FOUND: x" for edit in range(4)]
