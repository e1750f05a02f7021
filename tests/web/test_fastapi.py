"""FastAPI apps behind a real server."""

# ruff: noqa: B008  (`Depends` is meant for a default)

import asyncio
import itertools
import threading
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from functools import cache, partial, wraps
from typing import Annotated, Any

import fastapi
import httpx
import pytest
import sqlalchemy
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Security, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import APIKeyHeader, HTTPBearer
from pydantic import BaseModel

from statusor import (
    OK,
    Code,
    Error,
    Status,
    StatusError,
    StatusOr,
    catches,
    from_exception,
    not_found_error,
    propagates,
    return_error,
    return_if_error,
    throws,
    unauthenticated_error,
    value_or_throw,
)
from statusor.service import error_id
from statusor.testing import assert_error
from statusor_http import from_response
from statusor_http.fastapi import install

DENIED = unauthenticated_error("who are you?")
MISSING = not_found_error("no such user")
NEW_FASTAPI = hasattr(APIRouter, "frontend")


class User(BaseModel):
    name: str


def installed(**options):
    app = FastAPI(**options)
    install(app)
    return app


@pytest.fixture(scope="module")
def app():
    return installed()


@pytest.fixture(scope="module")
def client(serve, app):
    return serve(app)


@pytest.fixture(scope="module")
def route(app, client):
    """Add an endpoint to the running app, and give a function that calls it."""
    paths = (f"/{number}" for number in itertools.count())

    def add(endpoint, **options):
        app.get(path := next(paths), **options)(endpoint)
        return lambda **params: client.get(path, params=params)

    return add


def find(name: str) -> StatusOr[User]:
    return User(name=name) if name == "ann" else MISSING


async def find_async(name: str) -> "StatusOr[User]":
    return find(name)


@pytest.mark.parametrize("endpoint", [find, find_async])
def test_an_endpoint_under_throws_has_its_model(serve, fetch, endpoint):
    app = installed()
    app.get("/")(throws(endpoint))
    client = serve(app)
    assert client.get("/?name=ann").json() == {"name": "ann"}
    with fetch(f"{client.base_url}?name=bob") as response:
        assert (response.status_code, from_response(response)) == (404, MISSING)
    content = app.openapi()["paths"]["/"]["get"]["responses"]["200"]["content"]
    assert content["application/json"]["schema"] == {"$ref": "#/components/schemas/User"}


@pytest.mark.parametrize("model", [None, User, Any])
@pytest.mark.parametrize("endpoint", [find, find_async])
def test_an_endpoint_without_throws(route, endpoint, model):
    get = route(endpoint, response_model=model)
    assert get(name="ann").json() == {"name": "ann"}
    assert from_response(get(name="bob")) == MISSING


def test_an_endpoint_that_gives_a_status(route):
    @throws
    def delete(name: str) -> Status:
        return OK if name == "ann" else MISSING

    get = route(delete, status_code=204)
    assert [get(name=name).status_code for name in ("ann", "bob")] == [204, 404]


def check(key: str = ""):
    return "ann" if key == "open" else DENIED


async def check_async(key: str = ""):
    return check(key)


def yields(key: str = ""):
    yield check(key)


async def yields_async(key: str = ""):
    yield check(key)


def returns_before_it_yields(key: str = ""):
    if key != "open":
        return DENIED
    yield "ann"


@propagates
async def returns_early(key: str = ""):
    if key != "open":
        return_error(DENIED)
    yield "ann"


class Checks:
    def __call__(self, key: str = ""):
        return check(key)

    async def method(self, key: str = ""):
        return check(key)


class ChecksAsync:
    async def __call__(self, key: "Annotated[str, fastapi.Query()]" = ""):
        return check(key)


class Made:
    def __new__(cls, key: str = ""):
        return check(key)


def hidden(function, change=lambda result: result):
    return wraps(function)(lambda *args, **kwargs: change(function(*args, **kwargs)))


class YieldsBehindADecorator:
    @hidden
    def __call__(self, key: str = ""):
        yield check(key)


