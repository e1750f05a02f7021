"""A snapshot shares nothing that can change with its source, or else it is an error."""

import array
import collections
import dataclasses
import datetime
import enum
import functools
import logging
import operator
import pathlib
import random
import re
import threading
import types
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from statusor import OK, Code, not_found_error
from statusor.testing import assert_error, assert_ok
from statusor_device import transfer_from_device, transfer_tree

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Record:
    value: object


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


class Plain:
    def __init__(self, value):
        self.value = value

    def get(self):
        return self.value


class Slotted:
    __slots__ = ("__dict__", "value")

    def __init__(self, value):
        self.value, self.other = value, 1


class Selfish(Plain):
    def __deepcopy__(self, memo):
        return self


class Detaching(Plain):
    """Its state is made anew each time that it is asked for."""

    def __getstate__(self):
        return [self.value.detach() if torch.is_tensor(self.value) else self.value]

    def __setstate__(self, state):
        [self.value] = state


class Curried(Plain):
    def __reduce__(self):
        return functools.partial(Curried, self.value), ()


class Closing(Plain):
    def __reduce__(self):
        value = self.value
        return lambda: Closing(value), ()


class Decorator(Plain):
    def __init__(self, value):
        functools.update_wrapper(self, value_of)
        self.value = value

    __call__ = Plain.get


class Store(collections.abc.MutableMapping):
    def __init__(self, **items):
        self._items = items

    def __getitem__(self, key):
        return self._items[key]

    def __setitem__(self, key, value):
        self._items[key] = value

    def __delitem__(self, key):
        del self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Dotted(dict):
    __getattr__ = dict.__getitem__


def in_an_array(value):
    holder = np.empty(1, object)
    holder[0] = value
    return holder


def value_of(holder):
    return holder.value


def with_an_attribute(value):
    def function(): ...

    function.value = value
    return function


def in_a_record_array(value):
    holder = np.zeros(1, [("value", object), ("count", int)])
    holder["value"][0] = value
    return holder


# How to wrap a value, how to get it back, and what a path calls it.
HOLDERS = {
    "list": (lambda v: [v], lambda h: h[0], "[0]"),
    "tuple": (lambda v: (1, v), lambda h: h[1], "[1]"),
    "named tuple": (lambda v: Pair(1, v), lambda h: h.right, ".right"),
    "dict": (lambda v: {"k": v}, lambda h: h["k"], "['k']"),
    "tuple key": (lambda v: {(1, 2): v}, lambda h: h[1, 2], "[(1, 2)]"),
    "no repr": (lambda v: {10**5000: v}, lambda h: h[10**5000], "[<int>]"),
    "ordered": (lambda v: collections.OrderedDict(k=v), lambda h: h["k"], "['k']"),
    "default": (lambda v: collections.defaultdict(list, k=v), lambda h: h["k"], "['k']"),
    "deque": (lambda v: collections.deque([v], 3), lambda h: h[0], "[0]"),
    "mapping": (lambda v: Store(k=v), lambda h: h["k"], "._items['k']"),
    "proxy": (lambda v: types.MappingProxyType({"k": v}), lambda h: h["k"], "['k']"),
    "attributes": (lambda v: Attributes(value=v), value_of, "['value']"),
    "dotted": (lambda v: Dotted(value=v), value_of, "['value']"),
    "namespace": (lambda v: types.SimpleNamespace(value=v), value_of, ".value"),
    "dataclass": (Record, value_of, ".value"),
    "frozen": (Frozen, value_of, None),
    "plain": (Plain, value_of, ".value"),
    "slots": (Slotted, value_of, ".value"),
    "selfish": (Selfish, value_of, ".value"),
    "detaching": (Detaching, value_of, None),
    "curried": (Curried, value_of, None),
    "decorator": (Decorator, value_of, ".value"),
    "set": (lambda v: {Plain(v)}, lambda h: next(iter(h)).value, None),
    "key": (lambda v: {Plain(v): 1}, lambda h: next(iter(h)).value, "<a key>.value"),
    "object array": (in_an_array, lambda h: h[0], None),
    "partial": (lambda v: functools.partial(print, v), lambda h: h.args[0], None),
    "method": (lambda v: Plain(v).get, lambda h: h(), None),
    "attached": (lambda v: types.MethodType(lambda s: s.value, Plain(v)), operator.call, None),
    "closure": (lambda v: lambda: v, operator.call, "<closure v>.cell_contents"),
    "default argument": (lambda v: lambda v=v: v, operator.call, ".__defaults__[0]"),
    "keyword default": (lambda v: lambda *, v=v: v, operator.call, ".__kwdefaults__['v']"),
    "function attribute": (with_an_attribute, value_of, ".value"),
    "factory": (lambda v: collections.defaultdict(lambda: v), lambda h: h.default_factory(), None),
    "closing": (Closing, value_of, None),
    "record array": (in_a_record_array, lambda h: h["value"][0], None),
    "exception": (ValueError, lambda h: h.args[0], None),
}


