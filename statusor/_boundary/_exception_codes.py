"""Which code an exception means. Only what has a single meaning is mapped."""

import errno
import sys
from functools import lru_cache

from .._code import Code

_ERRNO_NAMES = {
    Code.CANCELLED: "ECANCELED",
    Code.INVALID_ARGUMENT: "EINVAL ENAMETOOLONG E2BIG EDESTADDRREQ EDOM EFAULT EILSEQ ENOPROTOOPT "
    "ENOTSOCK ENOTTY EPROTOTYPE ESPIPE",
    Code.DEADLINE_EXCEEDED: "ETIMEDOUT",
    Code.NOT_FOUND: "ENODEV ENOENT ENOMEDIUM ENXIO ESRCH",
    Code.ALREADY_EXISTS: "EEXIST EADDRNOTAVAIL EALREADY ENOTUNIQ",
    Code.PERMISSION_DENIED: "EPERM EACCES ENOKEY EROFS",
    Code.RESOURCE_EXHAUSTED: "ENOSPC EDQUOT EMFILE EMLINK ENFILE ENOBUFS ENOMEM EUSERS",
    Code.FAILED_PRECONDITION: "ENOTEMPTY EISDIR ENOTDIR EADDRINUSE EBADF EBADFD EBUSY ECHILD "
    "EISCONN EISNAM ENOTBLK ENOTCONN EPIPE ESHUTDOWN ETXTBSY EUNATCH",
    Code.ABORTED: "EDEADLK ESTALE",
    Code.OUT_OF_RANGE: "ECHRNG EFBIG EOVERFLOW ERANGE",
    Code.UNIMPLEMENTED: "ENOPKG ENOSYS ENOTSUP EAFNOSUPPORT EPFNOSUPPORT EPROTONOSUPPORT "
    "ESOCKTNOSUPPORT EXDEV",
    Code.UNAVAILABLE: "EAGAIN ECOMM ECONNREFUSED ECONNABORTED ECONNRESET EINTR EHOSTDOWN "
    "EHOSTUNREACH ENETDOWN ENETRESET ENETUNREACH ENOLCK ENOLINK ENONET",
}
_BY_ERRNO = {
    getattr(errno, name): code
    for code, names in _ERRNO_NAMES.items()
    for name in names.split()
    if hasattr(errno, name)
}
# Classes are named, not imported: asyncio, ssl and urllib would each slow `import statusor`.
_BY_CLASS = {
    ("builtins", "FileNotFoundError"): Code.NOT_FOUND,
    ("builtins", "FileExistsError"): Code.ALREADY_EXISTS,
    ("builtins", "PermissionError"): Code.PERMISSION_DENIED,
    ("builtins", "ConnectionError"): Code.UNAVAILABLE,
    ("builtins", "TimeoutError"): Code.DEADLINE_EXCEEDED,
    ("builtins", "MemoryError"): Code.RESOURCE_EXHAUSTED,
    ("builtins", "NotImplementedError"): Code.UNIMPLEMENTED,
    ("asyncio.exceptions", "CancelledError"): Code.CANCELLED,
    ("concurrent.futures._base", "CancelledError"): Code.CANCELLED,
    ("concurrent.futures._base", "BrokenExecutor"): Code.ABORTED,
}
# These are OSErrors whose `errno` holds a number from some other table.
_NOT_ERRNO = (("ssl", "SSLError"), ("socket", "gaierror"), ("socket", "herror"))


def code_for(exception: BaseException) -> Code:
    if isinstance(exception, OSError):
        if _is_a(exception, "urllib.error", "URLError"):
            reason = getattr(exception, "reason", None)
            exception = reason if isinstance(reason, OSError) else exception
        if isinstance(exception.errno, int):
            if any(_is_a(exception, *name) for name in _NOT_ERRNO):
                return Code.UNKNOWN
            return _BY_ERRNO.get(exception.errno, Code.UNKNOWN)
    cls: type = type(exception)
    return _code_for_class(cls)


@lru_cache(maxsize=128)
def _code_for_class(cls: type) -> Code:
    for base in cls.__mro__:
        if (name := (base.__module__, base.__name__)) in _BY_CLASS:
            return _BY_CLASS[name]
    return Code.UNKNOWN


def _is_a(exception: BaseException, module: str, name: str) -> bool:
    return isinstance(exception, getattr(sys.modules.get(module), name, ()))
