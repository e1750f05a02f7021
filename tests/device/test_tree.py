import collections
import dataclasses
import io
import operator
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from statusor import Code
from statusor.testing import assert_error, assert_ok
from statusor_device import transfer_tree

Pair = collections.namedtuple("Pair", "left right")


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class State:
    params: dict
    name: str = dataclasses.field(default="run", metadata={"static": True})


class Config(dict):
    pass


class Layers(list):
    pass


def trained():
    model = torch.nn.Sequential(
        torch.nn.Embedding(5, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 5)
    )
    model[2].weight = model[0].weight
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.arange(5)).sum().backward()
    optimizer.step()
    return model, optimizer


def test_a_torch_checkpoint():
    model, optimizer = trained()
    checkpoint = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}
    copy = assert_ok(transfer_tree(checkpoint, to="torch"))
    assert list(copy) == list(checkpoint)
    assert copy["model"]._metadata == checkpoint["model"]._metadata
    assert copy["model"]["0.weight"] is copy["model"]["2.weight"]
    assert copy["model"]["0.weight"].data_ptr() != model[0].weight.data_ptr()
    assert checkpoint["model"]["0.weight"].data_ptr() == model[0].weight.data_ptr()

    torch.save(copy, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    other_model, other_optimizer = trained()
    other_model.load_state_dict(loaded["model"])
    other_optimizer.load_state_dict(loaded["optimizer"])
    torch.testing.assert_close(other_model.state_dict(), model.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(other_optimizer.state_dict(), optimizer.state_dict(), rtol=0, atol=0)


def test_different_views_are_not_tied():
    z = torch.tensor([[1j, 2j], [3j, 4j]])
    views = [z, z.T, z.conj(), z[0], z.imag, z.conj().imag]
    assert [a.tolist() for a in assert_ok(transfer_tree(views))] == [v.tolist() for v in views]


def test_a_jax_pytree():
    weights, key = jnp.arange(3.0), jax.random.key(1)
    tree = Pair(State({"z": weights, "a": State([weights, None])}), key)
    copy = assert_ok(transfer_tree(tree))
    assert jax.tree.structure(copy) == jax.tree.structure(tree)
    assert list(copy.left.params) == ["z", "a"]
    assert type(copy.left.params["z"]) is np.ndarray
    assert copy.left.params["z"] is copy.left.params["a"].params[0]
    assert jax.random.uniform(copy.right) == jax.random.uniform(key)


def test_containers_and_other_leaves_are_kept(device):
    handle, array = device.put(1), np.ones(1)
    tree = {
        1: Config(a=Layers([handle, array])),
        "b": collections.defaultdict(list, a=collections.deque([handle], maxlen=2)),
        None: collections.UserDict(a=handle),
    }
    copy = assert_ok(transfer_tree(tree))
    assert [type(value) for value in copy.values()] == [type(value) for value in tree.values()]
    assert (type(copy[1]["a"]), copy["b"]["a"].maxlen) == (Layers, 2)
    assert copy[1]["a"][0] == copy["b"]["a"][0] == copy[None]["a"] == 1
    assert copy[1]["a"][1] == array and copy[1]["a"][1] is not array
    assert tree[1]["a"][0] is tree[None]["a"] is handle
    assert (transfer_tree(handle), transfer_tree(None), transfer_tree("text")) == (1, None, "text")


def test_the_error_names_the_key_path():
    tree = {"run": [State({"pair": Pair(1, Config(w=torch.ones(1, device="meta")))})]}
    error = assert_error(transfer_tree(tree), Code.FAILED_PRECONDITION)
    assert error.message.startswith("tree['run'][0].params['pair'].right['w']: ")


def test_tensors_with_no_address_are_not_tied():
    first, second = (torch.ones(3, 2, device="meta")[1] for _ in range(2))
    zero = torch._efficientzerotensor(3)
    assert_error(transfer_tree([zero[1:], first, second]), Code.FAILED_PRECONDITION, r"tree\[1\]")
    one, other = assert_ok(transfer_tree([zero[1:], torch._efficientzerotensor(3)[1:]]))
    assert one is not other and one.tolist() == other.tolist() == [0, 0]


def test_the_static_data_of_a_jax_node():
    class Model:
        def apply(self):
            """A bound method is equal only to one of the same instance."""

    frozen, mutable = State({"w": jnp.ones(1)}, Model().apply), State({"w": jnp.ones(1)}, ["a"])
    copy = assert_ok(transfer_tree([frozen, mutable]))
    assert jax.tree.structure(copy) == jax.tree.structure([frozen, mutable])
    mutable.name.append("b")
    assert (copy[1].name, type(copy[1].params["w"])) == (["a"], np.ndarray)


def test_static_data_is_copied_if_it_holds_an_array_that_can_be_written():
    live, fixed = np.zeros(1), jnp.zeros(1)
    tree = [State({}, lambda: live), jax.tree_util.Partial(lambda: live), State({}, lambda: fixed)]
    state, function, kept = assert_ok(transfer_tree(tree))
    live += 1
    assert state.name() == function() == 0
    assert jax.tree.structure(kept) == jax.tree.structure(tree[2])


def test_a_mesh_or_a_compiled_function_in_static_data_is_no_live_array():
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")
    step = jax.jit(lambda x: x * np.ones(2))
    tree = State({"w": step(jnp.ones(2))}, lambda: (mesh, step))
    assert jax.tree.structure(assert_ok(transfer_tree(tree))) == jax.tree.structure(tree)


@pytest.mark.parametrize("to", ["numpy", "torch"])
@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_a_typed_key_outlives_its_source(to, impl):
    keys = jax.random.split(jax.random.key(1, impl=impl), 3)
    expected = jax.random.uniform(keys[2])
    copy = assert_ok(transfer_tree({"keys": keys}, to=to))
    keys.delete()
    assert jax.random.uniform(copy["keys"][2]) == expected


def test_shardings_are_kept():
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")
    places = [mesh, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))]
    places += [jax.devices()[0], jax.nn.relu, jax.jit(abs)]
    assert all(map(operator.is_, assert_ok(transfer_tree(places)), places))


def test_a_mutable_jax_array():
    if hasattr(jax, "new_ref"):
        reference = jax.new_ref(jnp.zeros(2))
        copy = assert_ok(transfer_tree({"count": reference}))
        reference[...] += 1
        assert (type(copy["count"]), copy["count"].tolist()) == (np.ndarray, [0, 0])
    assert transfer_tree({"step": 3}) == {"step": 3}


def test_nothing_waits_for_the_collector(no_collector):
    source = Config(w=torch.ones(2), pair=Pair(1, np.ones(1)))
    previous = assert_ok(transfer_tree(source))
    copy = assert_ok(transfer_tree(source, into=previous))
    watched = [weakref.ref(each) for each in (source, source["w"], previous, copy, copy["w"])]
    del source, previous, copy
    assert [each() for each in watched] == [None] * 5


def test_a_sentinel_keeps_its_identity():
    unset = object()
    snapshot = assert_ok(transfer_tree([unset, lambda value=unset: value is unset]))
    assert snapshot[0] is unset and snapshot[1]()
