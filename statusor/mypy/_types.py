"""Whether a type can be, or hold, an Error. None stands for code that mypy did not reach."""

from collections.abc import Callable, Collection, Sequence

from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    Instance,
    NoneType,
    Overloaded,
    ProperType,
    TupleType,
    Type,
    TypeAliasType,
    TypeVarType,
    UninhabitedType,
    UnionType,
    get_proper_type,
)

from . import _names

_DEEPEST = 5  # which also ends a recursive alias
_FUTURES = ("typing.Awaitable", "concurrent.futures._base.Future")
_ITERABLES = ("typing.Iterable", "typing.AsyncIterable")
_GENERATORS = ("typing.Generator", "typing.AsyncGenerator")
_ITERATORS = ("typing.Iterator", "typing.AsyncIterator")
_NONE = "builtins.None"


def members(type_: Type | None) -> list[ProperType]:
    """Return the alternatives of a union, or else the type alone."""
    proper = get_proper_type(type_)
    if isinstance(proper, UnionType):
        return [member for item in proper.items for member in members(item)]
    if isinstance(proper, TypeVarType) and mentions_error(proper.upper_bound):
        return members(proper.upper_bound)
    return [] if proper is None else [proper]


def class_name(member: ProperType) -> str:
    return _names.short(member.type.fullname) if isinstance(member, Instance) else ""


def can_be(type_: Type | None, names: Collection[str]) -> bool:
    return any(class_name(member) in names for member in members(type_))


def can_be_none(type_: Type | None) -> bool:
    return any(isinstance(member, NoneType) for member in members(type_))


def can_be_error(type_: Type | None) -> bool:
    return any(map(_is_error, members(type_)))


def is_error(type_: Type | None) -> bool:
    return can_be_error(type_) and all(map(_is_error, members(type_)))


def is_value_or_error(type_: Type | None) -> bool:
    """Unlike `Status` and `Error | None`, which have no value to be mistaken for."""
    return can_be_error(type_) and not all(
        isinstance(member, NoneType) or class_name(member) in _names.ERROR | _names.OK
        for member in members(type_)
    )


def can_be_exception(type_: Type | None) -> bool:
    return is_vague(type_) or _extends(type_, ["builtins.BaseException"])


def is_never(type_: Type | None) -> bool:
    proper = get_proper_type(type_)
    return isinstance(proper, UninhabitedType) and not proper.ambiguous


def is_awaitable(type_: Type | None) -> bool:
    return _extends(type_, _FUTURES) or can_be(type_, _names.STATUS_FUTURE)


def is_coroutine(type_: Type | None) -> bool:
    return _extends(type_, ["typing.Coroutine"])


def is_generator(type_: Type | None) -> bool:
    return _extends(type_, _GENERATORS)


def is_mapping(type_: Type | None) -> bool:
    return _extends(type_, ["typing.Mapping"])


def is_tuple(type_: Type | None) -> bool:
    return any(isinstance(member, TupleType) for member in members(type_))


def is_iterator(type_: Type | None) -> bool:
    return _extends(type_, _ITERATORS) and not can_be_error(type_)


def may_be_iterator(type_: Type | None) -> bool:
    return _extends(type_, _ITERABLES) and not _extends(type_, ["typing.Collection"])


def is_plain_iterable(type_: Type | None) -> bool:
    """Return whether this is `Iterator[T]`, `Iterable[T]` or an async one, and no subclass."""
    names = [member.type.fullname for member in members(type_) if isinstance(member, Instance)]
    return any(name in _ITERATORS + _ITERABLES for name in names)


def inherits(type_: Type | None, names: Collection[str]) -> bool:
    classes = [member.type for member in members(type_) if isinstance(member, Instance)]
    return any(_names.short(base.fullname) in names for each in classes for base in each.mro)


def has_values_beyond(type_: Type | None, classes: Collection[str]) -> bool:
    """Return whether failing a test for these classes leaves values among the errors."""
    for member in members(type_):
        instance = getattr(member, "partial_fallback", None) or getattr(member, "fallback", member)
        is_covered = _extends(instance, classes) or (can_be_none(member) and _NONE in classes)
        if not is_covered and not _is_error(member):
            return True
    return False


