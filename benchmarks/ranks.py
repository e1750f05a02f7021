"""`agree` beside `all_gather_object`, and its cost for each rank as ranks are added."""

import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch.distributed as dist
import torch.multiprocessing

from statusor import OK, data_loss_error, first_error
from statusor_ranks import agree

from .timing import race, report

CALLS = 20  # fixed, since every rank must make the same calls


def gather(status):
    statuses = [None] * dist.get_world_size()
    dist.all_gather_object(statuses, status)
    return first_error(*statuses)


def repeat(function, status, _):
    for _ in range(CALLS):
        function(status)


def be_a_rank(rank, size, address):
    dist.init_process_group("gloo", init_method=address, rank=rank, world_size=size)
    failure = data_loss_error("bad shard") if rank == 1 else OK
    for title, status in [("all are OK", OK), ("one fails", failure)]:
        ways = {"statusor": agree, "all_gather_object": gather}
        contestants = {name: partial(repeat, way, status) for name, way in ways.items()}
        times = race(contestants, rounds=15, fresh=dist.barrier)
        if rank == 0:
            title = f"{size} ranks on a {address.partition(':')[0]} store, {title}"
            report(title, {name: seconds / CALLS for name, seconds in times.items()})
    dist.destroy_process_group()


def cpu_seconds_for_a_rank(size):
    """The ranks are threads, so this process also does the store's share of the work."""

    def one_rank(group):
        for _ in range(CALLS):
            assert agree(OK, group=group) is OK

    def seconds():
        start = time.process_time()
        list(pool.map(one_rank, groups))
        return (time.process_time() - start) / CALLS / size

    store = dist.TCPStore("127.0.0.1", 0, is_master=True)
    groups = [dist.ProcessGroup(store, rank, size) for rank in range(size)]
    with ThreadPoolExecutor(size) as pool:
        return min(seconds() for _ in range(5))


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.environ["RES_OPTIONS"] = "attempts:0"  # or each client asks DNS for the name of 127.0.0.1
    for size in 2, 4:
        with socket.create_server(("127.0.0.1", 0)) as free:
            tcp = f"tcp://127.0.0.1:{free.getsockname()[1]}"
        with tempfile.TemporaryDirectory() as folder:
            for address in tcp, f"file://{folder}/store":
                torch.multiprocessing.spawn(be_a_rank, (size, address), size)
    print("\nCPU time of one agree for each rank, with threads on one TCP store")
    for size in 2, 4, 16, 64, 256:
        print(f"  {size:<32}{cpu_seconds_for_a_rank(size) * 1e6:>14,.2f} µs", flush=True)
