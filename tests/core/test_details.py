"""Typed details, and what a stranger may see."""

import enum
import json
import pickle
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statusor import Code, Error, from_exception, not_found_error
from support import thrown

MISSING = not_found_error("missing")


@dataclass(frozen=True)
class Shard:
    name: str
    size: float | None = None


@dataclass
class Report:
    step: int
    shards: list[Shard]
    sizes: dict[str, int]
    flags: tuple[bool, ...]
    kind: Literal["full", "partial"]
    code: Code = Code.DATA_LOSS
    earlier: "Report | None" = None
    extra: Any = field(default_factory=dict)


def stored_and_loaded(error):
    as_json = json.loads(json.dumps(error.to_dict()))
    return [error, Error.from_dict(as_json), pickle.loads(pickle.dumps(error))]


any_text = st.text(st.characters(exclude_categories=["Cs"]))
reports = st.builds(
    Report,
    st.integers(),
    st.lists(st.builds(Shard, any_text, st.none() | st.floats(-1e9, 1e9))),
    st.dictionaries(any_text, st.integers()),
    st.lists(st.booleans()).map(tuple),
    st.sampled_from(["full", "partial"]),
    earlier=st.sampled_from([None, Report(1, [], {}, (), "full")]),
)


@given(reports)
def test_a_dataclass_comes_back(report):
    for error in stored_and_loaded(MISSING.with_detail(report).with_detail(Shard("other"))):
        assert (error.detail(Report), error.detail(Shard)) == (report, Shard("other"))


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Piece:
    name: str
    number: int


@dataclass(eq=False)
class Either:
    what: Shard | Piece | Colour


@pytest.mark.parametrize("what", [Shard("a"), Piece("a", 1), Colour.RED])
def test_a_union_gives_the_member_that_was_stored(what):
    assert MISSING.with_detail(Either(what)).detail(Either).what == what


def test_a_detail_is_a_payload():
    @dataclass
    class Named:
        type_url: ClassVar[str] = "example.com/named"
        number: int

    error = MISSING.with_detail(Named(1)).with_detail(Named(2))
    assert error.payloads == {"example.com/named": b'{"number":2}'}
    assert MISSING.detail(Named) is None
    assert error.with_payload("example.com/named", b'{"number":3,"new":0}').detail(Named) == Named(
        3
    )


@pytest.mark.parametrize(
    "junk",
    [b"", b"\xff", b"[]", b"{}", b'{"name":1}', b'{"name":"a","size":true}', b"[" * 100_000],
    ids=range(7),
)
def test_junk_is_none(junk):
    (key,) = MISSING.with_detail(Shard("a")).payloads
    assert MISSING.with_payload(key, junk).detail(Shard) is None


@dataclass
class Blob:
    data: set[int]


@pytest.mark.parametrize(
    ("detail", "match"),
    [
        ({"a": 1}, "protobuf message or a dataclass"),
        (Shard, "not the class"),
        (Shard(1), "name: expected str"),
        (Shard("a", float("nan")), "cannot be a detail"),
        (Report(1, [], {1: 2}, (), "full"), "JSON would turn it into"),
        (Blob({1}), "JSON has no set"),
        (Blob([1]), "data: .*only JSON's types"),
    ],
)
def test_what_cannot_be_read_back_is_refused(detail, match):
    with pytest.raises(TypeError, match=match):
        MISSING.with_detail(detail)
    with pytest.raises(TypeError, match="protobuf message or a dataclass"):
        MISSING.detail(dict)


STEPS = {
    "context": lambda error, text: error.with_context(text),
    "message": lambda error, text: error.with_message(text),
    "payload": lambda error, text: error.with_payload(text, b"ours"),
    "replace": lambda error, text: error.with_payload("theirs", b"ours"),
    "remove": lambda error, text: error.without_payload("theirs"),
    "code": lambda error, text: error.with_code(Code.PERMISSION_DENIED),
    "raise": lambda error, text: from_exception(thrown(error)),
    "dict": lambda error, text: stored_and_loaded(error)[1],
    "pickle": lambda error, text: stored_and_loaded(error)[2],
}


@given(st.booleans(), st.lists(st.tuples(st.sampled_from(list(STEPS)), st.text(": a", max_size=4))))
def test_a_stranger_sees_exactly_what_this_program_wrote(is_remote, steps):
    if is_remote:
        payloads = {"theirs": b"secret"}
        error = Error.received(Code.UNAUTHENTICATED, "a: secret", payloads=payloads)
        ours = Error(Code.INTERNAL)
    else:
        error, ours = from_exception(KeyError("secret")), Error(Code.UNKNOWN)
    for name, text in steps:
        error, ours = STEPS[name](error, text), STEPS[name](ours, text)
    redacted = error.redacted()
    assert redacted == ours == redacted.redacted()
    assert (redacted.trace, redacted.cause) == ((), None)
    assert b"secret" not in pickle.dumps(redacted)


def test_only_another_services_refusal_becomes_internal():
    assert from_exception(PermissionError()).redacted().code is Code.PERMISSION_DENIED
    assert Error.received(Code.NOT_FOUND, "theirs").redacted() == Error(Code.NOT_FOUND)
    refused = Error.received(Code.PERMISSION_DENIED)
    assert from_exception(thrown(refused)).redacted().code is Code.INTERNAL
    chosen = from_exception(thrown(refused), Code.PERMISSION_DENIED)
    assert chosen.redacted().code is Code.PERMISSION_DENIED


def test_an_edited_message_is_not_taken_for_our_own():
    stored = MISSING.to_dict() | {"message": "password=hunter2"}
    assert Error.from_dict(stored).redacted().message == ""


def test_received_keeps_the_senders_trace_as_text():
    sent = from_exception(KeyError("k")).to_dict(trace=True)
    error = Error.received(Code.UNKNOWN, sent["message"], trace=sent["trace"], cause=sent["cause"])
    del sent["own"]
    assert error.to_dict(trace=True) == sent
    with pytest.raises(ValueError, match="trace"):
        Error.received(Code.UNKNOWN, trace=[1])
