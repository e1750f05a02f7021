"""Checked against the real libraries. The tests also run it, to show that each finding is true."""

from typing import Annotated

import fastapi
import flask
import pydantic
import stamina
import tenacity
from django.db import transaction
from fastapi import BackgroundTasks, Depends, FastAPI
from sqlalchemy import Connection, Engine, text
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_sessionmaker
from sqlalchemy.orm import Session, sessionmaker

from statusor import (
    OK,
    Status,
    StatusOr,
    assign_or_return,
    is_error,
    propagates,
    return_if_error,
    sees_errors,
    throws,
    unauthenticated_error,
    unavailable_error,
)

attempts: list[None] = []


def fail() -> Status:
    attempts.append(None)
    return unavailable_error("down")


def insert(database: Connection | Session) -> Status:
    database.execute(text("insert into moves values (1)"))
    return fail()


# SQLAlchemy


def engine_begin(engine: Engine) -> Status:
    with engine.begin() as connection:
        return insert(connection)  # error: error-commits


def connection_begin(engine: Engine) -> Status:
    with engine.connect() as connection, connection.begin():
        return insert(connection)  # error: error-commits


def maker_begin(engine: Engine) -> Status:
    with sessionmaker(engine).begin() as session:
        return insert(session)  # error: error-commits


def session_begin(engine: Engine) -> Status:
    with Session(engine) as session, session.begin():
        status = insert(session)  # error: error-commits
    return status


def bare_session(engine: Engine) -> Status:
    with Session(engine) as session:
        return insert(session)


def bare_maker(engine: Engine) -> Status:
    with sessionmaker(engine)() as session:
        return insert(session)


def bare_connection(engine: Engine) -> Status:
    with engine.connect() as connection:
        return insert(connection)


@propagates
def leaves_early(engine: Engine) -> None:
    with engine.begin() as connection:
        return_if_error(insert(connection))


async def in_asyncio(engine: AsyncEngine, which: int) -> Status:
    if which == 0:
        async with engine.begin():
            return fail()  # error: error-commits
    if which == 1:
        async with async_sessionmaker(engine).begin():
            return fail()  # error: error-commits
    if which == 2:
        async with AsyncSession(engine) as session, session.begin():
            return fail()  # error: error-commits
    async with engine.connect(), AsyncSession(engine):
        return fail()


# Django


def insert_in_django() -> Status:
    transaction.get_connection().cursor().execute("insert into moves values (1)")
    return fail()


@transaction.atomic  # error: error-unseen
@propagates
def atomic_decorator() -> None:
    return_if_error(insert_in_django())


@transaction.atomic(durable=True)  # error: error-unseen
def atomic_decorator_with_options() -> Status:
    return insert_in_django()


def atomic_block() -> Status:
    with transaction.atomic():
        return insert_in_django()  # error: error-commits


def atomic_marked_for_rollback() -> Status:
    with transaction.atomic():
        status = insert_in_django()
        if is_error(status):
            transaction.set_rollback(True)
        return status


@sees_errors(transaction.atomic)
def atomic_adapted() -> Status:
    return insert_in_django()


# Retries

thrice = tenacity.stop_after_attempt(3)


@tenacity.retry(stop=thrice)  # error: error-unseen
def tenacity_decorator() -> Status:
    return fail()


def tenacity_loop() -> Status:
    for attempt in tenacity.Retrying(stop=thrice):
        with attempt:
            return fail()  # error: error-unseen
    return OK


@stamina.retry(on=Exception, attempts=3, wait_max=0)  # error: error-unseen
def stamina_decorator() -> Status:
    return fail()


@sees_errors(tenacity.retry(stop=thrice, reraise=True))
def tenacity_adapted() -> Status:
    return fail()


@tenacity.retry(
    stop=thrice, retry=tenacity.retry_if_result(is_error), retry_error_callback=lambda _: OK
)
def tenacity_on_the_result() -> Status:
    return fail()


on_errors = tenacity.retry_if_result(is_error) | tenacity.retry_if_exception_type(OSError)


@tenacity.retry(stop=thrice, retry=on_errors, retry_error_callback=lambda _: fail())
def tenacity_on_a_named_condition() -> Status:
    return fail()


@tenacity.retry(stop=thrice, retry=tenacity.retry_if_exception_type())  # error: error-unseen
def tenacity_on_exceptions() -> Status:
    return fail()


# pydantic


@propagates
def check_size(size: int) -> int:
    return_if_error(fail())
    return size


class Accepts(pydantic.BaseModel):
    first: int
    second: Annotated[int, pydantic.AfterValidator(check_size)]  # error: error-unseen

    @pydantic.field_validator("first")  # error: error-unseen
    @classmethod
    @propagates
    def check(cls, size: int) -> int:
        return assign_or_return(check_size(size))


class Refuses(pydantic.BaseModel):
    first: int

    @pydantic.field_validator("first")
    @classmethod
    @throws
    @propagates
    def check(cls, size: int) -> int:
        return assign_or_return(check_size(size))


# Routes

app, router, site = FastAPI(), fastapi.APIRouter(), flask.Flask(__name__)


def auth() -> StatusOr[str]:
    return unauthenticated_error("no token")


@throws
def strict_auth() -> StatusOr[str]:
    return auth()


class RequireRole:
    def __call__(self) -> StatusOr[str]:
        return auth()


User = Annotated[str, Depends(auth)]  # error: error-unseen


@app.get("/default")
def by_default(user: str = Depends(auth)) -> str:  # error: error-unseen
    return "secret"


@app.get("/annotated")
def by_annotation(user: Annotated[str, fastapi.Depends(auth)]) -> str:  # error: error-unseen
    return "secret"


@app.get("/listed", dependencies=[Depends(auth)])  # error: error-unseen
def by_list(tasks: BackgroundTasks) -> str:
    tasks.add_task(fail)  # error: error-unseen
    return "secret"


@app.get("/strict")
@throws
def strictly(user: Annotated[str, Depends(strict_auth)]) -> StatusOr[str]:
    return auth()


@router.post("/", response_model=None)  # error: error-unseen
async def endpoint() -> StatusOr[str]:
    return auth()


site.add_url_rule("/", view_func=auth)  # type: ignore[arg-type]  # error: error-unseen
