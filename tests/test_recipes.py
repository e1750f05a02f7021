"""The recipes of the manual, as they stand there, Sentry, and the checkpoint loader."""

import re
import subprocess
import sys
import textwrap

from support import ROOT, output_of


def check(heading, checks):
    """Run a recipe's code, and then `checks`, in a process of their own."""
    page = (ROOT / "docs/recipes.md").read_text()
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    recipe = "".join(re.findall(r"^```python\n(.*?)^```", section, re.M | re.S))
    assert output_of(f"{recipe}{textwrap.dedent(checks)}\nprint('done')").endswith("done")


def test_the_cache():
    check(
        "A cache",
        """
        assert address_of.cache_info()[:2] == (1, 2)
        address_of.cache_clear()
        lookups.append(down := unavailable_error("down"))
        assert address_of("store") is down
        assert address_of.cache_info().currsize == 0
        """,
    )


def test_stamina():
    check(
        "Retries with stamina",
        """
        import asyncio, httpx
        from google.rpc.error_details_pb2 import RetryInfo
        from statusor import not_found_error
        from statusor_http import from_response

        waits = []
        hook = lambda retry: waits.append(round(retry.wait_for, 6))
        stamina.instrumentation.set_on_retry_hooks([hook])
        by_grpc = unavailable_error("a").with_detail(RetryInfo(retry_delay={"nanos": 20_000_000}))
        by_http = from_response(httpx.Response(503, headers={"Retry-After": "0.03"}))
        answers[:] = by_grpc, by_http, (last := unavailable_error("last")), b"too late"
        assert download() is last and waits == [0.02, 0.03]

        answers[:] = (missing := not_found_error("no")), b"not retried"
        assert download() is missing and len(waits) == 2

        @sees_errors(stamina.retry(on=when_unavailable, wait_max=0.001))
        async def download_async():
            return answers.pop(0)

        answers[:] = last, b"weights"
        assert asyncio.run(download_async()) == b"weights" and waits[2:] == [0.001]
        """,
    )


def test_opentelemetry():
    check(
        "An OpenTelemetry span",
        """
        [event] = span.events
        assert ", in load" in event.attributes["exception.stacktrace"]

        @sees_errors(tracer.start_as_current_span("sync"))
        def give(result):
            return result

        assert (give(1), give(missing := not_found_error("x"))) == (1, missing)
        codes = [span.status.status_code.name for span in exporter.get_finished_spans()]
        assert codes == ["ERROR", "UNSET", "ERROR"]
        """,
    )


def test_django():
    check(
        "Django",
        """
        import asyncio, pytest
        from django.core.exceptions import PermissionDenied
        from django.http import Http404, StreamingHttpResponse
        from django.test import AsyncClient
        from statusor import StatusError, from_exception, not_found_error, throws, value_or_throw
        from statusor_http import from_response

        def users():
            return [name for name, in connection.cursor().execute("select * from users")]

        assert add_users(["bob", "ann"]).code is Code.ALREADY_EXISTS and users() == ["ann"]
        error = from_response(Client().post("/users", {"name": ["bob", "ann"]}))
        assert error.message.startswith("signing up (error id") and users() == ["ann"]

        @throws
        def fails_later(request):
            assert add_users(["eve"]) == 1
            return not_found_error("no team")

        def absent(request):
            raise Http404

        urlpatterns += [path("later", fails_later), path("absent", absent)]
        connection.settings_dict["ATOMIC_REQUESTS"] = True
        assert from_response(Client().get("/later")) == not_found_error("no team")
        assert users() == ["ann"]
        assert Client().get("/absent").status_code == 404

        def thrown(request):
            assert add_users(["eve"]) == 1
            value_or_throw(error, raises)

        @raising
        async def later(request):
            value_or_throw(error)

        urlpatterns += [path("throws", throws(thrown)), path("raising", raising(thrown))]
        urlpatterns += [path("async", transaction.non_atomic_requests(later))]
        settings.ALLOWED_HOSTS, raises = ["testserver"], None
        for cls in Http404, PermissionDenied, asyncio.CancelledError, SystemExit:
            error = from_exception(cls("secret"), Code.ALREADY_EXISTS)
            responses = [Client().get("/raising"), asyncio.run(AsyncClient().get("/async"))]
            responses += [Client().get("/throws")] if issubclass(cls, Exception) else []
            assert {(r.status_code, b"secret" in r.content) for r in responses} == {(409, False)}
        raises = {Code.ALREADY_EXISTS: Http404}
        assert Client().get("/raising").status_code == 404 and users() == ["ann"]

        chunks = raising(lambda: (yield from [b"a", error]))
        urlpatterns.append(path("stream", lambda request: StreamingHttpResponse(chunks())))
        with pytest.raises(StatusError):
            Client().get("/stream").getvalue()
        """,
    )


