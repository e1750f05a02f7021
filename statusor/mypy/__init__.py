"""The mypy plugin: `plugins = ["statusor.mypy"]`. It adds diagnostics, and changes no type."""

from importlib.metadata import version

from ._plugin import plugin

# mypy drops its cache when this changes.
__version__ = version("statusor")

__all__ = ["plugin"]
