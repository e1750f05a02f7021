"""`agree` among real gloo processes, which fail, die and come late."""

import gc
import operator
import os
import signal
import sys
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from ranks.jobs import DIED, HASTY, run_processes, torchrun
from statusor import (
    OK,
    Code,
    Error,
    catches,
    data_loss_error,
    is_error,
    propagates,
    return_error,
)
from statusor.testing import assert_error
from statusor_ranks import _member, agree
from statusor_ranks._rounds import Rounds
from support import functions_in


@pytest.fixture(params=["tcp", "file"])
def run(request, tmp_path):
    path = tmp_path / "store" if request.param == "file" else None
    return lambda function, size: run_processes(function, size, path)


@pytest.fixture
def total():
    def total(value, group=None):
        tensor = torch.tensor(value)
        dist.all_reduce(tensor, group=group)
        return tensor.item()

    return total


def the_answer(answers, code, match=None):
    assert len(set(answers)) == 1, answers
    return assert_error(answers[0], code, match)


def test_one_rank_fails_and_the_group_stays_usable(run, total):
    def read():
        return data_loss_error("bad shard").with_payload("shard", b"\0\xff")

    def load():
        return_error(read(), "loading")

    def main(rank):
        before = agree(OK)
        answer = agree(propagates(load)() if rank.number == 1 else OK)
        return answer, (before, total(1), agree(None))

    answers, others = zip(*run(main, 3), strict=True)
    error = the_answer(answers, Code.DATA_LOSS, "^rank 1: loading: bad shard$")
    assert error.payloads == {"shard": b"\0\xff"}
    assert [functions_in(each) for each in answers] == [["read", "load"]] * 3
    assert others == ((OK, 3, OK),) * 3


def test_several_fail_at_once(run):
    def main(rank):
        own = Error(Code(rank.number + 5), f"from {rank.number}")
        return [agree(own) for _ in range(50)]

    for answers in zip(*run(main, 4), strict=True):
        first = answers[0].code - 5
        the_answer(answers, answers[0].code, f"^rank {first}: from {first}$")


def test_it_is_never_paired_with_a_collective(run):
    def main(rank):
        tensor = torch.tensor(rank.number + 1)
        if rank.number == 0:
            work = dist.all_reduce(tensor, async_op=True)
        answer = agree(OK)
        if rank.number == 1:
            work = dist.all_reduce(tensor, async_op=True)
        work.wait()
        return answer, tensor.item(), agree(OK)

    assert run(main, 2) == [(OK, 3, OK)] * 2


def test_a_rank_is_killed(run, total):
    def main(rank):
        assert agree(OK) is OK
        if rank.number == 1:
            rank.die()
        return agree(catches(RuntimeError)(total)(1), timeout=HASTY)

    answer, dead = run(main, 2)
    assert dead == DIED
    assert_error(answer, Code.UNAVAILABLE, "^rank 1 did not reach agree in time: rank 0: .*gloo")


def test_a_rank_is_killed_after_it_has_arrived(run):
    def main(rank):
        assert agree(OK) is OK
        _member._GRACE_SECONDS = 2
        if rank.number == 1:
            Rounds._wait = lambda *args: (rank.finish(), rank.die())
            agree(data_loss_error("last words"))
        rank.wait_for(1)
        return agree(OK), agree(OK, timeout=HASTY)

    (first, second), dead = run(main, 2)
    assert dead == DIED
    assert_error(first, Code.DATA_LOSS, "^rank 1: last words$")
    assert_error(second, Code.DEADLINE_EXCEEDED, "^rank 1 did not")


def test_a_rank_never_arrives_and_later_calls_answer_at_once(run):
    def main(rank):
        if rank.number == 1:
            return rank.wait_for(0)
        return agree(OK, timeout=HASTY), agree(OK, timeout=1e6), agree(data_loss_error("later"))

    answers, _ = run(main, 2)
    the_answer(answers, Code.DEADLINE_EXCEEDED, "^rank 1 did not reach agree in time$")


def test_the_default_timeout_is_the_groups():
    def main(rank):
        group = dist.new_group()
        group.set_timeout(timedelta(seconds=HASTY))
        group.get_group_store().set_timeout(timedelta(days=1))
        return agree(OK, group=group) if rank.number == 0 else rank.wait_for(0)

    assert_error(run_processes(main, 2)[0], Code.DEADLINE_EXCEEDED)


