"""The codes of device failures. Most libraries tell them apart only in their text."""

import re

from statusor import Code, Error, StatusError, from_exception

# In order: JAX reports a deleted array as INVALID_ARGUMENT, and a full device at times as INTERNAL.
_PHRASES = [
    (
        Code.RESOURCE_EXHAUSTED,
        "Out of memory|(CUDA|HIP|XPU|MPS)[^\n]* out of memory|DefaultCPUAllocator:"
        "|^array is too big",
    ),
    (
        Code.FAILED_PRECONDITION,
        "Array has been deleted|deleted or donated|not compiled with CUDA|non-addressable",
    ),
    (Code.INTERNAL, "^(CUDA|HIP) error"),
]


def device_error(exception: Exception, default: Code = Code.UNKNOWN) -> Error:
    error = from_exception(exception)
    if error.code is not Code.UNKNOWN or isinstance(exception, StatusError):
        return error
    code = None
    if isinstance(exception, RuntimeError | ValueError | AssertionError):
        code = _code_in(error.message.removeprefix(f"{type(exception).__name__}: "))
    return from_exception(exception, code or default)


def _code_in(text: str) -> Code | None:
    for code, phrase in _PHRASES:
        if re.search(phrase, text):
            return code
    return Code.__members__.get(text.partition(": ")[0])  # how XLA writes a status
