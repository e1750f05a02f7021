"""What a client is told, and what is logged."""

import asyncio
import logging

import pytest

from statusor import (
    OK,
    Code,
    Error,
    StatusError,
    from_exception,
    internal_error,
    not_found_error,
    throws,
    value_or_throw,
)
from statusor.service import error_id, error_to_answer, for_client, raising

ID_KEY = "statusor/error-id"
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
    assert shown == Error(code, f"{text} (error id {record.error_id})").with_payload(
        ID_KEY, record.error_id.encode()
    )
    assert error_id(shown.with_context("calling")) == record.error_id
    assert record.error_id in record.getMessage() and "secret" in caplog.text
    assert record.levelname == level
    assert error_id(for_client(error, LOGGER)) != record.error_id


def test_an_exception_that_the_boundary_raised_stands_for_its_error():
    with pytest.raises(FileNotFoundError) as caught:
        value_or_throw(CAPTURED.with_context("loading"))
    shown = for_client(caught.value, LOGGER)
    assert (shown.code, shown.message) == (Code.NOT_FOUND, f"loading (error id {error_id(shown)})")


def test_a_trusted_client_gets_everything(caplog):
    assert (for_client(CAPTURED, LOGGER, trace=True), caplog.records) == (CAPTURED, [])


def test_a_users_text_cannot_forge_the_id_or_the_records_first_line(caplog):
    error = CAPTURED.with_context("%s (error id 0123456789abcdef)\nERROR forged")
    assert error_id(for_client(error, LOGGER)) == caplog.records[0].error_id
    assert "\nERROR forged" not in caplog.text


def test_a_success_is_refused():
    with pytest.raises(TypeError, match="not OkStatus"):
        for_client(OK, LOGGER)


@pytest.mark.parametrize("trace", [False, True])
def test_a_users_text_is_never_an_id(trace, caplog):
    error = not_found_error("no (error id 0123456789abcdef)")
    shown = for_client(error, LOGGER, trace=trace)
    assert (shown, error_id(shown), caplog.records) == (error, None, [])


@pytest.mark.parametrize("junk", [b"", b"\xff" * 16, b"0123456789abcdef\n"])
def test_an_id_that_is_junk_is_none(junk):
    assert error_id(Error.received(Code.ABORTED, payloads={ID_KEY: junk})) is None


def test_another_services_id_is_replaced_by_ours(caplog):
    received = Error.received(Code.ABORTED, payloads={ID_KEY: b"0123456789abcdef"})
    assert error_id(for_client(received, LOGGER)) == caplog.records[0].error_id


@pytest.mark.parametrize("cls", [ValueError, asyncio.CancelledError, SystemExit, GeneratorExit])
def test_raising_never_raises_a_cause_and_lets_the_same_class_pass_otherwise(cls):
    def one(give):
        return give()

    def many(give):
        yield give()

    def stray():
        raise cls("stray")

    error = from_exception(cls("secret"), Code.ABORTED)
    for run in raising(one), lambda give: next(raising(many)(give)):
        for give in lambda: error, throws(lambda: error), lambda: value_or_throw(error):
            with pytest.raises(StatusError) as caught:
                run(give)
            assert caught.value.status == error_to_answer(caught.value) == error
        with pytest.raises(cls, match="stray"):
            run(stray)
        with pytest.raises(KeyError) as chosen:
            run(lambda: value_or_throw(error, {Code.ABORTED: KeyError}))
        assert error_to_answer(chosen.value) is None