def test_a_forked_child_cannot_take_its_parents_place():
    def main(rank):
        assert agree(OK) is OK
        if (child := os.fork()) == 0:
            os._exit(agree(OK, timeout=1e6).code)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), agree(OK)

    assert run_processes(main, 2) == [(Code.UNAVAILABLE, OK)] * 2


def test_a_late_rank_gets_the_same_answer(run):
    def main(rank):
        if rank.number == 1:
            return agree(OK, timeout=timedelta(seconds=HASTY))
        rank.wait_for(1)
        return agree(OK)

    the_answer(run(main, 2), Code.DEADLINE_EXCEEDED, "^rank 0 did not")


def test_a_rank_whose_collective_broke_learns_why(run, total):
    def main(rank):
        if rank.number == 1:
            return agree(data_loss_error("bad shard"), timeout=HASTY)
        broken = assert_error(catches(RuntimeError)(total)(1), Code.UNAVAILABLE)
        return agree(broken)

    the_answer(run(main, 2), Code.DATA_LOSS, "^rank 0 did not .*: rank 1: bad shard$")


def test_a_collective_times_out(run):
    def main(rank):
        group = dist.new_group()
        if rank.number == 1:
            return agree(OK)
        options = dist.AllreduceOptions()
        options.timeout = timedelta(seconds=HASTY)
        work = group.allreduce([torch.ones(1)], options)
        return agree(catches(RuntimeError)(lambda: work.wait())())

    the_answer(run(main, 2), Code.DEADLINE_EXCEEDED, "^rank 0: .*Timed out")


@pytest.mark.parametrize("status", [OK, data_loss_error("bad shard")], ids=str)
def test_the_stores_own_rank_exits_as_soon_as_it_has_its_answer(status):
    def main(rank):
        assert agree(OK) is OK
        if rank.number > 0:
            wait = Rounds._wait
            Rounds._wait = lambda *args: (wait(*args), time.sleep(HASTY))[0]  # a slow reader
        return agree(status if rank.number == 0 else OK)

    expected = status.with_context("rank 0") if is_error(status) else OK
    assert run_processes(main, 3) == [expected] * 3


@pytest.mark.parametrize("rounds_before", [0, 1])
def test_the_stores_own_rank_is_killed(rounds_before):
    def main(rank):
        for _ in range(rounds_before):
            assert agree(OK) is OK
        if rank.number == 0:
            rank.die()
        own = data_loss_error("bad shard").with_payload("key", b"") if rank.number == 2 else OK
        return agree(own, timeout=5), agree(OK)

    dead, plain, failed = run_processes(main, 3)
    assert dead == DIED
    the_answer(plain, Code.UNAVAILABLE, "^agree lost the store")
    error = the_answer(failed, Code.UNAVAILABLE, "^agree lost the store.*DATA_LOSS: bad shard$")
    assert "key" in error.payloads


def test_the_stores_own_rank_gives_up_and_takes_the_store_with_it(total):
    def main(rank):
        if rank.number == 0:
            return agree(data_loss_error("bad shard"), timeout=HASTY)
        return agree(catches(RuntimeError)(total)(1), timeout=5)

    host, other = run_processes(main, 2)
    assert_error(host, Code.DATA_LOSS, "^rank 1 did not .*: rank 0: bad shard$")
    assert other.code in (Code.UNAVAILABLE, Code.DATA_LOSS)  # the store may outlive gloo a moment


def test_the_stores_own_rank_freezes():
    def main(rank):
        host = [os.getpid()]
        dist.broadcast_object_list(host)
        assert agree(OK) is OK
        if rank.number == 0:
            return rank.wait_for(1)
        _member._GRACE_SECONDS = HASTY
        os.kill(host[0], signal.SIGSTOP)
        try:
            with open(f"/proc/{host[0]}/stat") as stat:
                while stat.read().rpartition(") ")[2][0] != "T":
                    stat.seek(0)
            return agree(OK, timeout=HASTY)
        finally:
            os.kill(host[0], signal.SIGCONT)

    assert_error(run_processes(main, 2)[1], Code.UNAVAILABLE, "lost the store: it does not answer")


