import math

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from statusor import Code, is_error
from statusor.testing import assert_error, assert_ok
from statusor_device import HostDevice, data_to_tensors

INTEGERS = ["bool", "int4", "uint4", "int8", "uint8", "int32", "int64", "uint64"]
FLOATS = [
    "float4_e2m1fn",
    "float8_e4m3fn",
    "float8_e5m2",
    "bfloat16",
    "float16",
    "float32",
    "float64",
]
EDGES = [0, 1, -1, 2, 0.5, 127, 255, 256, 500, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63]
EDGES += [2**64 - 1, -(2**63), 1e39, math.inf, -math.inf, math.nan]


def cast(source, target):
    with HostDevice() as device:
        result = data_to_tensors([device.put(source)], [target])
    return result if is_error(result) else result[0]


@pytest.mark.parametrize(
    ("value", "source", "target"),
    [
        (300, "int64", "uint8"),
        (2**40 + 5, "int64", "int32"),
        (500, "float32", "float8_e4m3fn"),
        (math.inf, "float32", "float8_e4m3fn"),
        (100, "float32", "float4_e2m1fn"),
        (1e39, "float64", "bfloat16"),
        (-1, "int8", "uint64"),
        (1.5, "bfloat16", "int32"),
        (math.nan, "float32", "int32"),
        (2.0**63, "float64", "int64"),
        (2.0**31, "float32", "int32"),
        (-1.0, "float32", "uint32"),
        (0.5, ">f8", "int8"),
        (2**53 + 1, "int64", "float64"),
        (2, "int8", "bool"),
        (1 + 1e-50j, "complex128", "float32"),
        (1 + 1e39j, "complex128", "complex64"),
    ],
)
def test_a_changed_value_is_out_of_range(value, source, target):
    result = cast(np.array([[0, value]], source), target)
    assert_error(result, Code.OUT_OF_RANGE, rf"^handle 0: the {source} .* at \[0, 1\] .* {target}$")


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (0.1, "float64", "float16", 0.0999755859375),
        (1e-50, "float64", "float32", 0),
        (math.inf, "float64", "bfloat16", math.inf),
        (2 + 0j, "complex64", "uint8", 2),
        (3, "int64", "complex64", 3),
        (-(2.0**63), "float32", "int64", -(2**63)),
        (1, ">i4", "bool", True),
    ],
)
def test_allowed_casts(value, source, target, expected):
    result = assert_ok(cast(np.array(value, source), target))
    assert (result.dtype, result.shape, result.item()) == (target, (), expected)


@settings(max_examples=1500)
@given(
    st.sampled_from(EDGES), st.sampled_from(INTEGERS + FLOATS), st.sampled_from(INTEGERS + FLOATS)
)
def test_against_python_numbers(value, source, target):
    with np.errstate(all="ignore"):
        array = np.array([value]).astype(source)
        exact = np.array([array.item()])
        before, after = array.item(), exact.astype(target).item()
    result = cast(array, target)
    if before == after or (math.isnan(before) and math.isnan(after)):
        got = assert_ok(result).item()
        assert math.isnan(got) if math.isnan(before) else got == before
    elif source in FLOATS and target in FLOATS and abs(after - before) <= abs(before) / 8:
        assert is_error(result) if math.isinf(before) else assert_ok(result).item() == after
    else:
        assert_error(result, Code.OUT_OF_RANGE)


def test_the_place_in_a_large_array():
    source = np.zeros((1000, 1000))
    source[999, 998] = 0.5
    assert_error(cast(source, "int8"), Code.OUT_OF_RANGE, r"\[999, 998\]")


@pytest.mark.parametrize("target", ["int32", "float16", "bfloat16", "float32"])
@pytest.mark.parametrize("size", [2, 600])
def test_a_cast_is_contiguous_and_the_callers_own(target, size):
    source = torch.arange(size * size).remainder(100).float().view(size, size).T
    [result] = assert_ok(data_to_tensors([source], [target]))
    assert result.flags.c_contiguous and result.flags.owndata
    assert result.tolist() == source.tolist()


def test_numpys_error_state_is_neither_read_nor_changed():
    with np.errstate(all="raise"):
        assert cast(np.array(1e-50), "float32") == 0
        assert set(np.geterr().values()) == {"raise"}


def test_ways_to_name_a_dtype():
    names = [None, torch.bfloat16, jnp.bfloat16, "bfloat16", np.dtype("int8"), float]
    results = assert_ok(data_to_tensors([torch.ones(1)] * 6, names))
    assert [str(r.dtype) for r in results] == ["float32", *["bfloat16"] * 3, "int8", "float64"]
