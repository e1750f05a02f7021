"""The failures of torch, JAX, XLA and NumPy that only their text tells apart.

These libraries raise a plain RuntimeError or ValueError, as any program does. So such a message
must begin with the library's own words: one that only quotes them is not read. No pattern here
goes back over the text, so a huge message costs one pass.
"""

import re
from functools import cached_property

from .._code import Code


class _Phrases:
    """Patterns for each code. The one that matches earliest in the text decides."""

    def __init__(self, **patterns: list[str]) -> None:
        self._patterns = patterns

    @cached_property
    def _regex(self) -> re.Pattern[str]:  # compiled late, to keep `import statusor` quick
        groups = (f"(?P<{code}>{'|'.join(each)})" for code, each in self._patterns.items())
        return re.compile("|".join(groups))

    def at_start(self, text: str) -> Code | None:
        return _code_of(self._regex.match(text))

    def anywhere(self, text: str) -> Code | None:
        return _code_of(self._regex.search(text))


def _code_of(match: re.Match[str] | None) -> Code | None:
    return None if match is None else Code[str(match.lastgroup)]


_RUNTIME_ERRORS = _Phrases(
    RESOURCE_EXHAUSTED=[
        r"(\[enforce fail at [^]]*+\].{0,40})?DefaultCPUAllocator: (can't allocate|not enough)",
        r"(CUDA|HIP|XPU|MPS)( backend| error:| driver error:)? out of memory",
        r"(CUDA|cuDNN|cuFFT|cusolver) error: \w{1,30}_ALLOC_FAILED",
        r"Triton Error \[\w+\]: out of memory",
        "std::bad_alloc",
        "Storage size calculation overflowed",
        "(RESOURCE_EXHAUSTED: )?(Out of memory (allocating|while)|Error allocating device buffer)",
    ],
    FAILED_PRECONDITION=[
        "Array has been deleted",
        "(Fetching value for|Closing over) `?jax.Array`? that spans non-addressable",
        r"Torch not compiled with \w+ enabled",
        "Found no NVIDIA driver",
        "No (CUDA|HIP) GPUs are available",
    ],
    DEADLINE_EXCEEDED=[  # c10d's file store, gloo's broken pairs, and `Work.wait`
        "Timeout waiting for key: ",
        "Wait timeout$",
        "Application timeout caused pair closure",
        "Operation timed out!",
    ],
    INTERNAL=["(CUDA|HIP)( driver)? error: "],
)
# For text that is known to come from gloo, NCCL or a c10d store.
_DISTRIBUTED = _Phrases(
    DEADLINE_EXCEEDED=[
        "[Tt]imed out",
        "([Ww]ait|Read|Write|Connect|Socket|barrier|operation|Application) [Tt]imeout",
        r"failed to pass monitoredBarrier in \d+ ms$",
    ],
    UNAVAILABLE=[
        "Connection (closed|reset|refused|was likely closed)",
        "Broken pipe",
        "(Read|Write) error",
        "Socket (unexpectedly )?closed",
        "remote process exited",
        "ncclRemoteError",
    ],
    RESOURCE_EXHAUSTED=["out of memory"],
    FAILED_PRECONDITION=["The server socket has failed to (listen|bind)"],
)
# How gloo and NCCL begin a plain RuntimeError.
_COLLECTIVE = (
    r"\[(?=[^]]{0,300}gloo/transport/)|Gloo connectFullMesh failed|NCCL [Ee]rror"
    r"|(\[Rank \d+\]: )?Ranks? [\d, ]++(failed to pass|successfully reached) monitoredBarrier"
)
# How torch begins when it raises an exception again, as text, from a worker or from TorchScript.
_RAISED_AGAIN = ("Caught RuntimeError in ", "The following operation failed in the TorchScript")

# How the ValueErrors of NumPy and JAX begin. JAX raises one from a function that has run before.
VALUE_ERROR_STARTS = (
    "array is too big; `arr.size",
    "RESOURCE_EXHAUSTED: Out of memory",
    "RESOURCE_EXHAUSTED: Failed to ",
    "RESOURCE_EXHAUSTED: Error ",
    "INVALID_ARGUMENT: Invalid buffer passed",
)


def code_in_value_error(text: str) -> Code | None:
    """Read a message that begins with one of `VALUE_ERROR_STARTS`."""
    return Code.RESOURCE_EXHAUSTED if text.startswith("array") else code_in_xla_status(text)


def code_in_runtime_error(text: str) -> Code | None:
    if text.startswith(_RAISED_AGAIN):
        text = text.rpartition("\nRuntimeError: ")[2]
    if text.startswith("Bad StatusOr access: "):  # torch_xla
        return code_in_xla_status(text.partition(": ")[2])
    if re.match(_COLLECTIVE, text):
        return code_in_distributed_error(text)
    return _RUNTIME_ERRORS.at_start(text)


def code_in_distributed_error(text: str) -> Code | None:
    return _DISTRIBUTED.anywhere(text)


def code_in_xla_status(text: str) -> Code | None:
    """Read `CODE: message`. Later lines are not read, since they can quote a user's callback."""
    line = text.partition("\n")[0]
    name, _, message = line.partition(": ")
    # XLA at times calls a full device INTERNAL, and a deleted array INVALID_ARGUMENT.
    if "Out of memory" in line:
        return Code.RESOURCE_EXHAUSTED
    if "deleted or donated" in line:
        return Code.FAILED_PRECONDITION
    if message.startswith(("Gloo ", "NCCL ")) and (code := code_in_distributed_error(message)):
        return code
    return Code.__members__.get(name)