def contents(type_: Type | None) -> list[Type]:
    """Return what a future ends with, or what a standard container holds."""
    found: list[Type] = []
    for member in members(type_):
        if isinstance(member, TupleType):
            found += member.items
        elif isinstance(member, Instance) and member.args:
            if is_awaitable(member):
                found.append(member.args[-1])
            elif _extends(member, _ITERABLES) and _names.is_standard(class_name(member)):
                found += member.args[:1] if is_generator(member) else member.args
    return found


def holds(type_: Type | None, test: Callable[[Type | None], bool], depth: int = _DEEPEST) -> bool:
    """Return whether the type, or anything among its contents, passes `test`."""
    return test(type_) or (depth > 0 and any(holds(c, test, depth - 1) for c in contents(type_)))


def holds_error(type_: Type | None) -> bool:
    return mentions_error(type_) and holds(type_, _can_fail)


def logs_its_own_error(type_: Type | None) -> bool:
    """A `StatusFuture` does, if nothing reads it."""
    is_future = holds(type_, lambda each: can_be(each, _names.STATUS_FUTURE))
    return is_future and not can_be_error(type_)


def hides_error(type_: Type | None) -> bool:
    """Return whether an Error that is put here fits, and is then lost from sight."""
    return holds(type_, is_vague) and not mentions_error(type_) and not holds(type_, _is_generic)


def is_object(type_: Type | None) -> bool:
    return can_be(type_, ["builtins.object"])


def is_any(type_: Type | None) -> bool:
    return any(isinstance(member, AnyType) for member in members(type_))


def is_vague(type_: Type | None) -> bool:
    return is_object(type_) or is_any(type_)


def mentions_error(type_: Type | None, depth: int = 2 * _DEEPEST) -> bool:
    """Return whether Error stands anywhere in a type, but for the parameters of a function.

    This runs on every expression, and is written for speed.
    """
    parts: Sequence[Type | None]
    if type(type_) is Instance:
        if type_.type.fullname.startswith("statusor.") and _can_fail(type_):
            return True
        parts = type_.args
    elif type(type_) is CallableType:
        parts = [type_.ret_type]
    elif type(type_) is UnionType or type(type_) is TupleType or type(type_) is Overloaded:
        parts = type_.items
    elif type(type_) is TypeVarType:
        parts = [type_.upper_bound]
    elif type(type_) is TypeAliasType:
        # To expand `Json = int | list[Json] | dict[str, Json]` at every turn would take long.
        parts, depth = [get_proper_type(type_)], depth // 2 if type_.is_recursive else depth
    else:
        return False
    for part in parts if depth else ():  # noqa: SIM110
        if mentions_error(part, depth - 1):
            return True
    return False


def signatures(type_: Type | None) -> list[CallableType]:
    """Return the signatures of a function, or of an object's `__call__`."""
    found: list[CallableType] = []
    for member in members(type_):
        if isinstance(member, Instance) and (call := member.type.get_method("__call__")):
            found += signatures(call.type)
        elif isinstance(member, FunctionLike):
            found += member.items
    return found


def returns(type_: Type | None) -> list[Type]:
    """Return what a call can give. A `partial` or a cached function has that as its argument."""
    found = [signature.ret_type for signature in signatures(type_)]
    for member in members(type_):
        if found and isinstance(member, Instance) and _names.is_standard(class_name(member)):
            return list(member.args)
    return found


def entered(manager: Type | None) -> list[Type]:
    """Return what `with manager as x` can bind. A generic manager has that as its argument."""
    found: list[Type] = []
    for member in members(manager):
        if not isinstance(member, Instance):
            continue
        method = member.type.get("__enter__") or member.type.get("__aenter__")
        for result in returns(method.type) if method else []:
            outcome = contents(result)[0] if is_coroutine(result) else result
            found += member.args[:1] if _is_generic(outcome) else [outcome]
    return found


def returns_error(type_: Type | None) -> bool:
    return any(map(holds_error, returns(type_)))


def _is_generic(type_: Type | None) -> bool:
    return any(isinstance(member, TypeVarType) for member in members(type_))


def _can_fail(type_: Type | None) -> bool:
    return can_be_error(type_) or can_be(type_, _names.STATUS_FUTURE)


def _is_error(member: ProperType) -> bool:
    return class_name(member) in _names.ERROR


def _extends(type_: Type | None, bases: Collection[str]) -> bool:
    return any(
        isinstance(member, Instance) and any(map(member.type.has_base, bases))
        for member in members(type_)
    )
