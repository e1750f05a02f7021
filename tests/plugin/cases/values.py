"""Possible errors that are taken for values."""

# ruff: noqa: UP031, UP032

import asyncio
import csv
import json
import sqlite3
import sys
from collections.abc import Coroutine
from typing import Any

from library import authorize, fetch, find, name, save, steps, user

from statusor import (
    Error,
    Status,
    StatusOr,
    assign_or_return,
    collect,
    ignore_error,
    is_error,
    propagates,
)
from statusor.runtime import Scheduler


def compares() -> list[bool]:
    return [
        name() != "banned",  # error: unchecked-status
        0 == find(),  # error: unchecked-status
        name() not in ("banned", "guest"),  # error: unchecked-status
        save() is not None,  # error: unchecked-status
        isinstance(save(), Exception),  # error: unchecked-status
        all(save() for _ in "ab"),  # error: unchecked-status
        list(filter(None, steps())) == [],  # error: unchecked-status
        any([find(), find()]),  # error: unchecked-status
    ]


def formats() -> list[str]:
    return [
        str(name()),  # error: unchecked-status
        "user %s" % name(),  # error: unchecked-status
        "%s of %s" % (1, find()),  # error: unchecked-status
        "user {}".format(name()),  # error: unchecked-status
        "user {who}".format(who=name()),  # error: unchecked-status
        format(find()),  # error: unchecked-status
        f"{find()!r} for {name()}",  # error: unchecked-status
        "{!r} for {}".format(1, name()),  # error: unchecked-status
        "%r for %s" % (1, name()),  # error: unchecked-status
        ",".join(map(str, steps())),  # error: unchecked-status
    ]


def at_any_use(given: StatusOr[str], sizes: list[StatusOr[int]]) -> str:
    who = name()
    if is_error(who):
        print("no name", who)
    for size in sizes:
        if size:  # error: unchecked-status
            return f"/home/{given}"  # error: unchecked-status
    return f"/home/{who}"  # error: unchecked-status


class Session:
    who: StatusOr[str | None]

    @property
    def size(self) -> StatusOr[int]:
        return 1

    def is_open(self, others: dict[str, StatusOr[int]]) -> bool:
        if self.size == 0:  # error: unchecked-status
            return others["a"] != 0  # error: unchecked-status
        return self.who is not None  # error: unchecked-status


@propagates
def checks_on_one_path(flag: bool) -> str:
    who = name()
    if flag:
        assign_or_return(who)
    return f"{who}"  # error: unchecked-status


def store(value: object) -> None: ...
def spawn(job: Coroutine[Any, Any, Any]) -> None: ...


def hides(untyped: Any, rows: list[Any], fields: dict[str, object], db: sqlite3.Cursor) -> Any:
    json.dumps({"n": name()}, default=str)  # error: unchecked-status
    json.dumps({"n": [name()], "k": 1}, default=str)  # error: unchecked-status
    json.dumps([find() for _ in "ab"], default=str)  # error: unchecked-status
    db.execute("insert into users values (?)", (name(),))  # error: unchecked-status
    csv.writer(sys.stdout).writerow([1, name()])  # error: unchecked-status
    untyped.send(name())  # error: unchecked-status
    untyped.who = name()  # error: unchecked-status
    store(value=user())  # error: unchecked-status
    store(name() if rows else "")  # error: unchecked-status
    spawn(authorize())  # error: unchecked-status
    rows.append(save())  # error: unchecked-status
    fields["size"] = find()  # error: unchecked-status
    fields.update(size=find())  # error: unchecked-status
    mixed: dict[str, Any] = {"who": name(), "size": 1.5}  # error: unchecked-status
    vague: Any = find()  # error: unchecked-status
    untyped = find()  # error: unchecked-status
    print(mixed, vague, untyped + 1)
    return find()  # error: unchecked-status


@propagates
async def forgets_to_wait(scheduler: Scheduler) -> None:
    if is_error(authorize()):  # error: unchecked-status
        return
    task = asyncio.create_task(authorize())
    print(isinstance(task, Error))  # error: unchecked-status
    print(is_error(scheduler.submit(int)))  # error: unchecked-status
    print(assign_or_return(fetch()))  # error: unchecked-status
    print(collect([fetch(), fetch()]))  # error: unchecked-status
    ignore_error(authorize())  # error: unchecked-status
    print(1 if not authorize() else 2)  # error: unchecked-status


async def checks_the_container(statuses: list[Status]) -> None:
    print(is_error(statuses))  # error: unchecked-status
    print(is_error(await asyncio.gather(fetch(), fetch())))  # error: unchecked-status
    print(is_error(steps()))  # error: unchecked-status
    print(is_error(save))  # error: unchecked-status


def takes_none_for_failure(other: object) -> StatusOr[int]:
    size = find()
    if size is None:  # error: unchecked-status
        return 0
    print(find() if other else other)
    store(find() if other else other)  # error: unchecked-status
    return size


def matches_only_values() -> bool:
    match name():  # error: unchecked-status
        case "banned" | "guest":
            return False
        case _:
            return True
