"""Whether a type can be, or hold, an Error."""

from mypy.types import (
    CallableType,
    Instance,
    NoneType,
    ProperType,
    TupleType,
    Type,
    UnionType,
    get_proper_type,
)

ERROR_MODULE = "statusor._error"
ERROR = "statusor._error.Error"
_OK = "statusor._status.OkStatus"
_STATUS_FUTURE = "statusor.runtime._future.StatusFuture"
_FUTURES = ("typing.Awaitable", "concurrent.futures._base.Future")


def members(type_: Type) -> list[ProperType]:
    proper = get_proper_type(type_)
    if isinstance(proper, UnionType):
        return [member for item in proper.items for member in members(item)]
    return [proper]


def can_be_error(type_: Type) -> bool:
    return any(_is_named(member, ERROR) for member in members(type_))


def can_be_either(type_: Type) -> bool:
    return can_be_error(type_) and not all(_is_named(member, ERROR) for member in members(type_))


def can_be_value_or_error(type_: Type) -> bool:
    """Unlike `Status` and `Error | None`, which may be printed and compared with None."""
    return can_be_error(type_) and not all(
        isinstance(member, NoneType) or _is_named(member, ERROR) or _is_named(member, _OK)
        for member in members(type_)
    )


def is_status_future(type_: Type) -> bool:
    return _is_named(get_proper_type(type_), _STATUS_FUTURE)


def holds_error(type_: Type, *, futures: bool = True, depth: int = 4) -> bool:
    """Look through futures and standard containers. `depth` ends a recursive alias."""
    for member in members(type_) if depth else ():
        if isinstance(member, TupleType):
            parts = member.items
        elif not isinstance(member, Instance):
            continue
        elif (name := member.type.fullname) == ERROR or (futures and name == _STATUS_FUTURE):
            return True
        elif not member.args:
            continue
        elif (outcome := outcome_of(member)) is not None:
            if futures and holds_error(outcome, depth=depth - 1):
                return True
            continue
        elif name.startswith(("builtins.", "typing.", "collections.")):
            parts = list(member.args)
        else:
            continue
        # Futures in a container, as `asyncio.wait` returns them, are mostly held elsewhere too.
        if any(holds_error(part, futures=False, depth=depth - 1) for part in parts):
            return True
    return False


def outcome_of(type_: Type) -> Type | None:
    """Return what a future or a coroutine ends with."""
    future = get_proper_type(type_)
    if not isinstance(future, Instance) or not future.args:
        return None
    if future.type.fullname == _STATUS_FUTURE:
        method = future.type.get_method("result")
        result = get_proper_type(method.type) if method else None
        if not isinstance(result, CallableType):
            return None
        errors = [member for member in members(result.ret_type) if _is_named(member, ERROR)]
        return UnionType([future.args[0], *errors])
    return future.args[-1] if any(map(future.type.has_base, _FUTURES)) else None


def is_transaction(type_: Type | None) -> bool:
    return type_ is not None and any(
        isinstance(member, Instance) and all(map(member.type.get, ["commit", "rollback"]))
        for member in members(type_)
    )


def _is_named(type_: ProperType, fullname: str) -> bool:
    return isinstance(type_, Instance) and type_.type.fullname == fullname
