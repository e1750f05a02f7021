"""mypy's own plugin and pydantic's keep working behind the catch-all hooks."""

import functools
from typing import TypedDict, assert_type

import pydantic
from library import read


class Row(TypedDict, total=False):
    size: int


class Model(pydantic.BaseModel):
    size: int


def add(a: int, b: int) -> int:
    return a + b


def use(row: Row) -> None:
    assert_type(row.get("size"), int | None)
    functools.partial(add, 1)("two")  # error: arg-type
    Model.model_construct()  # error: call-arg
    read(1.5)  # error: call-overload
