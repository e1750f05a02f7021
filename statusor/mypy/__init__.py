"""The checker as a mypy plugin: `plugins = ["statusor.mypy"]`. It changes no type.

`_syntax`, `_types` and `_flow` say what a function does, and the modules that `_check` lists judge
it. `_plugin` and `__main__` only hand them a module that mypy has finished with.
"""

from hashlib import sha256
from importlib.resources import files

from ._plugin import plugin

# mypy drops its cache, and so its old findings, when this changes.
__version__ = sha256(
    b"".join(sorted(file.read_bytes() for file in files(__name__).iterdir() if file.is_file()))
).hexdigest()

__all__ = ["plugin"]
