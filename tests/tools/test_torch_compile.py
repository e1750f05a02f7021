"""Under `torch.compile`, a function gives the values and the errors of eager code."""

import pytest
import torch

from statusor import (
    OK,
    Code,
    Error,
    StatusError,
    assign_or_return,
    catches,
    from_exception,
    invalid_argument_error,
    is_error,
    not_found_error,
    propagates,
    return_error,
    return_if_error,
    throws,
)

SHARED = not_found_error("shared").with_payload("key", b"data")
GOOD, SCALAR, NEGATIVE, SMALL = torch.ones(3), torch.tensor(1.0), -torch.ones(3), torch.ones(3) / 5

# torch's own import of its compiler uses what torch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def double(x):
    return x * 2 if x.ndim else not_found_error("a scalar")


def positive(x):
    return Error(Code.OUT_OF_RANGE, "negative") if x.sum() < 0 else x


@catches(ValueError)
def first(x):
    if not x.ndim:
        raise ValueError("no first")
    return x[0]


def statement(x):
    y = assign_or_return(double(x), "doubling")
    return y + 1


def nested(x):
    return_if_error(OK if x.ndim else SHARED, lambda: "lazy", code=Code.ABORTED)
    return torch.relu(assign_or_return(double(x))) + x.sin() * assign_or_return(
        double(x + 1), f"{x.ndim} dimensions"
    )


def shared(x):
    return assign_or_return(x if x.ndim else SHARED, "looking").cos()


def guarded(x):
    with torch.no_grad():
        y = assign_or_return(double(x))
    return y + 1


def comprehension(x):
    return sum([assign_or_return(double(y)) for y in (x, x + 1)])


def caught(x):
    return assign_or_return(first(x), "picking") + 1


def converted(x):
    if not x.ndim:
        return_error(from_exception(KeyError("k")))
    return x + 1


@torch.no_grad()
def no_grad(x):
    y = assign_or_return(double(x.cos()))
    return y + 1


def breaks(x):
    y = assign_or_return(positive(x.exp() * x), "first").sin()
    torch._dynamo.graph_break()
    return y.exp() + assign_or_return(positive(x - 1), "second")


@torch.no_grad()
def no_grad_breaks(x):
    y = x.exp()
    torch._dynamo.graph_break()
    y = assign_or_return(positive(y * x), "first")
    return sum([assign_or_return(positive(z)) for z in (y - 1, y)])


def lazy_breaks(x):
    return sum(assign_or_return(positive(y)) for y in (x, x - 1))


WHOLE = [statement, nested, shared, guarded, comprehension, caught, converted, no_grad]
BROKEN = [breaks, no_grad_breaks, lazy_breaks]


@pytest.fixture(params=["recompiled", "wrapped"])
def decorate(request, monkeypatch):
    monkeypatch.setenv("STATUSOR_INLINE", "1" if request.param == "recompiled" else "0")
    torch.compiler.reset()
    return propagates


def outcome(result):
    return (result, result.trace) if is_error(result) else result.tolist()


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("function", WHOLE + BROKEN)
def test_values_and_errors_are_those_of_eager_code(decorate, function, backend):
    function = decorate(function)
    compiled = torch.compile(function, backend=backend)
    inputs = [GOOD, SCALAR, NEGATIVE, SMALL, SCALAR, GOOD]
    expected = [outcome(function(x)) for x in inputs]
    assert {type(each) for each in expected} >= {tuple}
    assert [outcome(compiled(x)) for x in inputs] == expected


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("function", WHOLE)
def test_success_is_a_full_graph(decorate, function, backend):
    function = decorate(function)
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    assert torch.equal(compiled(GOOD), function(GOOD))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_module_trains_and_fails(decorate, backend):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)

        @decorate
        def forward(self, x):
            return self.layer(assign_or_return(double(x), "input"))

    model = Model()
    torch.compile(model, backend=backend, fullgraph=True)(GOOD).backward()
    assert model.layer.weight.grad.tolist() == [[2, 2, 2]]
    torch.compiler.reset()
    assert outcome(torch.compile(model, backend=backend)(SCALAR)) == outcome(model(SCALAR))


def test_each_call_passes_on_its_own_error(decorate):
    @decorate
    def add(x, other):
        return x.sin() + assign_or_return(other, "adding")

    compiled = torch.compile(add, backend="eager")
    for other in GOOD, SHARED, invalid_argument_error("a"), invalid_argument_error("b"), SMALL:
        assert outcome(compiled(GOOD, other)) == outcome(add(GOOD, other))


def test_throws(decorate):
    compiled = torch.compile(throws(decorate(statement)), backend="eager")
    assert compiled(GOOD).tolist() == [3, 3, 3]
    with pytest.raises(StatusError, match="doubling: a scalar"):
        compiled(SCALAR)


def test_the_code_around_a_break_and_after_a_failure_is_still_compiled(monkeypatch):
    monkeypatch.delenv("STATUSOR_INLINE", raising=False)
    torch.compiler.reset()
    ran = []

    def backend(graph, inputs):
        operations = [node.target for node in graph.graph.nodes if node.op == "call_method"]
        return lambda *arguments: ran.extend(operations) or graph(*arguments)

    compiled = torch.compile(propagates(breaks), backend=backend)
    for _ in range(2):
        assert is_error(compiled(NEGATIVE))
        ran.clear()
        assert not is_error(compiled(GOOD))
        assert [name for name in ran if name != "sum"] == ["exp", "sin", "exp"]
