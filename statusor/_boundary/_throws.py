"""`@throws`: the boundary as a decorator."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from .._code import error_code
from .._error import Error
from .._signatures import Raises, narrows
from .._status import OK
from .._wrap import Policy, wrap
from ._annotations import narrow_signature
from ._throw import value_or_throw

__tracebackhide__ = True


@narrows
def throws(function: Any = None, /, *, raises: Raises | None = None) -> Any:
    """Apply `value_or_throw` to what the function returns or yields. `OK` becomes None.

    The signature says so at run time too: `StatusOr[T]` becomes `T`. `raises` is that of
    `value_or_throw`, and a malformed one is a TypeError at once.
    """
    if raises is not None:
        _check(raises)
    if function is None:
        return partial(throws, raises=raises)

    def finish(result: object) -> object:
        if type(result) is not Error:
            return None if result is OK else result
        try:
            return value_or_throw(result, raises)
        finally:
            del result  # see `_wrap` for the cycle that this breaks

    policy = Policy()
    policy.finish = finish
    wrapper = wrap(function, policy)
    narrow_signature(getattr(wrapper, "__func__", wrapper))
    return wrapper


def _check(raises: Raises) -> None:
    if not isinstance(raises, Mapping):
        raise TypeError(f"raises must map codes to exceptions, not be {raises!r}")
    for code, make in raises.items():
        name = error_code(code).name
        if not callable(make):
            raise TypeError(f"raises[{name}] must be a class or a function, not {make!r}")
