"""Results are exact and the caller's own."""

import gc
import tracemalloc

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from torch._subclasses.fake_tensor import FakeTensorMode

from statusor import Code
from statusor.testing import assert_error
from statusor_device import HostDevice, to_tensor, to_tensors, transfer_tree
from support import output_of

Z = torch.tensor([1 + 2j, 3 - 4j])
GRID = torch.arange(12.0).reshape(3, 4)
LARGE = torch.arange(1 << 20, dtype=torch.float32).reshape(1024, 1024)
TENSORS = {
    "0-d": torch.tensor(3),
    "empty": torch.ones(0, 3),
    "transposed": GRID.T,
    "offset": GRID[1:, ::2],
    "last axis of one": GRID.T[:, :1],
    "expanded": torch.ones(1).expand(5),
    "conjugate": Z.conj(),
    "negative": Z.conj().imag,
    "requires grad": torch.nn.Parameter(GRID.clone()) * 2,
    "parameter": torch.nn.Parameter(GRID.bfloat16()),
    "subclass": GRID.as_subclass(type("Sub", (torch.Tensor,), {})),
    "no memory": torch._efficientzerotensor(3),
    "no memory, offset": torch._efficientzerotensor(3)[1:],
    "bool": GRID > 5,
    "bfloat16": GRID.bfloat16().T,
    "bfloat16 0-d": torch.tensor(1.5, dtype=torch.bfloat16),
    "float8": GRID.to(torch.float8_e4m3fn),
    "large": LARGE.T,
    "large bfloat16": LARGE.bfloat16(),
}


def assert_own(array):
    assert type(array) is np.ndarray
    assert array.flags.writeable and array.flags.owndata and array.flags.c_contiguous


@pytest.mark.parametrize("name", TENSORS)
def test_torch(name):
    tensor = TENSORS[name]
    expected = tensor.detach().clone().tolist()
    array, twin = to_tensor(tensor), to_tensor(tensor, to="torch")
    assert_own(array)
    assert (array.shape, f"torch.{array.dtype}") == (tensor.shape, str(tensor.dtype))
    assert (twin.shape, twin.dtype, twin.requires_grad) == (tensor.shape, tensor.dtype, False)
    assert array.tolist() == twin.tolist() == expected
    array.fill(1), twin.fill_(1)
    assert tensor.detach().clone().tolist() == expected


@pytest.mark.parametrize("size", [4, 1 << 20])
def test_the_source_stays_resizable(size):
    tensor = torch.ones(size)
    to_tensor(tensor)
    assert tensor.resize_(2 * size).numel() == 2 * size


