"""`agree` among threads that share a store: many ranks, races, odd errors and bad arguments."""

import pickle
import threading
import time
from collections import Counter
from datetime import timedelta

import pytest
import torch.distributed as dist
from hypothesis import given, settings
from hypothesis import strategies as st

from ranks.jobs import HASTY, connect, groups_on, run_threads, serve
from statusor import (
    OK,
    Code,
    Error,
    StatusError,
    data_loss_error,
    from_exception,
    is_error,
    throw_if_error,
)
from statusor.testing import assert_error
from statusor_ranks import _member, agree
from statusor_ranks._rounds import Rounds
from support import output_of, run_python


def answer_to(statuses, groups=None, **options):
    """Return the answer of a round, which must be the same on every rank."""
    groups = groups or groups_on(serve(), len(statuses))
    answers = run_threads(lambda each: agree(statuses[each.rank()], group=each, **options), groups)
    assert len(set(answers)) == 1
    return answers[0]


class CountingStore:
    def __init__(self, store):
        self.store, self.calls, self.bytes = store, Counter(), 0

    def __getattr__(self, name):
        def call(*args):
            result = getattr(self.store, name)(*args)
            self.calls[name] += 1
            self.bytes += len(repr((args, result)))
            return result

        return call


@pytest.mark.parametrize("status", [OK, data_loss_error("bad shard")], ids=str)
def test_each_ranks_cost_stays_flat_up_to_256_ranks(status, monkeypatch):
    def connect_and_count(rounds, connect=Rounds._connect):
        stores.append(store := CountingStore(connect(rounds)))
        return store

    monkeypatch.setattr(Rounds, "_connect", connect_and_count)
    for size in 2, 16, 256:
        stores, groups = [], groups_on(serve(), size)
        assert answer_to([OK] * size, groups) is OK
        assert len(stores) == size
        for store in stores:
            store.__init__(store.store)
        assert answer_to([status] * size, groups).code is status.code
        assert max(store.calls.total() for store in stores) <= (8 if status is OK else 13)
        assert max(store.bytes for store in stores) < (500 if status is OK else 2000)


plans = st.tuples(
    st.sampled_from([OK, OK, OK, data_loss_error("bad")]),
    st.sampled_from([0, 0, 0.001, 0.003]),  # the pause before the call
    st.sampled_from([0, 0.002, 60, 60]),  # its timeout
)


@pytest.mark.parametrize("kind", ["tcp", "file", "hash"])
@settings(max_examples=60)
@given(st.integers(1, 4).flatmap(lambda n: st.lists(st.tuples(*[plans] * n), max_size=5)))
def test_the_ranks_never_disagree_however_their_timeouts_race(tmp_path_factory, kind, rounds):
    def play(group):
        answers = []
        for status, pause, timeout in (each[group.rank()] for each in rounds):
            time.sleep(pause)
            answers.append(agree(status, group=group, timeout=timeout))
        return answers

    stores = {
        "tcp": serve,
        "file": lambda: dist.FileStore(str(tmp_path_factory.mktemp("ranks") / "store")),
        "hash": dist.HashStore,
    }
    answers, *others = run_threads(play, groups_on(stores[kind](), len(rounds[0]) if rounds else 1))
    assert all(each == answers for each in others)
    for number, (answer, plan) in enumerate(zip(answers, rounds, strict=True)):
        if "in time" in answer.message:
            assert set(answers[number:]) == {answer}
            break
        assert is_error(answer) == any(is_error(status) for status, _, _ in plan)


def test_the_first_error_wins_and_not_the_lowest_rank(monkeypatch):
    def submit_in_turn(rounds, report, submit=Rounds._submit):
        assert b"DATA_LOSS" in report or reported.wait(60)
        submit(rounds, report)
        reported.set()

    reported = threading.Event()
    monkeypatch.setattr(Rounds, "_submit", submit_in_turn)
    answer = answer_to([Error(Code.ABORTED, "second"), OK, data_loss_error("first")])
    assert_error(answer, Code.DATA_LOSS, "^rank 2: first$")


def test_every_missing_rank_is_named():
    answer = agree(OK, group=dist.ProcessGroup(serve(), 1, 1000), timeout=0)
    assert_error(answer, Code.DEADLINE_EXCEEDED, "^ranks 0, 2-999 did not reach agree in time$")


