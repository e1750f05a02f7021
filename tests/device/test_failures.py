"""Every failure is a status that names its cause and its place."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from statusor import OK, Code, StatusError, not_found_error
from statusor.testing import assert_error, assert_ok
from statusor_device import (
    data_to_tensors,
    get_client,
    register_client,
    to_tensor,
    transfer_from_device,
)
from support import Gate, functions_in, output_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GOOD = torch.ones(1)


def deleted():
    array = jnp.ones(3)
    array.delete()
    return array


def donated():
    array = jnp.ones(3) + 1
    jax.jit(lambda x: x + 1, donate_argnums=0)(array)
    return array


def shrunk(size):
    view = torch.ones(100)[50:]
    view.untyped_storage().resize_(size)
    return view


def fake():
    with FakeTensorMode():
        return torch.ones(2)


def tracer():
    leaked = []
    jax.jit(leaked.append)(1.0)
    return leaked[0]


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize(
    ("make", "code", "match"),
    [
        (deleted, Code.FAILED_PRECONDITION, "deleted"),
        (donated, Code.FAILED_PRECONDITION, "deleted"),
        (lambda: jax.random.key(0), Code.INVALID_ARGUMENT, "key_data"),
        (tracer, Code.INVALID_ARGUMENT, "tracer"),
        (lambda: torch.ones(1, device="meta"), Code.FAILED_PRECONDITION, "meta"),
        (torch.nn.UninitializedParameter, Code.FAILED_PRECONDITION, "lazy"),
        (lambda: shrunk(0), Code.FAILED_PRECONDITION, "storage"),
        (lambda: shrunk(399), Code.FAILED_PRECONDITION, "storage"),
        (lambda: torch._to_functional_tensor(GOOD), Code.INVALID_ARGUMENT, "transform"),
        (GOOD.to_sparse, Code.UNIMPLEMENTED, "to_dense"),
        (torch.eye(2).to_sparse_csr, Code.UNIMPLEMENTED, "to_dense"),
        (GOOD.to_mkldnn, Code.UNIMPLEMENTED, "to_dense"),
        (lambda: torch.nested.nested_tensor([GOOD]), Code.UNIMPLEMENTED, "unbind"),
        (lambda: torch.quantize_per_tensor(GOOD, 1, 0, torch.qint8), Code.UNIMPLEMENTED, "dequant"),
        (fake, Code.UNIMPLEMENTED, "FakeTensor"),
        (lambda: GOOD.expand(1 << 56), Code.RESOURCE_EXHAUSTED, "allocate"),
        (lambda: GOOD.expand(1 << 62), Code.RESOURCE_EXHAUSTED, "too big"),
        (lambda: np.ma.ones(1), Code.INVALID_ARGUMENT, "MaskedArray is not a handle"),
        (lambda: np.array([[]], object), Code.INVALID_ARGUMENT, "Python objects"),
        (lambda: None, Code.INVALID_ARGUMENT, "NoneType is not a handle"),
        (lambda: not_found_error("why"), Code.INVALID_ARGUMENT, "why"),
    ],
)
def test_a_bad_handle(make, code, match, timeout):
    handles = [GOOD, jnp.ones(1), make()]
    error = transfer_from_device(handles, timeout)
    del handles  # pytest would print them, and some crash when printed
    assert_error(error, code, f"^handle 2: .*{match}")
    assert functions_in(error)[-1] == "transfer_from_device"


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ({"handles": GOOD}, "handles must be a list, not Tensor"),
        ({"handles": np.ones(0)}, "handles must be a list"),
        ({"handles": {"a": GOOD}}, "handles must be a list"),
        ({"handles": None}, "handles must be a list"),
        ({"dtypes": []}, "0 entries for 1 handles"),
        ({"dtypes": "f"}, "dtypes must be a list"),
        ({"dtypes": np.float32}, "dtypes must be a list"),
        ({"dtypes": ["float33"]}, r"dtypes\[0\]: unknown dtype 'float33'"),
        ({"dtypes": [object]}, "no number"),
        ({"dtypes": [GOOD]}, "expected a dtype"),
        ({"to": "jax"}, "to must be"),
        ({"timeout": "1"}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
    ],
)
def test_a_bad_argument(arguments, match):
    assert_error(data_to_tensors(**{"handles": [GOOD]} | arguments), Code.INVALID_ARGUMENT, match)


def test_a_dtype_that_torch_lacks():
    result = data_to_tensors([jnp.ones(1, "int4")], to="torch")
    assert_error(result, Code.UNIMPLEMENTED, "handle 0: .*int4")


OUT_OF_MEMORY = """
import jax, jax.numpy as jnp
from statusor_device import *
big = jax.jit(lambda x: jnp.broadcast_to(x.sum(), (1 << 56,)) * 2)
a = jnp.ones((2000, 2000))
"""


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_jax_out_of_memory_does_not_abort(backend):
    # Naming an accelerator makes the client start its copies early, as it would there.
    script = (
        f"jax.default_backend = lambda: {backend!r}"
        + """
for make in lambda: big(a @ a), lambda: big(a @ a)[:4] + 1:
    for timeout in None, 60:
        error = transfer_from_device([a, make()], timeout)
        print(error.code.name, error.message[:8], error.trace[-1].function)
