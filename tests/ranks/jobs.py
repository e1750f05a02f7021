"""Runs a function on every rank of a job: as gloo processes, or as threads on one store."""

import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import cloudpickle
import torch.distributed as dist

PATIENT = timedelta(seconds=60)
HASTY = 0.2
DIED = "died"
# A TCP store's client asks DNS for the name of 127.0.0.1, and can wait ten seconds for the answer.
LOOPBACK_ONLY = {"GLOO_SOCKET_IFNAME": "lo", "RES_OPTIONS": "attempts:0"}

# Each rank is forked from a process that has imported torch once.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["torch", "pytest", "cloudpickle"])


class Rank:
    """What a function of `run_processes` is given."""

    def __init__(self, number, done):
        self.number, self._done = number, done

    def finish(self):
        """Count as done, while the process stays."""
        self._done[self.number].set()

    def wait_for(self, *ranks):
        """Wait until these ranks are done."""
        assert all(self._done[rank].wait(PATIENT.seconds) for rank in ranks)

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)


def run_processes(function, size, path=None):
    """Return what each rank returned, or DIED. Rank 0 serves the store, unless `path` is given.

    A rank exits as soon as it has returned, and runs no handlers.
    """
    done = [processes.Event() for _ in range(size)]
    joined = processes.Barrier(size)
    pipes, children = [], []
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            where = str(path) if path else listener.getsockname()[1]
            for number in range(size):
                receiver, sender = processes.Pipe(duplex=False)
                served = listener if number == 0 else None
                rank = Rank(number, done)
                arguments = cloudpickle.dumps(function), rank, where, served, joined, sender
                pipes.append(receiver)
                children.append(processes.Process(target=_be_a_rank, args=arguments))
                children[-1].start()
                sender.close()
        return [_result_from(pipe) for pipe in pipes]
    finally:
        for child in children:
            child.kill()
            child.join()
        for pipe in pipes:
            pipe.close()


def _result_from(pipe):
    assert pipe.poll(100), "a rank hangs"
    try:
        result, failure = pipe.recv()
    except EOFError:
        return DIED
    assert failure is None, failure
    return result


def _be_a_rank(pickled, rank, where, listener, joined, pipe):
    os.environ.update(LOOPBACK_ONLY)
    try:
        if isinstance(where, str):
            store = dist.FileStore(where, joined.parties)
            store.set_timeout(PATIENT)
        else:
            store = serve(listener) if listener else connect(where)
        options = {"rank": rank.number, "world_size": joined.parties, "timeout": PATIENT}
        dist.init_process_group("gloo", store=store, **options)
        joined.wait(PATIENT.seconds)
        pipe.send((cloudpickle.loads(pickled)(rank), None))
    except BaseException:
        pipe.send((None, traceback.format_exc()))
    rank.finish()
    os._exit(0)


def serve(listener=None):
    """Return a TCP store that listens on loopback only."""
    listener = listener or socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    options = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
    return dist.TCPStore("127.0.0.1", port, is_master=True, timeout=PATIENT, **options)


def connect(port):
    return dist.TCPStore("127.0.0.1", port, timeout=PATIENT)


def groups_on(store, size):
    """Return every rank's view of one group. `agree` needs no back end, so it has none."""
    return [dist.ProcessGroup(store, rank, size) for rank in range(size)]


def run_threads(function, groups):
    with ThreadPoolExecutor(len(groups)) as pool:
        return list(pool.map(function, groups))


def torchrun(*arguments):
    """Run two ranks, and return the sorted lines that they began with "rank N, "."""
    options = "--nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    options += " --rdzv-conf=is_host=1 --local-addr=127.0.0.1"
    command = [sys.executable, "-m", "torch.distributed.run", *options.split(), *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=110, env=environment)
    assert done.returncode == 0, done.stderr
    return sorted(re.findall(r"rank \d, .*", done.stdout))  # torch 2.9 prints lines of its own