class YieldsAsyncBehindADecorator:
    @hidden
    async def __call__(self, key: str = ""):
        yield check(key)


DEPENDENCIES = {
    "plain": check,
    "async": check_async,
    "generator": yields,
    "async generator": yields_async,
    "generator that returns": returns_before_it_yields,
    "early return": returns_early,
    "throws": throws(check_async, raises={Code.UNAUTHENTICATED: KeyError}),
    "object": Checks(),
    "async object": ChecksAsync(),
    "method": Checks().method,
    "class": Made,
    "partial": partial(check_async),
    "partial generator": partial(yields),
    "partial object": partial(Checks().method),
    "decorated async": hidden(check_async),
    "task": hidden(check_async, asyncio.ensure_future),
    "cached": cache(check),
    "decorated generator": hidden(yields_async),
    "decorated generator object": YieldsBehindADecorator(),
    "decorated async generator object": YieldsAsyncBehindADecorator(),
    "partial decorated generator object": partial(YieldsBehindADecorator()),
    "nested": lambda user=Depends(check): "ann",
}
if NEW_FASTAPI:
    DEPENDENCIES["context manager"] = contextmanager(yields)
    DEPENDENCIES["async context manager"] = asynccontextmanager(yields_async)
    DEPENDENCIES["partial async object"] = partial(ChecksAsync())


@pytest.mark.parametrize("dependency", DEPENDENCIES.values(), ids=DEPENDENCIES)
def test_nobody_gets_past_a_dependency_that_fails(route, dependency):
    ran = []

    def endpoint(user=Depends(dependency)):
        return user

    later = Depends(lambda: ran.append(1))
    for get in (
        route(endpoint),
        route(lambda: "ann", dependencies=[Depends(dependency), later]),
        route(lambda: "ann", dependencies=[Security(dependency, scopes=["a"], use_cache=False)]),
    ):
        ran.clear()
        assert (from_response(get()), ran) == (DENIED, [])
        assert get(key="open").json() == "ann"


def test_wherever_a_dependency_is_declared(serve):
    def router(**options):
        made = APIRouter(**options)
        made.get("/")(lambda: "data")
        return made

    guard = {"dependencies": [Depends(check)]}
    app, outer, mounted, forgotten = FastAPI(), APIRouter(), installed(**guard), FastAPI(**guard)
    app.include_router(router(**guard), prefix="/router")
    app.include_router(router(), prefix="/included", **guard)
    outer.include_router(router(), prefix="/inner")
    app.include_router(outer, prefix="/outer", **guard)
    for name, each in ("mounted", mounted), ("forgotten", forgotten):
        each.include_router(router())
        app.mount(f"/{name}", each)
    install(app)
    client = serve(app)
    assert client.get("/forgotten/").status_code == 500
    app.include_router(router(**guard), prefix="/late")
    for path in "/router/", "/included/", "/outer/inner/", "/mounted/", "/late/":
        assert from_response(client.get(path)) == DENIED
        assert client.get(f"{path}?key=open").json() == "data"


def test_overrides_caching_and_the_schema_work_as_before(serve):
    def session():
        yield next(numbers)

    def user(number=Depends(session), key=Security(APIKeyHeader(name="key", auto_error=False))):
        return number

    def role():
        return "guest"

    numbers, app = itertools.count(), installed()
    app.get("/")(lambda a=Depends(session), b=Depends(user), c=Depends(role): [a, b, c])
    client = serve(app)
    assert client.get("/").json() == [0, 0, "guest"]
    assert app.openapi()["paths"]["/"]["get"]["security"] == [{"APIKeyHeader": []}]
    app.dependency_overrides[role] = DEPENDENCIES["nested"]
    assert client.get("/?key=open").json() == [1, 1, "ann"]
    assert from_response(client.get("/")) == DENIED
    app.dependency_overrides = {role: check_async}
    assert from_response(client.get("/")) == DENIED
    app.dependency_overrides = {}
    assert client.get("/").json() == [4, 4, "guest"]