print(transfer_tree({"k": jax.random.wrap_key_data(big(a @ a)[:2].astype("uint32"))}).code.name)
print(int(to_tensor(a.sum())))
    """
    )
    lines = output_of(OUT_OF_MEMORY + script).splitlines()
    assert lines[:4] == ["RESOURCE_EXHAUSTED handle 1 transfer_from_device"] * 4
    assert lines[4:] == ["RESOURCE_EXHAUSTED", "4000000"]


def slow_jax(callback):
    def compute(x):
        return jax.pure_callback(callback, jax.ShapeDtypeStruct((), "float32"), x[0, 0])

    # JAX runs a callback on this thread unless its input is pending. So compile it beforehand.
    x = jnp.eye(2000)
    compiled = jax.jit(compute).lower(x).compile()
    return compiled(x @ x @ x @ x @ x)


def test_another_xla_status_keeps_its_code():
    assert_error(transfer_from_device([slow_jax(lambda _: 1 / 0)]), Code.INTERNAL, "ZeroDivision")


def test_a_jax_timeout_and_other_threads():
    gate = Gate(np.float32(1))
    array = slow_jax(gate)
    assert_error(transfer_from_device([array], 0.01), Code.DEADLINE_EXCEEDED, "handle 0")
    threading.Thread(target=gate.open).start()
    assert assert_ok(transfer_from_device([array])) == [1]


def raiser(exception):
    def fail():
        raise exception

    return fail


@pytest.mark.parametrize(
    ("function", "code"),
    [
        (lambda: torch.empty(1 << 56), Code.RESOURCE_EXHAUSTED),
        (lambda: np.empty(1 << 56), Code.RESOURCE_EXHAUSTED),
        (lambda: deleted() + 1, Code.FAILED_PRECONDITION),
        (raiser(torch.OutOfMemoryError("CUDA out of memory.")), Code.RESOURCE_EXHAUSTED),
        (raiser(torch.OutOfMemoryError("Allocation on device")), Code.RESOURCE_EXHAUSTED),
        (raiser(RuntimeError("std::bad_alloc")), Code.RESOURCE_EXHAUSTED),
        (raiser(RuntimeError("CUDA error: out of memory")), Code.RESOURCE_EXHAUSTED),
        (raiser(RuntimeError("CUDA error: device-side assert triggered")), Code.INTERNAL),
        (raiser(jax.errors.JaxRuntimeError("UNAVAILABLE: peer")), Code.UNAVAILABLE),
        (raiser(jax.errors.JaxRuntimeError("OK: odd")), Code.UNKNOWN),
        (raiser(KeyError("Out of memory")), Code.UNKNOWN),
    ]
    + [(GOOD.cuda, Code.FAILED_PRECONDITION)] * (torch.version.cuda is None),
)
def test_library_exceptions_get_their_codes(device, function, code):
    buffer = device.execute(function)
    with pytest.raises(StatusError) as caught:
        to_tensor(buffer)
    assert caught.value.code is code
    assert caught.value.__cause__ is caught.value.status.cause is not None


def test_a_back_end_is_imported_only_for_its_handles():
    script = """
        import sys
        from statusor_device import *
        with HostDevice() as device:
            print(transfer_tree({"a": device.put(1), "b": object})["a"])
        print("torch" in sys.modules, "jax" in sys.modules)
        sys.modules["torch"] = None
        print(data_to_tensors([], to="torch"))
    """
    first, second, third = output_of(script).splitlines()
    assert (first, second) == ("1", "False False")
    assert third.startswith("FAILED_PRECONDITION") and "statusor[torch]" in third


def test_a_users_own_device():
    class Remote(list):
        pass

    class RemoteClient:
        handle_type = Remote

        def start_transfer(self, handles, deadline):
            started.append(len(handles))
            return (np.array(1 / handle[0]) for handle in handles if handle)

    started = []
    client = RemoteClient()
    assert register_client("remote", client) is OK
    assert get_client("remote") is client
    assert transfer_from_device([Remote([2]), GOOD, Remote([4])]) == [0.5, 1, 0.25]
    assert started == [2]
    assert_error(transfer_from_device([GOOD, Remote([0])]), Code.UNKNOWN, "handle 1: ZeroDivision")
    assert_error(transfer_from_device([Remote()]), Code.INTERNAL, "no result")
    assert_error(register_client("torch", client), Code.ALREADY_EXISTS)
    assert_error(register_client("other", object()), Code.INVALID_ARGUMENT)
    assert_error(get_client("tpu"), Code.NOT_FOUND, "torch")


def test_every_device_starts_before_any_is_waited_for():
    class Recorder:
        def __init__(self, name):
            self.handle_type = type(name, (), {})
            assert register_client(name, self) is OK

        def start_transfer(self, handles, deadline):
            steps.append("start")
            return (steps.append("wait") or np.zeros(1) for _ in handles)

    steps = []
    first, second = Recorder("first").handle_type, Recorder("second").handle_type
    assert_ok(transfer_from_device([first(), second(), first()]))
    assert steps == ["start", "start", "wait", "wait", "wait"]


def test_a_client_that_misbehaves():
    class Odd:
        handle_type = type("Handle", (), {})

        def start_transfer(self, handles, deadline):
            return [[1.0]] if len(handles) == 1 else 1 / 0

    assert register_client("odd", Odd()) is OK
    handle = Odd.handle_type()
    assert_error(transfer_from_device([GOOD, handle]), Code.INTERNAL, "^handle 1: .*a list")
    assert_error(transfer_from_device([GOOD, handle, handle]), Code.UNKNOWN, "^handle 1: Zero")


def test_numpy_refuses_an_error():
    with pytest.raises(TypeError, match=r"is_error.*NOT_FOUND"):
        np.asarray(not_found_error())