def test_flask():
    check(
        "Flask",
        """
        import asyncio
        from werkzeug.exceptions import BadRequest, Gone
        from statusor import Code, from_exception, value_or_throw

        app._got_first_request = False  # or the recipe's requests would have ended the setup
        for cls in ValueError, RuntimeError, 400:
            app.register_error_handler(cls, lambda exception: (str(exception), 400))
        (part := flask.Blueprint("part", __name__)).register_error_handler(Exception, str)

        def fail():
            return error

        async def fail_later():
            value_or_throw(error)

        views = fail, throws(fail), fail_later
        for number, view in enumerate(views):
            app.add_url_rule(f"/{number}", str(number), view)
        part.add_url_rule("/3", "3", throws(fail))
        app.register_blueprint(part)
        app.before_request(lambda: OK)  # which must not skip the next hook
        app.before_request(lambda: fail() if flask.request.path == "/4" else OK)
        app.add_url_rule("/chosen", "chosen", throws(raises={Code.ABORTED: Gone})(fail))

        def get(path):
            return app.test_client().get(path, headers={"Key": "k"})

        assert get("/shards/embed").json == {"bytes": 3}
        assert get("/shards/head").content_type == "application/problem+json"
        assert (get("/absent").status_code, get("/absent").mimetype) == (404, "text/html")

        app.view_functions["shard"] = lambda name: open("/absent/secret")
        stray = get("/shards/a")
        assert stray.status_code == 500 and stray.json["error_id"] and "secret" not in stray.text
        app.view_functions["shard"] = shard.__wrapped__  # with no @throws, it is the same
        assert get("/shards/head").status_code == 404

        for cls in ValueError, BadRequest, Gone, asyncio.CancelledError, SystemExit:
            error = from_exception(cls("secret"), Code.ABORTED)
            responses = [get(f"/{number}") for number in range(5)]
            assert {(r.status_code, "secret" in r.text) for r in responses} == {(409, False)}
        assert get("/chosen").status_code == 410
        """,
    )


def test_sentry_gets_the_error_that_was_withheld_and_its_id():
    output = output_of("""
        import fastapi, logging, sentry_sdk
        from fastapi.testclient import TestClient
        from sentry_sdk.integrations.logging import LoggingIntegration
        from statusor import from_exception
        from statusor_http.fastapi import install

        class Keeps(sentry_sdk.transport.Transport):
            def capture_envelope(self, envelope):
                events.append(envelope.get_event())

        events, router = [], fastapi.APIRouter()
        errors = LoggingIntegration(level=None, event_level=logging.ERROR)
        sentry_sdk.init("http://key@127.0.0.1/1", transport=Keeps, integrations=[errors])
        install(app := fastapi.FastAPI())
        router.get("/")(lambda: from_exception(KeyError("secret")))
        app.include_router(router)
        name = TestClient(app).get("/").json()["error_id"]
        [event] = filter(None, events)
        print(event["extra"]["error_id"] == name, [e["type"] for e in event["exception"]["values"]])
    """)
    assert output == "True ['KeyError', 'StatusError']"


def test_the_checkpoint_loader(tmp_path):
    command = [sys.executable, ROOT / "examples/checkpoint_loader.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    assert [line.split()[:3] for line in done.stdout.splitlines()] == [
        ["cached", "200", '["embed","head"]'],
        ["archived", "200", '["embed","head"]'],
        ["absent", "404", "NOT_FOUND:"],
        ["..", "400", "INVALID_ARGUMENT:"],
        ["corrupt", "500", "DATA_LOSS:"],
        ["partial", "500", "DATA_LOSS:"],
        ["garbled", "500", "DATA_LOSS:"],
        ["huge", "429", "RESOURCE_EXHAUSTED:"],
        ["offline", "503", "UNAVAILABLE:"],
    ]
    [name] = re.findall(r"error id \w+", done.stdout)
    assert re.search(f"{name}.*JSONDecodeError", done.stderr) and "in stream_shards" in done.stderr
    assert "JSONDecodeError" not in done.stdout and "stream_shards" not in done.stdout
