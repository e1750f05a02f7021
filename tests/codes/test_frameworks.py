"""The failures of torch, JAX and NumPy. Those of many processes are in tests/ranks."""

import os
import socket
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.distributed as dist

from ranks.jobs import LOOPBACK_ONLY, connect, serve
from statusor import Code, catches, from_exception
from statusor.testing import assert_error
from support import output_of

HASTY, PATIENT = timedelta(seconds=0.05), timedelta(seconds=60)
TOO_MANY = 1 << 56


@pytest.fixture(autouse=True)
def loopback_only():
    with mock.patch.dict(os.environ, LOOPBACK_ONLY):
        yield


def failure_of(function, *args):
    return catches(Exception)(lambda: function(*args))()


def in_torchscript():
    with warnings.catch_warnings(action="ignore"):
        torch.jit.CompilationUnit("def f(n: int):\n return torch.empty([n])\n").f(TOO_MANY)


def in_a_worker():
    try:
        torch.empty(TOO_MANY)
    except RuntimeError:
        caught = torch._utils.ExceptionWrapper(where="in DataLoader worker process 0")
    caught.reraise()


def in_jit():
    grow = jax.jit(lambda x: jnp.broadcast_to(x.sum(), (TOO_MANY,)) * 2)
    grow(jnp.ones(2)).block_until_ready()


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: torch.empty(TOO_MANY),
        lambda: torch.empty(1 << 62),
        lambda: torch.ones(1).expand(TOO_MANY).unbind(),  # std::bad_alloc
        lambda: jnp.ones(TOO_MANY).block_until_ready(),
        lambda: np.empty(TOO_MANY),
        lambda: np.empty(1 << 62),
        in_torchscript,
        in_a_worker,
        in_jit,
    ],
)
def test_a_failed_allocation_frees_what_its_frames_held(allocate, no_collector):
    held = []

    @catches(Exception)
    def step():
        activations = torch.ones(8)
        held.append(weakref.ref(activations))
        allocate()

    error = assert_error(step(), Code.RESOURCE_EXHAUSTED)
    assert held[0]() is None
    assert "in step" in error.format()


def test_a_deleted_array():
    deleted = jnp.ones(3)
    deleted.delete()
    donate = jax.jit(lambda x: x + 1, donate_argnums=0)
    donated = jnp.ones(3) + 1
    donate(donated)
    for use in lambda: deleted + 1, deleted.block_until_ready, lambda: donate(donated):
        assert_error(failure_of(use), Code.FAILED_PRECONDITION, "deleted")


def test_a_callback_that_quotes_a_phrase():
    def callback():
        raise KeyError("Out of memory")

    call = jax.jit(lambda: jax.pure_callback(callback, jax.ShapeDtypeStruct((), "float32")))
    assert_error(failure_of(lambda: call().block_until_ready()), Code.INTERNAL, "Out of memory")


XlaError = jax.errors.JaxRuntimeError
WATCHDOG = "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=8)"
NCCL = "NCCL error in: ProcessGroupNCCL.cpp:1, {}, NCCL version 2.21.5\n{}"


