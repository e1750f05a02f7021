"""The tools that show a traceback show where the error was made."""

import io
import logging
import subprocess
import sys

import pytest
import sentry_sdk
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from rich.console import Console
from rich.traceback import Traceback
from sentry_sdk.transport import Transport

from statusor import StatusError, assign_or_return, not_found_error, propagates, value_or_throw
from support import thrown

ORIGIN = "return not_found_error(name)"


def find(name):
    return not_found_error(name)


@propagates
def load():
    return assign_or_return(find("shard"), "loading")


def test_logging(caplog):
    logging.getLogger().error("raised", exc_info=thrown(load()))
    logging.getLogger().error("returned", exc_info=StatusError(load()))
    assert caplog.text.count(f"in find\n    {ORIGIN}\nstatusor.StatusError: NOT_FOUND") == 2


def test_rich():
    exception = thrown(load())
    console = Console(file=io.StringIO(), width=200)
    console.print(Traceback.from_exception(StatusError, exception, exception.__traceback__))
    assert "in find" in console.file.getvalue() and ORIGIN in console.file.getvalue()


def test_sentry():
    events = []

    class Recording(Transport):
        def capture_envelope(self, envelope):
            events.append(envelope.get_event())

    client = sentry_sdk.Client(
        dsn="http://key@127.0.0.1/1", transport=Recording, default_integrations=False
    )
    with sentry_sdk.new_scope() as scope:
        scope.set_client(client)
        scope.capture_exception(thrown(load()))
    client.close()
    (exception,) = events[0]["exception"]["values"]
    *_, middle, origin = exception["stacktrace"]["frames"]
    assert (middle["function"], origin["function"]) == ("load", "find")
    assert origin["module"] == __name__
    assert (origin["abs_path"], origin["context_line"].strip()) == (__file__, ORIGIN)


def test_opentelemetry():
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    with pytest.raises(StatusError), provider.get_tracer(__name__).start_as_current_span("load"):
        value_or_throw(load())
    (span,) = exporter.get_finished_spans()
    assert f"in find\n    {ORIGIN}" in span.events[0].attributes["exception.stacktrace"]


def test_pytest(tmp_path):
    (tmp_path / "test_it.py").write_text(
        f"from statusor import *\ndef find(name):\n    {ORIGIN}\n"
        "def test_it():\n    value_or_throw(find('shard'))\n"
    )
    command = [sys.executable, "-m", "pytest", "--showlocals", "test_it.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert f">   {ORIGIN}" in printed.replace(">       ", ">   ")
    assert "test_it.py:3: StatusError" in printed