def test_dependencies_that_never_fail_are_unchanged(route):
    def endpoint(
        user: Annotated[User, Depends()],
        credentials=Depends(HTTPBearer(auto_error=False)),
        lock=Depends(lambda: nullcontext("not entered")),
        items=Depends(lambda: iter([MISSING])),
    ):
        return [user.name, credentials, lock.enter_result, next(items).message]

    assert route(endpoint)(name="ann").json() == ["ann", None, "not entered", "no such user"]


@pytest.mark.parametrize("scope", ["request", "function"])
@pytest.mark.parametrize("decorate", [throws, lambda function: function])
def test_a_failed_request_leaves_no_row(route, tmp_path, decorate, scope, caplog):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db", poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("create table users (name text, password text unique)")
        connection.exec_driver_sql("insert into users values ('root', 'hunter2')")

    def transaction():
        with engine.begin() as connection:
            yield connection

    @catches(sqlalchemy.exc.IntegrityError, code=Code.ALREADY_EXISTS)
    def insert(connection, *row):
        connection.exec_driver_sql("insert into users values (?, ?)", row)

    @propagates
    def add(name: str, password: str, connection=Depends(transaction, scope=scope)):
        return_if_error(insert(connection, "first", None))
        return_if_error(insert(connection, name, password), "adding a user")
        return find(name)

    def names():
        with engine.connect() as connection:
            return connection.exec_driver_sql("select name from users").scalars().all()

    get = route(decorate(add))
    assert from_response(get(name="bob", password="x")) == MISSING
    response = get(name="ann", password="hunter2")
    assert names() == ["root"]
    assert (response.status_code, "hunter2" in response.text) == (409, False)
    assert_error(from_response(response), Code.ALREADY_EXISTS, r"^adding a user \(error id")
    [record] = [record for record in caplog.records if record.name == "statusor_http"]
    assert (record.error_id, "hunter2" in caplog.text) == (response.json()["error_id"], True)
    if scope == "function":  # or the commit comes after the response
        assert get(name="ann", password="x").status_code == 200
        assert names() == ["root", "first", "ann"]


def test_a_dependency_that_fails_as_it_ends(route):
    @propagates
    def commits():
        yield
        return_error(MISSING)

    get = route(lambda: "data", dependencies=[Depends(commits, scope="function")])
    assert from_response(get()) == MISSING


def test_an_exception_that_the_boundary_raised_keeps_its_code(route):
    taken = from_exception(ValueError("secret"), Code.ALREADY_EXISTS)

    async def fail():
        value_or_throw(taken)

    async def in_a_task_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    for endpoint in (
        lambda: value_or_throw(taken),
        lambda: value_or_throw(taken, {Code.ALREADY_EXISTS: KeyError}),
        in_a_task_group,
    ):
        response = route(endpoint)()
        assert (response.status_code, "secret" in response.text) == (409, False)


def test_a_stray_exception_is_a_500(route, stranger, caplog):
    stranger.answer = 404, {}, b""
    for endpoint in (
        lambda: open("/absent/secret"),  # noqa: SIM115
        lambda: httpx.get(f"{stranger.url}?secret", trust_env=False).raise_for_status(),
    ):
        response = route(endpoint)()
        error = assert_error(from_response(response), Code.UNKNOWN)
        [record] = [r for r in caplog.records if getattr(r, "error_id", "") == error_id(error)]
        assert "secret" in record.getMessage() and "secret" not in response.text


@pytest.mark.parametrize("model", [None, dict[str, Any]])
def test_an_error_inside_a_result_is_no_success(route, model):
    assert route(lambda: {"user": MISSING}, response_model=model)().status_code == 500


def test_fastapis_own_failures_are_unchanged(route):
    def teapot(count: int):
        raise HTTPException(418, "tea")

    get = route(teapot)
    assert (get().status_code, get(count=1).json()) == (422, {"detail": "tea"})


