"""Drop-ins for torch.nn's RNN, GRU and LSTM.

They derive from `nn.RNNBase`, which makes, names and initialises the parameters, and not from `nn.LSTM` and
its siblings, whose instances torch.compile refuses. A call that the kernels cannot take, a faulty one
included, goes to torch.nn's own `forward`, so its results and its errors are PyTorch's.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from recurra.errors import InputError
from recurra.graph import Cell
from recurra.torch.batch import Batch
from recurra.torch.cells import STORAGE_ORDER, torch_gru, torch_lstm, torch_rnn
from recurra.torch.eager import run_eagerly
from recurra.torch.layer import Layer, single_layers
from recurra.torch.recording import not_compiled, refuse_scripting, saving_a_graph
from recurra.torch.stack import (
    Input,
    Runner,
    choose_runner,
    current_weights,
    read_input,
    run_stack,
    without_autocast,
)
from recurra.torch.stepwise import run_stepwise

_CELL_OPERATORS: dict[str, Callable[..., Any]] = {
    "RNN_TANH": torch.rnn_tanh_cell,
    "RNN_RELU": torch.rnn_relu_cell,
    "GRU": torch.gru_cell,
    "LSTM": torch.lstm_cell,
}


class _DropIn(nn.RNNBase):
    _original: ClassVar[Any]

    def _describe(self, cell: Cell, **options: Any) -> None:
        """Find the layers, and the parameters' names in the order that the kernels store them."""
        sizes = (self.input_size, self.hidden_size, self.num_layers, self.bidirectional)
        self._described = self._settings()
        self._names = [
            name for names in self._all_weights for kind in STORAGE_ORDER for name in names if kind in name
        ]
        shapes, each = (
            [getattr(self, name).shape for name in self._names],
            len(self._names) // self.num_layers,
        )
        self._layers = [
            Layer(single, shapes[index * each : (index + 1) * each])
            for index, single in enumerate(single_layers(cell, *sizes, False, {"bias": self.bias, **options}))
        ]

    def _settings(self) -> tuple[Any, ...]:
        """torch.nn lets these change after construction, as structured pruning does."""
        sizes = (self.input_size, self.hidden_size, self.proj_size, self.num_layers)
        return (self.mode, self.bias, self.bidirectional, *sizes)

    def _states(self, hx: Any) -> list[Tensor]:
        if hx is None:
            return []
        states = list(hx) if self.mode == "LSTM" and isinstance(hx, tuple | list) else [hx]
        if len(states) != 1 + (self.mode == "LSTM") or not all(isinstance(s, Tensor) for s in states):
            wanted = "a pair of tensors (h, c)" if self.mode == "LSTM" else "a tensor"
            raise InputError(f"the second argument, hx, must be {wanted}; give lengths as lengths=")
        return states

    def forward(self, input: Tensor | PackedSequence, hx: Any = None, lengths: Any = None) -> tuple[Any, Any]:
        """As torch.nn's. With `lengths`, steps past a sequence's end are not read, and give 0."""
        if not isinstance(input, PackedSequence) and input.dim() not in (2, 3):
            return self._in_torch(input, hx)
        given, weights = read_input(input, lengths, self.batch_first), current_weights(self, self._names)
        states = self._states(hx)
        if torch._C._is_any_autocast_enabled():
            x, states = without_autocast(given.x, states, weights)
            given = given._replace(x=x)
        run = self._runner(given, states, weights)
        if run is None:
            if lengths is not None:
                return self._with_lengths(given, hx)
            if given.packed is not None and hx is not None:
                self.check_forward_args(given.x, hx, given.packed.batch_sizes)  # nn.LSTM leaves this out
            return self._in_torch(input, hx)
        y, finals = run_stack(run, self._layers, given, states, weights, self.dropout if self.training else 0)
        return y, tuple(finals) if self.mode == "LSTM" else finals[0]

    @not_compiled  # which would take cuDNN's operator apart
    def _in_torch(self, input: Tensor | PackedSequence, hx: Any) -> tuple[Any, Any]:
        y, final = self._original.forward(self, input, hx)
        return y, final

    def _runner(self, given: Input, states: list[Tensor], weights: list[Tensor]) -> Runner | None:
        """None leaves the call to torch.nn."""
        run = choose_runner([given.x, *states, *weights])
        if run is run_stepwise or self._settings() != self._described or not self._fits(given, states):
            return None
        if given.batch.lengths is not None:
            return run
        if run is not run_eagerly:
            # With PyTorch's operators, a saved graph runs where Recurra is not installed.
            return None if saving_a_graph() else run
        if given.packed is not None or torch.is_autocast_enabled("cpu"):
            return run
        # Packing the weights does not pay when they are used only once or twice.
        time, batch = given.x.shape[self.batch_first], given.batch.size
        if time == 1 and not self.bidirectional and not self.proj_size:
            return self._run_one_step if batch < 16 or torch.is_grad_enabled() else run
        few_rows = time * batch <= 8 and self.hidden_size >= 192
        return None if few_rows and not torch.is_grad_enabled() else run

    def _run_one_step(
        self, layer: Layer, x: Tensor, batch: Batch, states: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """By the operator behind nn.LSTMCell or its siblings. Stacking gives each result its own memory."""
        step, time_axis = _CELL_OPERATORS[self.mode], int(batch.batch_first)
        old = [state.squeeze(0) for state in states]
        old = old or [x.new_zeros(batch.size, self.hidden_size)] * len(layer.state_widths)
        x = x.squeeze(time_axis)
        new = step(x, old, *weights) if self.mode == "LSTM" else [step(x, old[0], *weights)]
        return torch.stack(new[:1], time_axis), [torch.stack([state]) for state in new]

    def __prepare_scriptable__(self) -> NoReturn:
        refuse_scripting()

    def _fits(self, given: Input, states: list[Tensor]) -> bool:
        x, first = given.x, self._layers[0]
        shape, axes = x.shape, 3 if given.packed is None else 2
        if (
            len(shape) != axes
            or shape[-1] != self.input_size
            or shape[1 if given.batch.batch_first else 0] == 0
        ):
            return False
        slots = first.directions * self.num_layers
        return not states or [s.shape for s in states] == [
            given.state_shape(slots, w) for w in first.state_widths
        ]

    @not_compiled
    def _with_lengths(self, given: Input, hx: Any) -> tuple[Any, Any]:
        """Through PyTorch's packed operators, which refuse a length of 0: that gets a dummy step."""
        x, lengths, batch_axis = given.x, given.batch.lengths, 0 if self.batch_first else 1
        assert lengths is not None
        given.batch.check_lengths(x)
        states = [state.unsqueeze(1) if given.unbatched else state for state in self._states(hx)]
        if not states:
            states = [x.new_zeros(self.get_expected_hidden_size(x, None))]
            if self.mode == "LSTM":
                states.append(x.new_zeros(*states[0].shape[:2], self.hidden_size))
        hx = tuple(states) if self.mode == "LSTM" else states[0]
        self.check_forward_args(x, hx, None)

        empty = (lengths == 0).to(x.device)[:, None]
        x = x.masked_fill(empty.unsqueeze(1 - batch_axis), 0)
        packed = pack_padded_sequence(x, lengths.clamp(min=1), self.batch_first, enforce_sorted=False)
        packed, last = self._in_torch(packed, hx)
        y = pad_packed_sequence(packed, self.batch_first, total_length=x.shape[1 - batch_axis])[0]
        y = y.masked_fill(empty.unsqueeze(1 - batch_axis), 0)
        pairs = zip(states, self._states(last), strict=True)
        finals = [torch.where(empty, state, final) for state, final in pairs]
        if given.unbatched:
            y, finals = y.squeeze(batch_axis), [final.squeeze(1) for final in finals]
        return y, tuple(finals) if self.mode == "LSTM" else finals[0]


def _refuse_projection(keywords: dict[str, Any]) -> None:
    if "proj_size" in keywords:
        raise InputError("proj_size is an argument of LSTM only, not of RNN or GRU")


class RNN(_DropIn):
    """`torch.nn.RNN`, with the same arguments, parameters and results."""

    _original = nn.RNN

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        _refuse_projection(keywords)
        if nonlinearity not in ("tanh", "relu"):
            raise InputError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        super().__init__(
            f"RNN_{nonlinearity.upper()}", input_size, hidden_size, num_layers, *arguments, **keywords
        )
        self.nonlinearity = nonlinearity
        self._describe(torch_rnn, activation=nonlinearity)


class GRU(_DropIn):
    """`torch.nn.GRU`, with the same arguments, parameters and results."""

    _original = nn.GRU

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        _refuse_projection(keywords)
        super().__init__("GRU", *arguments, **keywords)
        self._describe(torch_gru)


class LSTM(_DropIn):
    """`torch.nn.LSTM`, with the same arguments, parameters and results."""

    _original = nn.LSTM
    get_expected_cell_size = nn.LSTM.get_expected_cell_size
    check_forward_args = nn.LSTM.check_forward_args  # type: ignore[assignment]
    permute_hidden = nn.LSTM.permute_hidden  # type: ignore[assignment]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("LSTM", *arguments, **keywords)
        self._describe(torch_lstm, projection=self.proj_size)
