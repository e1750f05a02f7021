"""What a client is told, and what is logged."""

import logging

import pytest

from statusor import (
    OK,
    Code,
    Error,
    from_exception,
    internal_error,
    not_found_error,
    value_or_throw,
)
from statusor.service import error_id, for_client

LOGGER = logging.getLogger("test")
CAPTURED = from_exception(FileNotFoundError(2, "secret"))


def test_an_error_of_our_own_is_sent_as_it_is_and_not_logged(caplog):
    error = not_found_error("no shard").with_payload("a", b"b").with_context("loading")
    shown = for_client(error, LOGGER)
    assert (shown, shown.trace, error_id(shown), caplog.records) == (error, (), None, [])


def test_the_trace_of_the_servers_own_fault_is_logged(caplog):
    error = internal_error("impossible")
    assert for_client(error, LOGGER) == error
    [record] = caplog.records
    assert (record.levelno, record.error_id) == (logging.ERROR, None)
    assert "in test_the_trace_of_the_servers_own_fault_is_logged" in caplog.text


@pytest.mark.parametrize(
    ("error", "code", "text", "level"),
    [
        (CAPTURED, Code.NOT_FOUND, "the server has logged it", "WARNING"),
        (CAPTURED.with_context("loading"), Code.NOT_FOUND, "loading", "WARNING"),
        (CAPTURED.with_message("no shard"), Code.NOT_FOUND, "no shard", "WARNING"),
        (Error.received(Code.UNAUTHENTICATED, "secret").with_context("a"), 13, "a", "ERROR"),
        (Error.received(14, payloads={"a": b"secret"}).with_context("a"), 14, "a", "ERROR"),
        (FileNotFoundError(2, "secret"), Code.UNKNOWN, "the server has logged it", "ERROR"),
    ],
)
def test_what_is_withheld_is_logged_under_the_clients_id(error, code, text, level, caplog):
    shown = for_client(error, LOGGER)
    [record] = caplog.records
    assert shown == Error(code, f"{text} (error id {record.error_id})")
    assert error_id(shown.with_context("calling")) == record.error_id
    assert record.error_id in record.getMessage() and "secret" in caplog.text
    assert record.levelname == level
    assert error_id(for_client(error, LOGGER)) != record.error_id


def test_an_exception_that_the_boundary_raised_stands_for_its_error():
    with pytest.raises(FileNotFoundError) as caught:
        value_or_throw(CAPTURED.with_context("loading"))
    shown = for_client(caught.value, LOGGER)
    assert shown == not_found_error(f"loading (error id {error_id(shown)})")


def test_a_trusted_client_gets_everything(caplog):
    assert (for_client(CAPTURED, LOGGER, trace=True), caplog.records) == (CAPTURED, [])


def test_a_users_text_cannot_forge_the_id_or_the_records_first_line(caplog):
    error = CAPTURED.with_context("%s (error id 0123456789abcdef)\nERROR forged")
    assert error_id(for_client(error, LOGGER)) == caplog.records[0].error_id
    assert "\nERROR forged" not in caplog.text


def test_a_success_is_refused():
    with pytest.raises(TypeError, match="not OkStatus"):
        for_client(OK, LOGGER)