# These need an accelerator, so the messages are written out.
@pytest.mark.parametrize(
    ("exception", "code"),
    [
        (torch.OutOfMemoryError("Allocation on device"), Code.RESOURCE_EXHAUSTED),
        (torch.AcceleratorError("CUDA error: out of memory\nmore"), Code.RESOURCE_EXHAUSTED),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), Code.INTERNAL),
        (RuntimeError("CUDA out of memory. Tried to allocate"), Code.RESOURCE_EXHAUSTED),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when"), Code.RESOURCE_EXHAUSTED),
        (RuntimeError("CUDA error: an illegal memory access"), Code.INTERNAL),
        (RuntimeError("MPS backend out of memory (MPS allocated"), Code.RESOURCE_EXHAUSTED),
        (RuntimeError("Bad StatusOr access: UNAVAILABLE: TPU"), Code.UNAVAILABLE),
        (RuntimeError("Error allocating device buffer: Attempting"), Code.RESOURCE_EXHAUSTED),
        (RuntimeError("Found no NVIDIA driver on your system."), Code.FAILED_PRECONDITION),
        (AssertionError("Torch not compiled with CUDA enabled"), Code.FAILED_PRECONDITION),
        (ValueError("RESOURCE_EXHAUSTED: Out of memory while trying"), Code.RESOURCE_EXHAUSTED),
        (XlaError("INTERNAL: Error dispatching: Out of memory"), Code.RESOURCE_EXHAUSTED),
        (XlaError("UNAVAILABLE: peer"), Code.UNAVAILABLE),
        (XlaError("UNKNOWN: Gloo all-reduce failed: Connection closed by peer"), Code.UNAVAILABLE),
        (XlaError("OK: odd"), Code.UNKNOWN),
        (XlaError(), Code.UNKNOWN),
        (dist.DistBackendError(WATCHDOG), Code.DEADLINE_EXCEEDED),
        (dist.DistBackendError(NCCL.format("remote process exited", "")), Code.UNAVAILABLE),
        (dist.DistBackendError(NCCL.format("system", "Connection refused")), Code.UNAVAILABLE),
        (dist.DistBackendError(NCCL.format("cuda", "'out of memory'")), Code.RESOURCE_EXHAUSTED),
        (dist.DistBackendError(NCCL.format("invalid usage", "")), Code.UNKNOWN),
        (RuntimeError("NCCL error: remote process exited or there was"), Code.UNAVAILABLE),
    ],
    ids=str,
)
def test_the_messages_of_accelerators(exception, code):
    assert from_exception(exception).code is code


def test_a_store_times_out(tmp_path):
    for store in serve(), dist.FileStore(str(tmp_path / "store")), dist.HashStore():
        store.set_timeout(HASTY)
        assert_error(failure_of(store.get, "Broken pipe"), Code.DEADLINE_EXCEEDED)
        assert_error(failure_of(store.wait, ["absent"]), Code.DEADLINE_EXCEEDED)


def test_a_store_is_lost():
    server = serve()
    client = connect(server.port)
    del server
    for _ in range(2):  # the second failure has another text
        assert_error(failure_of(client.add, "key", 1), Code.UNAVAILABLE)


def test_the_port_of_a_store_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = failure_of(lambda: dist.TCPStore(*taken.getsockname(), is_master=True))
    assert_error(error, Code.FAILED_PRECONDITION)


@pytest.fixture
def pair():
    """Two ranks of a gloo group, in this process."""
    store = dist.HashStore()
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2, PATIENT), [0, 1]))


def reduce(group, timeout):
    options = dist.AllreduceOptions()
    options.timeout = timeout
    group.allreduce([torch.ones(1)], options).wait()


def test_a_collective_times_out_and_its_peer_loses_the_connection(pair):
    assert_error(failure_of(reduce, pair[0], HASTY), Code.DEADLINE_EXCEEDED)
    assert_error(failure_of(reduce, pair[0], HASTY), Code.DEADLINE_EXCEEDED)
    assert_error(failure_of(reduce, pair[1], PATIENT), Code.UNAVAILABLE)


@pytest.mark.parametrize("all_ranks", [False, True])
def test_a_monitored_barrier_times_out(pair, all_ranks):
    error = failure_of(pair[0].monitored_barrier, HASTY, all_ranks)
    assert_error(error, Code.DEADLINE_EXCEEDED)


def test_a_monitored_barrier_loses_its_peer(pair):
    del pair[1]
    assert_error(failure_of(pair[0].monitored_barrier, PATIENT), Code.UNAVAILABLE)


def test_nothing_is_imported_and_the_order_of_imports_does_not_matter():
    script = """
        import sys
        from statusor import from_exception
        print(from_exception(RuntimeError("std::bad_alloc")).code, from_exception(OSError()).code)
        print({"torch", "jax", "numpy", "grpc", "httpx", "requests", "ssl"} & set(sys.modules))
        import requests
        print(from_exception(requests.ReadTimeout()).code)
    """
    assert output_of(script).split() == [
        "RESOURCE_EXHAUSTED",
        "UNKNOWN",
        "set()",
        "DEADLINE_EXCEEDED",
    ]
