"""Read by mypy, pyright, ty and pyrefly. A line that ends in `# refused` must be an error."""

import functools
import json
from collections.abc import AsyncGenerator, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TextIO, assert_type

import torch
from numpy.typing import NDArray

from statusor import (
    OK,
    Code,
    Error,
    OkStatus,
    Status,
    StatusOr,
    aio,
    assign_or_return,
    catches,
    collect,
    first_error,
    is_error,
    not_found_error,
    partition,
    propagates,
    raised_error,
    return_error,
    return_if_error,
    sees_errors,
    throw_if_error,
    throws,
    value_or,
    value_or_throw,
)
from statusor.runtime import Promise, Scheduler, StatusFuture, SupportsSubmit, TaskGraph
from statusor.testing import assert_error, assert_ok
from statusor_dask import DaskScheduler
from statusor_device import Buffer, HostDevice, data_to_tensors, to_tensor, to_tensors


def find(name: str) -> StatusOr[int]:
    return len(name) if name else not_found_error("no name")


def save() -> Status:
    return OK


async def save_later() -> Status:
    return OK


def narrowing(result: StatusOr[int], status: Status) -> None:
    print(result + 1)  # refused
    print(result.message)  # refused
    if is_error(result):
        assert_type(result, Error)
    else:
        assert_type(result, int)
    if not isinstance(status, Error):
        assert_type(status, OkStatus)
    match find("a"):
        case Error(Code.NOT_FOUND, message):
            assert_type(message, str)
        case _:
            pass


def truth_does_not_narrow() -> int:
    return find("a") or 1  # refused


def helpers() -> None:
    assert_type(value_or(find("a"), None), int | None)
    assert_type(value_or(find("a"), None, on=Code.NOT_FOUND), int | Error | None)
    assert_type(collect([find("a")]), list[int] | Error)
    assert_type(value_or_throw(collect([find("a")])), list[int])
    assert_type(value_or_throw(find("a"), raises={Code.NOT_FOUND: KeyError}), int)
    assert_type(partition([find("a")]), tuple[list[int], list[Error]])
    assert_type(first_error(save(), None), Status)
    assert_type(assert_ok(find("a")), int)
    assert_type(assert_error(find(""), Code.NOT_FOUND), Error)
    first_error([save()])  # refused
    throw_if_error(find("a"))  # refused
    throw_if_error(save_later())  # refused
    not_found_error(404)  # refused
    not_found_error("a").message = "b"  # refused


@propagates
def size(name: str) -> int:
    return_if_error(save(), lambda: name, code=Code.INTERNAL)
    return_if_error(find(name))  # refused
    value = assign_or_return(find(name), "sizing")
    assert_type(value, int)
    if value:
        return value
    return_error(not_found_error("empty"))


@propagates
async def size_later(name: str) -> StatusOr[int]:
    return assign_or_return(find(name))


@propagates
def sizes() -> Generator[int]:
    yield assign_or_return(find("a"))


@catches(OSError)
async def sizes_later() -> AsyncGenerator[int]:
    yield 1


@catches(OSError)
def opened(path: str) -> TextIO:
    return open(path)


@catches(OSError)
def numbers() -> Iterator[int]:
    return iter([1])


@catches(ValueError)
def parse(text: str) -> StatusOr[Any]:
    return json.loads(text)


@catches(ValueError)
def parse_bare(text: str) -> Any:
    return json.loads(text)


@catches(ValueError)
async def parse_later(text: str) -> Any:
    return json.loads(text)


class Store:
    @propagates
    def get(self, name: str) -> int:
        return assign_or_return(find(name))

    @classmethod
    @propagates
    def make(cls) -> str:
        return "store"

    @throws
    def flush(self) -> Status:
        return OK


async def widened() -> None:
    assert_type(size("a"), int | Error)
    assert_type(await size_later("a"), int | Error)
    assert_type(sizes(), Generator[int | Error])
    assert_type(sizes_later(), AsyncGenerator[int | Error])
    assert_type(opened("a"), TextIO | Error)
    assert_type(numbers(), Iterator[int] | Error)
    assert_type(Store().get("a"), int | Error)
    assert_type(Store.make(), str | Error)
    assert_type(parse("1"), Any | Error)
    assert_type(await parse_later("1"), Any | Error)
    # A bare Any may stay Any, but it never turns into a coroutine.
    print(value_or_throw(parse_bare("{}"))["key"])
    print(value_or_throw(catches(ValueError)(json.loads)("{}"))["key"])
    print(size(1))  # refused