def test_a_group_with_no_back_end_has_its_stores_timeout():
    store = serve()
    store.set_timeout(timedelta(seconds=HASTY))
    assert_error(agree(OK, group=dist.ProcessGroup(store, 0, 2)), Code.DEADLINE_EXCEEDED)


@pytest.mark.parametrize("timeout", [float("inf"), 10**400, timedelta.max], ids=type)
def test_a_timeout_too_long_for_the_store(timeout):
    assert answer_to([OK, OK], timeout=timeout) is OK


@given(st.text(st.characters()), st.dictionaries(st.text(), st.binary()), st.integers(1, 16))
@settings(max_examples=30)
def test_any_error_crosses_whole(message, payloads, code):
    error = Error(Code(code), message, payloads=payloads)
    answer = answer_to([OK, error], groups_on(dist.HashStore(), 2))
    assert answer.to_dict(trace=True) == error.with_context("rank 1").to_dict(trace=True)


def test_a_captured_exception_crosses_as_text_and_is_never_unpickled(monkeypatch):
    monkeypatch.setattr(pickle, "loads", None)
    try:
        open("/absent")  # noqa: SIM115
    except OSError as exception:
        error = from_exception(exception)
    answer = assert_error(answer_to([error, OK]), Code.NOT_FOUND, "/absent")
    assert 'open("/absent")' in answer.format()
    with pytest.raises(StatusError):  # also on the rank that failed, so that all take one path
        throw_if_error(answer)


def test_an_error_larger_than_the_stores_limit_crosses_whole():
    error = data_loss_error("big").with_payload("data", bytes(range(256)) * (28 << 10))
    store = serve()
    groups = groups_on(store, 2)
    assert answer_to([OK, OK], groups) is OK
    keys = store.num_keys()
    assert answer_to([error, error], groups).payloads == error.payloads
    assert store.num_keys() == keys


def test_what_a_stranger_may_see_stays_the_same():
    captured = from_exception(ValueError("secret")).with_context("loading").with_payload("a", b"")
    received = Error.received(Code.UNAUTHENTICATED, "secret", payloads={"theirs": b""})
    for error in captured, received, received.with_code(Code.UNAUTHENTICATED):
        answer = answer_to([OK, error])
        assert "secret" in answer.message
        assert answer.redacted() == error.with_context("rank 1").redacted()


def with_a_huge_trace(error):
    data = error.to_dict(trace=True)
    data["trace"] += [{"filename": "f" * 300, "lineno": 1, "function": "hop"}] * 120_000
    return Error.from_dict(data, max_size=1 << 30)


@pytest.mark.parametrize(
    ("grow", "start", "shown"),
    [
        (lambda error: error.with_payload("huge", bytes(50 << 20)), "bad", "bad"),
        (lambda error: error.with_message("é" * (6 << 20)), "ééé", "ééé"),
        (with_a_huge_trace, "bad", "bad"),
        (
            lambda error: from_exception(OSError("x" * (20 << 20)), error.code).with_payload(
                "small", b"1"
            ),
            "OSError: xxx",
            "",
        ),
    ],
    ids=["payload", "message", "trace", "cause"],
)
def test_an_oversized_error_keeps_its_code_and_its_small_parts(grow, start, shown):
    error = grow(data_loss_error("bad").with_payload("small", b"1"))
    answer = assert_error(answer_to([OK, error]), Code.DATA_LOSS)
    context = "rank 1: too large to send whole"
    assert answer.message.startswith(f"{context}: {start}")
    assert answer.redacted().message.removeprefix(context)[2:5] == shown
    assert answer.payloads == answer.redacted().payloads == {"small": b"1"}
    assert answer.trace[0] == error.trace[0]
    assert len(answer.format()) < 4 << 20


def test_a_report_that_cannot_be_read_is_still_an_error(monkeypatch):
    for junk in pickle.dumps(data_loss_error()), b"[" * 100_000, b'{"code": "OK"}':
        monkeypatch.setattr(_member, "encode", lambda error, junk=junk: junk)
        answer = answer_to([OK, Error(Code.ABORTED)])
        assert_error(answer, Code.DATA_LOSS, "^rank 1: its error cannot be read")


@pytest.mark.parametrize("status", [True, 0, [data_loss_error()], ValueError(), Code.OK], ids=repr)
def test_what_is_no_status_fails_every_rank(status):
    groups = groups_on(serve(), 2)
    match = f"^rank 1: agree takes .* not {type(status).__name__}"
    assert_error(answer_to([OK, status], groups), Code.INVALID_ARGUMENT, match)
    assert answer_to([OK, OK], groups) is OK


