"""Typed details as payloads: protobuf messages, and dataclasses of JSON's types."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")


def encode(detail: Any) -> tuple[str, bytes]:
    """Return the payload's key and its bytes."""
    if isinstance(detail, type):
        raise TypeError(f"a detail is an instance, not the class {detail.__name__}")
    cls: type = type(detail)
    key = _key(cls)
    if not dataclasses.is_dataclass(cls):
        return key, detail.SerializeToString(deterministic=True)
    read = _reader(cls)
    try:
        text = _ENCODER.encode(detail)
        # Otherwise `detail` would give None or another value, far from the mistake.
        if (loaded := read(json.loads(text))) != detail and repr(loaded) != repr(detail):
            raise TypeError(f"JSON would turn it into {loaded!r:.200}")
    except (TypeError, ValueError) as problem:
        raise TypeError(f"this {cls.__name__} cannot be a detail: {problem}") from None
    return key, text.encode()


def decode(payloads: Mapping[str, bytes], cls: type[T]) -> T | None:
    """Return the detail of this class, or None if there is none or its bytes are junk."""
    key = _key(cls)
    read = _reader(cls) if dataclasses.is_dataclass(cls) else None
    if (data := payloads.get(key)) is None:
        return None
    try:
        detail: T = read(json.loads(data)) if read else cls.FromString(data)  # type: ignore[attr-defined]
    except Exception:  # protobuf's DecodeError, or whatever a `__post_init__` raises
        return None
    return detail


def _key(cls: Any) -> str:
    if isinstance(cls, type) and dataclasses.is_dataclass(cls):
        if isinstance(url := getattr(cls, "type_url", None), str):
            return url
        # A spawned process knows its parent's `__main__` by another name.
        return f"python/{cls.__module__.replace('__mp_main__', '__main__')}.{cls.__qualname__}"
    if isinstance(cls, type) and hasattr(cls, "FromString") and hasattr(cls, "DESCRIPTOR"):
        return f"type.googleapis.com/{cls.DESCRIPTOR.full_name}"
    raise TypeError(f"a detail is a protobuf message or a dataclass, not {cls!r}")


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if not dataclasses.is_dataclass(value):
        raise TypeError(f"JSON has no {type(value).__name__}")
    fields = dataclasses.fields(value)
    return {field.name: getattr(value, field.name) for field in fields if field.init}


_ENCODER = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":"))


@lru_cache(maxsize=256)
def _reader(hint: Any) -> Callable[[Any], Any]:
    """Return a function that makes a `hint` from parsed JSON, and raises TypeError on a misfit."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any or hint is object:
        return lambda value: value
    if hint is float:
        return lambda value: _expect(value, float, int)
    if hint in (str, int, bool, NoneType):
        return lambda value: _expect(value, hint)
    if origin is Literal:
        return lambda value: arguments[arguments.index(value)]
    if origin is Union or origin is UnionType:
        return _union_reader([_reader(argument) for argument in arguments])
    if origin is list or (origin is tuple and arguments[1:] == (...,)):
        item = _reader(arguments[0] if arguments else Any)
        return lambda value: origin(map(item, _expect(value, list)))
    if origin is dict and arguments[:1] in ((), (str,)):
        item = _reader(arguments[1] if arguments else Any)
        return lambda value: {key: item(each) for key, each in _expect(value, dict).items()}
    if isinstance(hint, type) and issubclass(hint, Enum):
        return hint
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _dataclass_reader(hint)
    raise TypeError(f"a detail holds only JSON's types, not {hint!r}")


def _dataclass_reader(cls: Any) -> Callable[[Any], Any]:
    hints = get_type_hints(cls)
    names = [field.name for field in dataclasses.fields(cls) if field.init]

    def read(value: object) -> object:
        stored, fields = _expect(value, dict), {}
        for name in names:  # others are left out, so that a newer sender may add some
            try:
                if name in stored:
                    fields[name] = _reader(hints[name])(stored[name])
            except TypeError as problem:
                raise TypeError(f"{name}: {problem}") from None
        return cls(**fields)

    return read


def _union_reader(readers: list[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    def read(value: Any) -> object:
        fits = []
        for reader in readers:
            with suppress(TypeError, ValueError):
                fits.append(reader(value))
        if not fits:
            raise TypeError(f"no member of the union fits this {type(value).__name__}")
        # Of two dataclasses that both fit, the one with just these fields is meant.
        exact = [
            f for f in fits if dataclasses.is_dataclass(f) and _plain(f).keys() == value.keys()
        ]
        return (exact or fits)[0]

    return read


def _expect(value: object, *classes: type) -> Any:
    if type(value) not in classes:
        raise TypeError(f"expected {classes[0].__name__}, got {type(value).__name__}")
    return value
