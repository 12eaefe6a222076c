"""The registered operators, and the tools that record a graph."""

import io

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._python_dispatch import TorchDispatchMode
from torch_interop.twins import assert_close, outcome, results_and_gradients, twins

import recurra.torch
from recurra.errors import InputError
from recurra.torch.layer import Layer

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*torch.jit.*:DeprecationWarning", "ignore::torch.jit.TracerWarning"
)


class Calls(TorchDispatchMode):
    """Records the arguments that our operators get."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "recurra":
            self.seen.append((operator, arguments))
        return operator(*arguments, **(keywords or {}))


def as_leaves(argument, gradient):
    if isinstance(argument, list):
        return [as_leaves(item, gradient) for item in argument]
    if isinstance(argument, torch.Tensor) and argument.is_floating_point():
        return argument.detach().requires_grad_(gradient)
    return argument


def compiled(module, **keywords):
    torch.compiler.reset()
    return torch.compile(module, fullgraph=True, backend="aot_eager", **keywords)


@pytest.mark.parametrize("packed", [False, True])
def test_opcheck(packed):
    module, x = recurra.torch.LSTM(3, 5, bidirectional=True), torch.randn(4, 2, 3, requires_grad=True)
    given = [pack_padded_sequence(x, [4, 2])] if packed else [x, (torch.randn(2, 2, 5),) * 2, [2, 4]]
    with Calls() as calls:
        outcome(module, *given)
    (forward, forward_arguments), (backward, backward_arguments) = calls.seen
    torch.library.opcheck(forward, as_leaves(list(forward_arguments), True))
    torch.library.opcheck(backward, as_leaves(list(backward_arguments), False))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(("kind", "keywords"), [("GRU", {"bias": False}), ("LSTM", {"proj_size": 4})])
def test_one_graph_serves_every_size_and_follows_the_weights(kind, keywords):
    ours, theirs = twins(kind, 3, 5, 2, batch_first=True, bidirectional=True, **keywords)
    fast = compiled(ours, dynamic=True)
    for index, (batch, time) in enumerate([(2, 7), (40, 30)]):
        x = torch.randn(batch, time, 3, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            torch.testing.assert_close(outcome(fast, x), outcome(theirs, x), rtol=1e-4, atol=2e-4)
        for module in (ours, theirs):
            module.weight_hh_l0.data.mul_(2)


def test_compiling_any_cell_with_lengths():
    module, x = recurra.torch.Recurrent("jordan", 3, 5, outputs=4), torch.randn(2, 6, 3)
    fast, state = compiled(module), {"y": torch.rand(1, 2, 4)}
    for lengths in (torch.tensor([6, 1]), torch.tensor([0, 3])):
        assert_close(outcome(fast, x, lengths, state), outcome(module, x, lengths, state))
    with torch.no_grad():
        assert_close(fast(x), module(x))
    with pytest.raises(InputError, match="lengths"):
        fast(x, torch.tensor([7, 1]), state)


@pytest.mark.parametrize("ordered", [False, True])
def test_compiling_with_a_packed_batch(ordered):
    ours, theirs = twins("GRU", 3, 5)
    x = pack_padded_sequence(torch.randn(4, 2, 3), [4, 2], enforce_sorted=ordered)
    assert_close(outcome(compiled(ours), x), outcome(theirs, x))


def test_the_compiler_stays_out_of_an_eager_backward_pass(monkeypatch):
    compiling, backward = [], Layer.backward

    def spy(*arguments):
        compiling.append(torch.compiler.is_compiling())
        return backward(*arguments)

    monkeypatch.setattr(Layer, "backward", spy)
    y, _ = recurra.torch.GRU(3, 5)(torch.randn(4, 2, 3))
    torch.compiler.reset()
    torch.compile(lambda y: y.sum().backward(), backend="eager")(y)
    assert compiling == [False]


def test_compiling_leaves_other_dtypes_to_torch():
    ours, theirs = twins("LSTM", 3, 5, dtype=torch.float64)
    x = torch.randn(4, 2, 3, dtype=torch.float64)
    torch.compiler.reset()
    assert_close(outcome(torch.compile(ours, backend="aot_eager"), x), outcome(theirs, x))


def test_uneven_groups_fit_the_operator(torch_threads):
    torch_threads(4)
    module, x, lengths = recurra.torch.GRU(32, 64), torch.randn(300, 12, 32), [300] + [1] * 11
    with Calls():
        found = outcome(module, x, lengths=lengths)
    assert_close(found, outcome(module, x, lengths=lengths))


def test_second_derivatives_through_the_operator():
    def penalty(module, x):
        [slope] = torch.autograd.grad(module(x)[0].square().sum(), x, create_graph=True)
        return results_and_gradients(slope, module.parameters())

    (ours, theirs), x = twins("GRU", 3, 5), torch.randn(4, 2, 3, requires_grad=True)
    with Calls():
        assert_close(penalty(ours, x), penalty(theirs, x))


@pytest.mark.filterwarnings("ignore:The tensor attributes")  # as with torch.nn.LSTM
def test_a_saved_graph_of_a_standard_cell_needs_no_recurra():
    ours, theirs = twins("LSTM", 3, 5)
    program, traced = (
        torch.export.export(ours, (torch.randn(4, 2, 3),)),
        torch.jit.trace(ours, torch.randn(4, 2, 3)),
    )
    assert "recurra" not in program.graph_module.code
    assert "recurra::" not in str(traced.inlined_graph)
    x, longer = torch.randn(4, 2, 3), torch.randn(7, 3, 3)
    assert_close(program.module()(x), theirs(x))
    assert_close(traced(longer), theirs(longer))


def test_a_saved_graph_of_any_cell_runs_at_other_sizes_and_trains():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = recurra.torch.Recurrent("gru", 3, 5)

        def forward(self, x, lengths):
            return self.layer(x, lengths)[0]

    model, example, file = Model(), (torch.randn(2, 4, 3), torch.tensor([4, 1])), io.BytesIO()
    free = torch.export.Dim.DYNAMIC
    torch.export.save(torch.export.export(model, example, dynamic_shapes=([free, free, None], [free])), file)
    file.seek(0)
    other = (torch.randn(3, 6, 3, requires_grad=True), torch.tensor([2, 6, 0]))
    for saved in (torch.export.load(file).module(), torch.jit.trace(model, example)):
        assert_close(outcome(saved, *other), outcome(model, *other))


@pytest.mark.parametrize("module", [recurra.torch.GRU(3, 5), recurra.torch.Recurrent("gru", 3, 5)])
def test_scripting_is_refused(module):
    with pytest.raises(InputError, match=r"use torch\.export"):
        torch.jit.script(torch.nn.Sequential(module))