def test_a_stream_that_fails_is_broken_off(route, caplog):
    def chunks():
        yield b"a"
        yield MISSING

    def returns():
        yield "a"
        return MISSING

    async def items():
        yield "a"
        yield MISSING

    gets = [route(lambda: StreamingResponse(throws(chunks)()))]
    if NEW_FASTAPI:
        from fastapi.sse import EventSourceResponse

        gets += [route(returns), route(items), route(items, response_class=EventSourceResponse)]
    for get in gets:
        with pytest.raises(httpx.RemoteProtocolError):
            get()
    assert "no such user" in caplog.text


async def passes(request, call_next):
    return await call_next(request)


async def buffers(request, call_next):
    response = await call_next(request)
    return fastapi.Response(b"".join([chunk async for chunk in response.body_iterator]))


def behind(*middleware):
    app = installed()
    for each in middleware:
        app.middleware("http")(each)
    return app


@pytest.mark.parametrize("middleware", [[passes], [passes, passes], [buffers], [buffers, passes]])
def test_no_middleware_makes_a_failed_stream_whole(serve, middleware):
    endings = {
        "whole": lambda: b"b",
        "error": lambda: MISSING,
        "exception": lambda: {}["a"],
        "cancelled": lambda: from_exception(asyncio.CancelledError()),
    }

    @throws
    async def chunks(ending, count):
        for _ in range(count):
            yield b"a"
        yield endings[ending]()

    app = behind(*middleware)
    app.add_middleware(GZipMiddleware, minimum_size=1)
    app.get("/")(lambda ending, count=0: StreamingResponse(chunks(ending, int(count))))
    app.mount("/mounted", mounted := behind(passes))
    mounted.router.routes += app.routes[-2:-1]
    client = serve(app)
    for path, count, ending in itertools.product(["/", "/mounted/"], [0, 2], endings):
        url = f"{path}?ending={ending}&count={count}"
        if ending == "whole":
            assert client.get(url).text == "a" * count + "b"
        else:
            with suppress(httpx.RemoteProtocolError):
                assert client.get(url).is_error, url


def test_a_stream_that_a_middleware_fails_is_broken_off(serve):
    async def fails(request, call_next):
        await call_next(request)
        return StreamingResponse(map(value_or_throw, [b"a", MISSING]))

    with pytest.raises(httpx.RemoteProtocolError):
        serve(behind(fails, passes)).get("/")


def test_a_background_task_neither_delays_nor_breaks_a_stream(serve):
    def endpoint(tasks: fastapi.BackgroundTasks):
        tasks.add_task(lambda: received.wait(60) and value_or_throw(MISSING))
        return StreamingResponse(iter([b"a", b"b"]))

    app, received = behind(passes), threading.Event()
    app.get("/")(endpoint)
    assert serve(app).get("/", timeout=30).text == "ab"
    received.set()


CAUSES = {
    "handled": lambda: ValueError("secret"),
    "HTTPException": lambda: HTTPException(418, "secret"),
    "RequestValidationError": lambda: RequestValidationError([{"msg": "secret"}]),
    "CancelledError": lambda: asyncio.CancelledError("secret"),
    "SystemExit": lambda: SystemExit("secret"),
    "GeneratorExit": lambda: GeneratorExit("secret"),
}


@pytest.mark.parametrize("cause", CAUSES.values(), ids=CAUSES)
def test_no_handler_gets_an_error_by_its_cause_or_its_base_class(serve, cause):
    def fail():
        return from_exception(cause(), Code.ALREADY_EXISTS)

    async def throw(request: fastapi.Request):
        value_or_throw(shared)

    async def middleware(request, call_next):
        return await (throw if request.url.path == "/middleware" else call_next)(request)

    def transaction():
        try:
            yield
        except Exception:
            rolled_back.append(1)
            raise

    app, shared, rolled_back = behind(middleware), fail(), []
    for key in ValueError, RuntimeError, 418, Exception:
        app.add_exception_handler(key, lambda request, raised: JSONResponse(str(raised), 400))
    for name, each in {"returns": fail, "throws": throws(fail), "shared": throw}.items():
        app.get(f"/{name}", dependencies=[Depends(transaction)])(each)
    app.get("/dependency", dependencies=[Depends(throws(fail))])(lambda: "data")
    app.add_route("/starlette", throw)
    client = serve(app)
    for name in ("returns", "throws", "shared", "dependency", "starlette", "middleware") * 2:
        response = client.get(f"/{name}")
        assert (response.status_code, "secret" in response.text) == (409, False), name
    assert len(rolled_back) == 6