@throws
def must_size(name: str) -> StatusOr[int]:
    return find(name)


@throws(raises={Code.NOT_FOUND: KeyError})
@propagates
async def must_size_later(name: str) -> int:
    return assign_or_return(find(name))


@throws
async def must_save_later() -> Status:
    return OK


@throws
@propagates
def must_sizes() -> Generator[int]:
    yield assign_or_return(find("a"))


@throws
async def must_sizes_later() -> AsyncGenerator[StatusOr[int]]:
    yield find("a")


@throws
@catches(ValueError)
def must_parse(text: str) -> Any:
    return json.loads(text)


@throws
def must_load(text: str) -> Any:
    return json.loads(text)


@throws
async def must_echo_later(value: Any) -> StatusOr[int]:
    return int(value)


@throws
@propagates
async def must_flush_later(value: Any) -> Status:
    return OK


@throws
async def must_parse_later(text: str) -> StatusOr[Any]:
    return json.loads(text)


@throws
@propagates
def must_repeat(value: Any) -> Generator[dict[str, Any]]:
    yield {"value": value}


async def narrowed() -> None:
    assert_type(must_size("a"), int)
    assert_type(await must_size_later("a"), int)
    assert_type(await must_save_later(), None)
    assert_type(must_sizes(), Generator[int])
    assert_type(must_sizes_later(), AsyncGenerator[int])
    assert_type(Store().flush(), None)
    print(must_parse("{}")["key"], must_load("{}")["key"])
    print((await must_parse_later("{}"))["key"])
    assert_type(await must_echo_later(1), int)
    assert_type(await must_flush_later(1), None)
    assert_type(must_repeat(1), Generator[dict[str, Any]])


@dataclass
class Shard:
    name: str


def details(error: Error, exception: Exception) -> None:
    assert_type(error.with_detail(Shard("a")).with_message("text").redacted(), Error)
    assert_type(error.detail(Shard), Shard | None)
    assert_type(Error.received(Code.NOT_FOUND, "text"), Error)
    assert_type(raised_error(exception), Error | None)
    print(error.detail(Shard).name)  # refused
    error.with_message(404)  # refused


@sees_errors(functools.cache)
def cached(name: str) -> StatusOr[int]:
    return find(name)


class Cache:
    @sees_errors(functools.lru_cache(maxsize=1))
    @propagates
    async def get(self, name: str) -> int:
        return assign_or_return(find(name))


async def types_are_kept() -> None:
    assert_type(cached("a"), int | Error)
    assert_type(await Cache().get("a"), int | Error)
    print(cached(1))  # refused


def finished() -> StatusFuture[int]:
    return Promise[int]().future


async def concurrency(threads: Scheduler, cluster: DaskScheduler) -> list[SupportsSubmit]:
    assert_type(await aio.gather(size_later("a"), size_later("b")), list[int] | Error)
    assert_type(threads.submit(find, "a"), StatusFuture[int])
    assert_type(threads.submit(finished), StatusFuture[int])
    assert_type(cluster.submit(find, "a").result(), int | Error)
    assert_type(await finished(), int | Error)
    assert_type(TaskGraph().run(threads), Status)
    Promise[int]().set("one")  # refused
    threads.poison("step", OK)  # refused
    return [threads, cluster]


def devices(device: HostDevice, handles: list[torch.Tensor]) -> None:
    assert_type(device.put(1), Buffer | Error)
    assert_type(data_to_tensors(handles), list[NDArray[Any]] | Error)
    assert_type(data_to_tensors(handles, to="torch"), list[torch.Tensor] | Error)
    assert_type(to_tensors(handles, ["int32"]), list[NDArray[Any]])
    assert_type(to_tensor(handles[0], to="torch"), torch.Tensor)
    device.execute(sum, device.put(1))  # refused
    to_tensors(handles, to="jax")  # refused