def test_ctrl_c_ends_a_wait_and_the_half_done_round_is_never_used(run):
    def main(rank):
        if rank.number == 1:
            return rank.wait_for(0)
        wait, main_thread = Rounds._wait, threading.get_ident()
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt_and_wait(*args):
            time.sleep(HASTY)
            signal.pthread_kill(main_thread, signal.SIGINT)
            return wait(*args)

        Rounds._wait = interrupt_and_wait
        with pytest.raises(KeyboardInterrupt):
            agree(OK)
        return agree(OK)

    assert_error(run(main, 2)[0], Code.FAILED_PRECONDITION, "interrupted")


def test_subgroups_are_apart_and_name_global_ranks(run):
    def main(rank):
        low, high = dist.new_group([0, 1]), dist.new_group([2, 3])
        own, other = (low, high) if rank.number < 2 else (high, low)
        assert_error(agree(OK, group=other), Code.INVALID_ARGUMENT, "not in the group")
        failed = agree(data_loss_error("bad") if rank.number == 3 else OK, group=own)
        late = agree(OK, group=own, timeout=HASTY) if rank.number == 2 else None
        return failed, late, agree(OK)

    failed, late, everyone = zip(*run(main, 4), strict=True)
    assert failed[:2] == (OK, OK) and everyone == (OK,) * 4
    the_answer(failed[2:], Code.DATA_LOSS, "^rank 3: bad$")
    assert_error(late[2], Code.DEADLINE_EXCEEDED, "^rank 3 did not")


def test_ten_thousand_rounds_leave_nothing_behind(run):
    def main(rank):
        def sizes_after(rounds):
            for number in range(rounds):
                fails = number % 20 in (rank.number, 2)
                answer = agree(data_loss_error(f"{number}") if fails else OK)
                assert answer is OK if number % 20 > 2 else answer.message.endswith(f" {number}")
            dist.barrier()
            keys = dist.group.WORLD.get_group_store().num_keys()
            dist.barrier()
            gc.collect()
            files = len(os.listdir("/proc/self/fd"))
            return (keys, files, threading.active_count()), sys.getallocatedblocks()

        return sizes_after(100), sizes_after(10_000)

    for (before, blocks_before), (after, blocks_after) in run(main, 2):
        assert all(map(operator.le, after, before)), (before, after)
        assert blocks_after - blocks_before < 500


def test_a_destroyed_group_frees_its_thread(run):
    def main(rank):
        assert agree(OK) is OK
        (worker,) = (each for each in threading.enumerate() if each.name == "statusor-agree")
        dist.destroy_process_group()
        worker.join(30)
        return worker.is_alive(), agree(OK).code

    assert run(main, 2) == [(False, Code.FAILED_PRECONDITION)] * 2


RESTARTED = """
import os, sys
import torch.distributed as dist
from statusor import OK, data_loss_error
from statusor_ranks import agree

attempt, rank = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), int(os.environ["RANK"])
store, _, _ = next(dist.rendezvous("env://"))
# gloo needs keys of its own for each attempt. `agree` gets the same ones both times.
own_keys = dist.PrefixStore(f"{attempt}", store)
dist.init_process_group("gloo", store=own_keys, rank=rank, world_size=2)
same_keys = dist.ProcessGroup(store, rank, 2)
if attempt == 1:
    status = agree(OK, group=same_keys), agree(data_loss_error("new") if rank else OK)
elif rank == 1:
    status = agree(data_loss_error("old"), group=same_keys, timeout=0.2)
else:
    store.wait(["never"])
os.write(1, f"rank {rank}, try {attempt}: {status}\\n".encode())
dist.destroy_process_group()
sys.exit(1 - attempt)
"""


def test_under_torchrun_a_restart_does_not_see_the_old_failure(tmp_path):
    (script := tmp_path / "job.py").write_text(RESTARTED)
    assert torchrun("--max-restarts=1", script) == [
        "rank 0, try 1: (OK, Error(Code.DATA_LOSS, 'rank 1: new'))",
        "rank 1, try 0: DATA_LOSS: rank 0 did not reach agree in time: rank 1: old",
        "rank 1, try 1: (OK, Error(Code.DATA_LOSS, 'rank 1: new'))",
    ]
