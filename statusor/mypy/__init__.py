"""The checker as a mypy plugin: `plugins = ["statusor.mypy"]`. It changes no type.

Start at `_check`, which runs the rules, one module for each. They stand on `_scopes` for syntax and
types, on `_flow` for paths, and on `_names` for all that is known by name. `_plugin` and `__main__`
only hand `_check` a module that mypy has finished with.
"""

from hashlib import sha256
from importlib.resources import files

from ._plugin import plugin

# mypy drops its cache, and so its old findings, when this changes.
__version__ = sha256(
    b"".join(sorted(file.read_bytes() for file in files(__name__).iterdir() if file.is_file()))
).hexdigest()

__all__ = ["plugin"]
