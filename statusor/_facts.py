"""What an error shares with its propagated copies, and which parts of it came from elsewhere."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from ._cause import Cause
from ._code import Code
from ._trace import Site

NO_PAYLOADS: Mapping[str, bytes] = MappingProxyType({})


class Foreign(NamedTuple):
    """The parts of an error that this program did not write, which `redacted` withholds."""

    code: bool = False
    # The innermost message. The contexts in front of it are always this program's.
    text: bool = False
    payloads: frozenset[str] = frozenset()


class Facts(NamedTuple):
    code: Code
    payloads: Mapping[str, bytes] = NO_PAYLOADS
    foreign: Foreign = Foreign()
    cause: Cause | None = None
    # Whether the boundary raises the cause itself.
    reraises: bool = False
    # The start of a long trace, kept once a raise has had to walk back to it.
    first_sites: tuple[Site, ...] = ()


BARE_FACTS = {code: Facts(code) for code in Code}


def frozen_payloads(payloads: Mapping[str, object]) -> Mapping[str, bytes]:
    if not isinstance(payloads, Mapping):
        raise TypeError(f"payloads must map str to bytes, not be a {type(payloads).__name__}")
    frozen = {}
    for key, data in payloads.items():
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"payload {key!r} must be bytes, not {type(data).__name__}")
        frozen[checked_text(key, "a payload key")] = bytes(data)
    return MappingProxyType(frozen)


def checked_text(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    return text