@pytest.mark.parametrize(
    "dtype", ["float32", "bfloat16", "float8_e5m2", "int4", "complex64", "bool"]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_jax(dtype, shape):
    source = jnp.ones(shape, dtype)
    array = to_tensor(source)
    assert_own(array)
    assert (array.dtype, array.shape) == (source.dtype, shape)
    assert array.tolist() == source.tolist()
    array.fill(0)
    assert to_tensor(source).tolist() == jnp.ones(shape, dtype).tolist()


@pytest.mark.parametrize("spec", [("x", "y"), ("x",), (None, "y"), ()])
def test_sharded(spec):
    mesh = Mesh(np.array(jax.devices("cpu")).reshape(2, 2), ("x", "y"))
    expected = np.arange(32.0, dtype=np.float32).reshape(4, 8)
    array = to_tensor(jax.device_put(expected, NamedSharding(mesh, PartitionSpec(*spec))))
    assert_own(array)
    np.testing.assert_array_equal(array, expected)


@given(
    st.lists(
        arrays.arrays(
            st.sampled_from(["bool", "uint8", "int32", "float16", "float32", "complex64"]),
            arrays.array_shapes(min_dims=0, min_side=0),
        ),
        max_size=6,
    ),
    st.randoms(),
)
def test_a_mixed_list_keeps_order_and_bits(sources, rng):
    with HostDevice() as device:
        makers = [device.put, torch.from_numpy, jnp.asarray, np.asarray]
        results = to_tensors(rng.choice(makers)(source) for source in sources)
    for source, result in zip(sources, results, strict=True):
        assert_own(result)
        assert not np.shares_memory(source, result)
        assert (result.dtype, result.shape) == (source.dtype, source.shape)
        assert result.tobytes() == source.tobytes()


@pytest.mark.parametrize("make", [torch.ones, jnp.ones])
def test_one_copy_of_memory(make):
    source = make(1 << 22)
    tracemalloc.start()
    array = to_tensor(source)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert array.nbytes <= peak < 1.05 * array.nbytes


@pytest.mark.parametrize("spec", [("x",), ()])
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_no_host_copy_stays_on_a_jax_array(spec, backend, monkeypatch):
    # A read of int4 copies on a CPU, as any read does on an accelerator.
    mesh = Mesh(np.array(jax.devices("cpu")), "x")
    source = jax.device_put(jnp.ones(1 << 22, "int4"), NamedSharding(mesh, PartitionSpec(*spec)))
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    tracemalloc.start()
    array = to_tensor(source)
    gc.collect()  # JAX lets go of Python objects a little late
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_own(array)
    assert (peak if spec == () else kept) < 1.1 * array.nbytes
    array.fill(0)
    assert np.asarray(source).astype(int).sum() == source.size


class Exporter:
    """An array of some other library."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


def test_numpy_and_dlpack_arrays(tmp_path):
    grid = np.arange(6.0).reshape(2, 3)
    mapped = np.memmap(tmp_path / "mapped", "int8", "w+", shape=3)
    sources = [grid.T, np.broadcast_to(1, 2), np.array(["a"]), np.ones(1, "bfloat16"), mapped]
    *copies, foreign = to_tensors([*sources, Exporter(grid.T)])
    for source, copy in zip([*sources, grid.T], [*copies, foreign], strict=True):
        assert_own(copy)
        assert (copy.dtype, copy.tolist()) == (source.dtype, source.tolist())
    assert to_tensor(Exporter(grid), "int8", to="torch").tolist() == grid.tolist()
    assert type(transfer_tree({"a": Exporter(grid)})["a"]) is np.ndarray


def test_dlpack_arrays_that_cannot_be_read():
    on_a_gpu, odd_dtype = Exporter(np.ones(1), (2, 0)), Exporter(torch.ones(1).bfloat16())
    assert_error(transfer_tree([on_a_gpu]), Code.UNIMPLEMENTED, r"^tree\[0\]: .*not on the host")
    assert_error(transfer_tree([odd_dtype]), Code.UNIMPLEMENTED, "dtype")


def run_in_fake_mode(function):
    def run(tensor):
        with FakeTensorMode(allow_non_fake_inputs=True):
            function(tensor)

    return run


@pytest.mark.parametrize(
    "transform", [torch.func.functionalize, torch.func.grad, torch.func.vmap, run_in_fake_mode]
)
@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_an_outside_tensor_inside_a_transform(transform, to):
    def function(tensor):
        results.extend(to_tensors(sources, to=to))
        for previous in arrays, tensors:
            results.extend(transfer_tree(sources, to=to, into=previous))
        return tensor.sum()

    sources, results = [*TENSORS.values(), GRID.T[1:, 1:2]], []
    expected = to_tensors(sources)
    arrays = [np.zeros_like(array) for array in expected]
    tensors = to_tensors(arrays, to="torch")
    transform(function)(torch.ones(2))
    assert [each.tobytes() for each in to_tensors(results)] == [e.tobytes() for e in expected] * 3


@pytest.mark.parametrize("transform", [torch.func.functionalize, torch.func.grad, torch.func.vmap])
@pytest.mark.parametrize("size", [3, 1 << 20])
def test_a_tensor_of_a_transform_is_refused(transform, size):
    def function(tensor):
        views = tensor, tensor[1:], tensor.bfloat16(), tensor + 1
        errors.extend(transfer_tree([view]) for view in views)
        return tensor.sum()

    errors = []
    transform(function)(torch.ones(2, size))
    assert len(errors) == 4
    for error in errors:
        assert_error(error, Code.INVALID_ARGUMENT, "torch.func")


@pytest.mark.filterwarnings("ignore")
def test_inside_a_compiled_function():
    @torch.compile(backend="eager")
    def step(tensor):
        doubled = tensor * 2
        views = [doubled, doubled.bfloat16(), doubled.expand(1 << 19, 2)]
        return to_tensors(views), transfer_tree(views, to="torch")

    for value in 1.0, 2.0:
        arrays, tensors = step(torch.full([2], value))
        assert [float(each.max()) for each in arrays + tensors] == [2 * value] * 6


def test_the_lazy_device():
    script = """
        import torch, torch._lazy.ts_backend
        from statusor_device import transfer_tree
        torch._lazy.ts_backend.init()
        first, second = (torch.arange(3.0).to("lazy") * factor for factor in (2, 3))
        for timeout in None, 60:
            arrays = transfer_tree([first[1:], torch.ones(1), second[1:]], timeout=timeout)
            print([array.tolist() for array in arrays])
    """
    assert output_of(script).splitlines() == ["[[2.0, 4.0], [1.0], [3.0, 6.0]]"] * 2


def test_to_torch_from_other_devices(device):
    sources = [np.array([1, 2], ">i4"), np.array([1, 2], ml_dtypes.bfloat16)]
    first, second = to_tensors(map(device.put, sources), to="torch")
    assert (first.dtype, second.dtype) == (torch.int32, torch.bfloat16)
    assert first.tolist() == second.tolist() == [1, 2]