@pytest.mark.parametrize(("to", "kind"), [("numpy", np.ndarray), ("torch", torch.Tensor)])
@pytest.mark.parametrize("name", HOLDERS)
def test_a_handle_is_found_in_any_object(name, to, kind):
    wrap, unwrap, _ = HOLDERS[name]
    live = torch.ones(2)
    source = wrap(live)
    copy = assert_ok(transfer_tree(source, to=to))
    live += 1
    assert (type(copy), type(unwrap(copy))) == (type(source), kind)
    assert unwrap(copy).tolist() == [1, 1]
    assert unwrap(source) is live


@pytest.mark.parametrize("name", [name for name, (*_, path) in HOLDERS.items() if path])
def test_an_error_names_the_path(name):
    wrap, _, path = HOLDERS[name]
    for bad in torch.ones(1, device="meta"), threading.Lock():
        assert transfer_tree({"at": wrap(bad)}).message.startswith(f"tree['at']{path}: ")


# How to make a mutable leaf, and how to change it.
LEAVES = [
    (lambda: torch.zeros(2), lambda leaf: leaf.add_(1)),
    (lambda: torch.zeros(2, 3).bfloat16().T, lambda leaf: leaf.add_(1)),
    (lambda: np.zeros(2), lambda leaf: leaf.fill(1)),
    (lambda: np.ma.array([0, 0], mask=[0, 1]), lambda leaf: leaf.mask.fill(False)),
    (lambda: jnp.zeros(2), lambda leaf: leaf.delete()),
    (lambda: bytearray(2), lambda leaf: leaf.append(1)),
    (lambda: array.array("i", [0]), lambda leaf: leaf.append(1)),
]


@st.composite
def graphs(draw):
    """Return a tree, how to change each mutable part of it, and how to open each holder."""
    nodes, changes, openers, lists = [], [], {}, []
    for make, change in draw(st.lists(st.sampled_from(LEAVES), min_size=1, max_size=4)):
        nodes.append(make())
        changes.append(functools.partial(change, nodes[-1]))

    def any_node():
        return nodes[draw(st.integers(0, len(nodes) - 1))]

    for name in draw(st.lists(st.sampled_from([*HOLDERS, *["fork"] * 8]), max_size=10)):
        if name == "fork":
            lists.append([any_node(), any_node()])
            nodes.append(lists[-1])
        else:
            wrap, unwrap, _ = HOLDERS[name]
            nodes.append(wrap(any_node()))
            openers[id(nodes[-1])] = unwrap
    for each in lists:
        each.append(any_node())  # which may hold this list
        changes.append(each.clear)
    return nodes, changes, openers