def test_a_handler_gets_a_class_that_was_chosen_for_it(serve):
    app, error = installed(), from_exception(ValueError("secret"), Code.NOT_FOUND)
    app.add_exception_handler(StatusError, lambda request, raised: JSONResponse(raised.code.name))
    chosen = {Code.NOT_FOUND: lambda error: HTTPException(410, "gone")}
    app.get("/chosen")(throws(raises=chosen)(lambda: error))
    app.get("/cause")(throws(lambda: error))
    client = serve(app)
    assert client.get("/chosen").json() == {"detail": "gone"}
    assert client.get("/cause").json() == "NOT_FOUND"


def test_middleware_and_the_apps_own_handlers(serve):
    app = FastAPI()
    app.add_middleware(CORSMiddleware, allow_origins=["*"])
    app.add_exception_handler(KeyError, lambda request, _: JSONResponse("mine", 410))
    install(app)

    @app.middleware("http")
    async def guard(request, call_next):
        value_or_throw(check(request.query_params.get("key")))
        return await call_next(request)

    app.get("/returns")(lambda: from_exception(KeyError(), Code.NOT_FOUND))
    app.get("/raises")(lambda: {}["a"])
    client = serve(app)
    response = client.get("/returns?key=open", headers={"Origin": "http://localhost"})
    assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (404, "*")
    assert client.get("/raises?key=open").json() == "mine"
    assert from_response(client.get("/returns")) == DENIED


def test_a_trusted_client(serve):
    install(app := FastAPI(), trace=True)
    app.get("/")(lambda: from_exception(KeyError("k")))
    error = from_response(serve(app).get("/"))
    assert (error, error.trace[0].function) == (Error(Code.UNKNOWN, "KeyError: 'k'"), "<lambda>")


def sent_by(app, scope, first_message):
    async def receive():
        return first_message

    async def send(message):
        sent.append(message)

    sent = []
    asyncio.run(app({"path": "/", "headers": [], "query_string": b""} | scope, receive, send))
    return sent


def test_a_websocket_is_refused():
    async def endpoint(socket: WebSocket):
        await socket.accept()

    app, connect = installed(), {"type": "websocket.connect"}
    app.websocket("/", dependencies=[Depends(check)])(endpoint)
    scope = {"type": "websocket", "extensions": {"websocket.http.response": {}}}
    start, _ = sent_by(app, scope, connect)
    assert (start["type"], start["status"]) == ("websocket.http.response.start", 401)
    with pytest.raises(StatusError, match="who are you"):
        sent_by(app, {"type": "websocket"}, connect)


if NEW_FASTAPI:

    def test_static_files_behind_a_dependency(serve, tmp_path):
        (tmp_path / "index.html").write_text("data")
        app = installed(dependencies=[Depends(check)])
        app.frontend("/", directory=tmp_path)
        client = serve(app)
        assert (from_response(client.get("/")), client.get("/?key=open").text) == (DENIED, "data")

    def test_an_app_whose_lifespan_dependency_fails_does_not_start():
        app = installed(dependencies=[Depends(lambda: MISSING, scope="lifespan")])
        with pytest.raises(StatusError, match="no such user"):
            sent_by(app, {"type": "lifespan", "state": {}}, {"type": "lifespan.startup"})


def test_install_refuses(app, client):
    with pytest.raises(TypeError, match="not APIRouter"):
        install(APIRouter())
    assert client.get("/absent").status_code == 404
    with pytest.raises(RuntimeError, match="before the application starts"):
        install(app)
