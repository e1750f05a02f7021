"""What the checker knows of other libraries, against the libraries themselves."""

import asyncio
import pkgutil
from pathlib import Path

import django
import httpx
import pytest
import sqlalchemy
import stamina
from django.conf import settings
from django.db import connection

from statusor import StatusError, is_error
from statusor.mypy._names import KNOWN
from support import expected_errors, load_module, reported_errors

APP = Path(__file__).parent / "frameworks/app.py"


def test_each_known_name_exists():
    assert len([pkgutil.resolve_name(name) for name in KNOWN]) > 100


def test_the_findings(project):
    project.configure(plugins="statusor.mypy")
    files = project.copy("frameworks/*.py")
    for front_end in "mypy", "statusor.mypy":
        assert reported_errors(project.output(front_end, ".")) == expected_errors(files)


def test_a_library_needs_no_types(project):
    project.configure(
        "[mypy-django.*,tenacity]", "follow_imports = skip", "follow_imports_for_stubs = True"
    )
    source = """\
import django.db.transaction
import tenacity as patience
from django.db import transaction
from django.db.transaction import atomic as all_or_nothing
from library import save
from statusor import Status

@all_or_nothing  # error: error-unseen
def first() -> Status:
    with transaction.atomic():
        return save()  # error: error-commits

@patience.retry()  # error: error-unseen
def second() -> Status:
    with django.db.transaction.atomic():
        return save()  # error: error-commits
"""
    project.copy("cases/library.py")
    path = project.write("app.py", source)
    assert reported_errors(project.output("statusor.mypy", "app.py")) == expected_errors([path])


def test_statusors_other_functions(project):
    skipped = "[mypy-torch.*,httpx,requests,fastapi.*,starlette.*,google.*]"
    project.configure(skipped, "follow_imports = skip", "follow_imports_for_stubs = True")
    source = """\
from typing import Any
from library import save
from statusor import Code, Error, intercept, is_error
from statusor_http import from_response
from statusor_ranks import agree

def drops(error: Error, detail: Any, response: Any) -> None:
    error.with_detail(detail)  # error: unused-status
    error.with_message("no")  # error: unused-status
    error.redacted()  # error: unused-status
    Error.received(Code.INTERNAL, "no")  # error: unused-status
    error.detail(int)
    agree(save())  # error: unused-status
    from_response(response)  # error: unused-status
    print(is_error(agree(from_response(response))), intercept(save, print))
"""
    project.copy("cases/library.py")
    path = project.write("app.py", source)
    assert reported_errors(project.output("statusor.mypy", "app.py")) == expected_errors([path])


# That what is reported does go wrong, and what is not reported does not


@pytest.fixture(scope="module")
def app():
    if not settings.configured:
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        settings.configure(DATABASES={"default": database})
        django.setup()
    return load_module(APP)


def is_reported(function):
    """Return whether the paragraph that defines a function has a marked line."""
    (paragraph,) = [each for each in APP.read_text().split("\n\n") if f"def {function}(" in each]
    return "# error:" in paragraph


@pytest.mark.parametrize(
    "function",
    [
        "engine_begin",
        "connection_begin",
        "maker_begin",
        "session_begin",
        "bare_session",
        "bare_maker",
        "bare_connection",
        "leaves_early",
    ],
)
def test_sqlalchemy_commits_just_where_it_is_reported(app, function, tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db", poolclass=sqlalchemy.NullPool)
    with engine.begin() as database:
        database.exec_driver_sql("create table moves (amount)")
    assert is_error(getattr(app, function)(engine))
    with engine.connect() as database:
        rows = database.exec_driver_sql("select * from moves").all()
    assert bool(rows) == is_reported(function)


@pytest.mark.parametrize(
    "function",
    [
        "atomic_decorator",
        "atomic_decorator_with_options",
        "atomic_block",
        "atomic_marked_for_rollback",
        "atomic_adapted",
    ],
)
def test_django_commits_just_where_it_is_reported(app, function):
    with connection.cursor() as cursor:
        cursor.execute("drop table if exists moves")
        cursor.execute("create table moves (amount)")
        assert is_error(getattr(app, function)())
        assert bool(cursor.execute("select * from moves").fetchall()) == is_reported(function)


@pytest.mark.parametrize(
    "function",
    [
        "tenacity_decorator",
        "tenacity_loop",
        "stamina_decorator",
        "tenacity_adapted",
        "tenacity_on_the_result",
    ],
)
def test_retries_stop_just_where_it_is_reported(app, function):
    assert stamina.is_active()
    app.attempts.clear()
    getattr(app, function)()
    assert len(app.attempts) == (1 if is_reported(function) else 3)


def test_a_validator_accepts_an_error_unless_it_throws(app):
    model = app.Accepts(first=1, second=2)
    assert is_error(model.first) and is_error(model.second)
    with pytest.raises(StatusError):
        app.Refuses(first=1)


def test_a_dependency_lets_anyone_in_unless_it_throws(app):
    async def get(path):
        transport = httpx.ASGITransport(app.app, raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await client.get(path)

    for path in "/default", "/annotated", "/listed":
        assert asyncio.run(get(path)).json() == "secret"
    assert asyncio.run(get("/strict")).status_code == 500