def pair_up(source, copy, openers, seen):
    """Check that `copy` has the shape of `source`, ties and cycles too, and yield its parts."""
    if id(source) in seen:
        assert seen[id(source)] is copy or isinstance(source, torch.Tensor | types.MethodType)
        return
    seen[id(source)] = copy
    assert copy is not source
    if (unwrap := openers.get(id(source))) is not None:
        assert type(copy) is type(source)
        yield from pair_up(unwrap(source), unwrap(copy), openers, seen)
    elif type(source) is list:
        yield copy
        for children in zip(source, copy, strict=True):
            yield from pair_up(*children, openers, seen)
    else:
        assert contents(copy) == contents(source)
        yield copy


def contents(part):
    if type(part) is list:
        return list(map(id, part))
    return part.tolist() if hasattr(part, "tolist") else list(part)


@settings(max_examples=300)
@given(graphs(), st.sampled_from(["numpy", "torch"]), st.sampled_from(["no", "earlier", "itself"]))
def test_changing_the_source_never_changes_the_result(graph, to, reuse):
    tree, changes, openers = graph
    into = {"no": None, "earlier": assert_ok(transfer_tree(tree, to=to)), "itself": tree}[reuse]
    copy = assert_ok(transfer_tree(tree, to=to, into=into))
    parts = list(pair_up(tree, copy, openers, {}))
    before = list(map(contents, parts))
    for change in changes:
        change()
    assert list(map(contents, parts)) == before