@pytest.mark.parametrize("timeout", [-1, float("nan"), "1", True, timedelta(-1)], ids=repr)
def test_a_bad_timeout_fails_every_rank(timeout):
    assert_error(answer_to([OK, OK], timeout=timeout), Code.INVALID_ARGUMENT, "timeout must be")
    assert_error(answer_to([data_loss_error()], timeout=timeout), Code.DATA_LOSS)


def test_no_group():
    assert_error(agree(OK), Code.FAILED_PRECONDITION, "init_process_group")
    assert_error(agree(OK, group=[0, 1]), Code.INVALID_ARGUMENT, "ProcessGroup, not list")
    assert_error(agree(OK, group=dist.ProcessGroup(0, 2)), Code.INVALID_ARGUMENT, "no store")


@pytest.fixture
def waiting(monkeypatch):
    """Set once a rank has arrived and waits for the others."""

    def tell_and_wait(*args, wait=Rounds._wait):
        event.set()
        return wait(*args)

    event = threading.Event()
    monkeypatch.setattr(Rounds, "_wait", tell_and_wait)
    return event


def test_a_wait_blocks_neither_the_store_nor_another_group_and_refuses_a_second_thread(waiting):
    store = serve()
    first, second = groups_on(store, 2)
    other = dist.ProcessGroup(dist.PrefixStore("other", store), 0, 1)

    def main(group):
        if group is second:
            assert waiting.wait(60)
            assert (store.add("key", 1), agree(OK, group=other)) == (1, OK)
            assert_error(agree(OK, group=first), Code.FAILED_PRECONDITION, "still running")
        return agree(OK, group=group)

    assert run_threads(main, [first, second]) == [OK, OK]


def test_the_store_is_lost_during_a_wait(waiting):
    servers = [serve()]
    group = dist.ProcessGroup(connect(servers[0].port), 1, 2)
    threading.Thread(target=lambda: waiting.wait(60) and servers.clear()).start()
    assert_error(agree(OK, group=group, timeout=1e6), Code.UNAVAILABLE, "lost the store")


def test_the_file_of_a_store_is_lost(tmp_path):
    path = tmp_path / "store"
    group = dist.ProcessGroup(dist.FileStore(str(path)), 0, 1)
    assert agree(OK, group=group) is OK
    path.unlink()
    assert_error(agree(OK, group=group), Code.UNAVAILABLE, "lost the store: FileNotFoundError")


def test_a_new_group_with_an_old_groups_name_starts_afresh():
    store = serve()
    for _ in range(3):
        groups = groups_on(store, 2)
        assert answer_to([OK, OK], groups) is OK
        assert_error(agree(data_loss_error(), group=groups[1], timeout=0), Code.DATA_LOSS)


def test_the_arrival_of_a_process_from_before_a_restart_is_not_taken_for_success(monkeypatch):
    store = serve()
    with monkeypatch.context() as patch:
        patch.setattr(Rounds, "_wait", None)  # so it arrives, and goes no further
        assert_error(agree(OK, group=dist.ProcessGroup(store, 0, 2)), Code.UNAVAILABLE)
    monkeypatch.setattr(_member, "_GRACE_SECONDS", 1)
    answer = agree(OK, group=dist.ProcessGroup(store, 1, 2), timeout=1)
    assert_error(answer, Code.DEADLINE_EXCEEDED, "^rank 0 did not")


def test_a_file_store_is_still_removed_at_exit(tmp_path):
    path = tmp_path / "store"
    output = output_of(f"""
        import os, torch.distributed as dist, statusor_ranks
        dist.init_process_group("gloo", init_method="file://{path}", rank=0, world_size=1)
        print(statusor_ranks.agree(None), os.path.exists("{path}"))
    """)
    assert output.endswith("OK True") and not path.exists()


def test_a_signal_handler_exits_cleanly_during_a_wait():
    done = run_python("""
        import signal, sys, torch.distributed as dist, statusor_ranks
        server = dist.TCPStore("127.0.0.1", 0, is_master=True)
        signal.signal(signal.SIGALRM, lambda *args: sys.exit(7))
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        statusor_ranks.agree(None, group=dist.ProcessGroup(server, 0, 2))
    """)
    assert done.returncode == 7, done.stderr
