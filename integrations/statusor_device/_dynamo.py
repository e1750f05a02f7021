"""Keeping `torch.compile` out of a transfer, whose NumPy calls it would trace as torch's."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def is_being_compiled() -> bool:
    """Return whether `torch.compile` is tracing the caller, or would trace what it calls."""
    if "torch._dynamo" not in sys.modules:
        return False
    torch = sys.modules["torch"]
    # After a graph break this runs as plain Python, yet what it calls would still be traced.
    return torch.compiler.is_dynamo_compiling() or bool(
        torch._C._dynamo.eval_frame.get_eval_frame_callback()
    )


def uncompiled(function: F) -> F:
    """Return a `function` at which the graph breaks. As a decorator, this would import torch."""
    disabled: F = sys.modules["torch"].compiler.disable(function)
    return disabled