class Updating(Plain):
    def __setstate__(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("cls", [Plain, Record, Updating])
def test_the_attributes_of_an_object_that_they_refer_to(cls):
    trainer = cls(None)
    trainer.value, trainer.weights = Plain(trainer), torch.ones(1)
    copy = assert_ok(transfer_tree(vars(trainer)))
    assert vars(copy["value"].value) is copy
    assert type(copy["weights"]) is np.ndarray


def test_an_object_that_reads_an_unfinished_list_sees_nothing_live():
    class Eager(Plain):
        def __setstate__(self, state):
            self.value = list(state["value"])

    tree = []
    tree += [Eager(tree), torch.ones(1)]
    assert not any(map(torch.is_tensor, assert_ok(transfer_tree(tree))[0].value))


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_random_generators_resume(to):
    draws = {
        random.Random(1): lambda rng: rng.random(),
        np.random.default_rng(1): lambda rng: rng.random(),
        np.random.RandomState(1): lambda rng: rng.random(),
        torch.Generator(): lambda rng: torch.rand((), generator=rng),
    }
    copies = assert_ok(transfer_tree(list(draws), to=to))
    for (source, draw), copy in zip(draws.items(), copies, strict=True):
        assert draw(source) == draw(copy)


def test_which_numpy_arrays_become_tensors():
    tree = [np.ones(1), Record({"a": np.ones(1)}), Plain({"a": np.ones(1)}), np.array(["text"])]
    bare, record, plain, text = assert_ok(transfer_tree(tree, to="torch"))
    assert type(bare) is type(record.value["a"]) is torch.Tensor
    assert type(plain.value["a"]) is type(text) is np.ndarray


def test_a_numpy_array_that_an_object_uses_stays_one_in_every_place():
    mean = np.ones(1)
    bare, scaler = assert_ok(transfer_tree([mean, Plain(mean)], to="torch"))
    assert bare is scaler.value and type(bare) is np.ndarray


def test_closures_keep_their_own_variables():
    count = 0

    def advance(steps):
        nonlocal count
        count += 1
        return advance(steps - 1) if steps > 1 else count

    copy, read, unassigned = assert_ok(transfer_tree([advance, lambda: count, lambda: later]))
    later = advance(5)
    assert (read(), copy(2), read(), count) == (0, 2, 2, 5)
    assert copy.__qualname__ == advance.__qualname__
    with pytest.raises(NameError):
        unassigned()


def test_a_weak_proxy_is_no_handle():
    live = torch.ones(1)
    for proxy in weakref.proxy(live), weakref.proxy(Plain(1)):
        assert_error(transfer_from_device([proxy]), Code.INVALID_ARGUMENT, "is not a handle")
        assert_error(transfer_tree([proxy]), Code.INVALID_ARGUMENT, r"^tree\[0\]: .*weak")


def test_keys_that_would_become_one():
    live = torch.ones(1)
    error = transfer_tree({live: 1, live.detach(): 2}, to="torch")
    assert_error(error, Code.INVALID_ARGUMENT, "two of its keys become one")


def test_constants_stay_the_same_objects():
    class Phase(enum.Enum):
        TRAIN = enum.auto()

    constants = [Phase.TRAIN, Plain, lambda: 1, len, np, np.add, object(), ..., OK, b"bytes"]
    constants += [torch.float32, np.dtype("int8"), np.float32(1), logging.getLogger("train")]
    constants += [functools.cache(lambda: 1), (1, "a")]
    for source, copy in zip(constants, assert_ok(transfer_tree(constants)), strict=True):
        assert copy is source


def test_other_values_come_back_equal():
    values = [pathlib.Path("a"), datetime.datetime.now(datetime.UTC), range(3), frozenset({1})]
    values += [
        re.compile("a"),
        torch.Size([1]),
        torch.device("cpu"),
        collections.Counter("aab"),
        np.str_("a"),
    ]
    copies = assert_ok(transfer_tree(values))
    assert (copies, list(map(type, copies))) == (values, list(map(type, values)))


class Singleton:
    def __new__(cls):
        if not hasattr(cls, "instance"):
            cls.instance = super().__new__(cls)
            cls.instance.weights = torch.ones(1)
        return cls.instance


class FailsToLoad(Plain):
    def __setstate__(self, state):
        raise ValueError("no")


WEIGHTS = np.ones(1)


def optimizer():
    return torch.optim.SGD([torch.ones(1, requires_grad=True)])


@pytest.mark.parametrize(
    ("make", "match"),
    [
        (threading.Lock, "cannot be copied: .*lock"),
        (lambda: (each for each in ()), "cannot be copied: .*generator"),
        (lambda: memoryview(bytearray(1)), "cannot be copied"),
        (lambda: weakref.ref(Plain), "cannot be copied"),
        (lambda: functools.cache(Plain(torch.ones(1)).get), "what it wraps holds arrays"),
        (lambda: jax.jit(lambda x, w=WEIGHTS: x * w), "what it wraps holds arrays"),
        (lambda: FailsToLoad(1), "cannot be copied: ValueError"),
        (Singleton, "one instance"),
        (lambda: not_found_error("no shard"), "unchecked error: no shard"),
        (lambda: torch.nn.Linear(1, 1), r"state_dict\(\) of this Linear"),
        (optimizer, r"state_dict\(\) of this SGD"),
        (lambda: torch.optim.lr_scheduler.StepLR(optimizer(), 1), r"state_dict\(\) of this StepLR"),
    ],
)
def test_a_refusal(make, match):
    error = transfer_tree({"run": Record([make()])})
    assert_error(error, Code.INVALID_ARGUMENT, rf"^tree\['run'\]\.value\[0\]: .*{match}")
    assert type(Singleton().weights) is torch.Tensor


def test_a_model_behind_a_function_is_refused():
    model = torch.nn.Linear(1, 1)
    for function in model.forward, functools.partial(model, 1), lambda x: model(x):
        assert_error(transfer_tree([function]), Code.INVALID_ARGUMENT, r"state_dict\(\) of this")


def test_a_tree_that_is_too_deep():
    tree = []
    for _ in range(100_000):
        tree = [tree]
    assert_error(transfer_tree(tree), Code.INVALID_ARGUMENT, "^tree is nested too deeply")


def test_a_shared_part_is_read_once():
    tree = [torch.ones(1)]
    for _ in range(200):
        tree = (tree, tree)
    left, right = assert_ok(transfer_tree(tree))
    assert left is right
