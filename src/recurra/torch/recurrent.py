"""Any cell as a PyTorch module."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from recurra.errors import CellError, InputError
from recurra.graph import Cell
from recurra.graph.tracer import LAYER_KEYWORDS
from recurra.nn import recurrent
from recurra.nn.architecture import Architecture, WeightSlot
from recurra.nn.checks import share, whole_number
from recurra.nn.initialisers import initialise
from recurra.torch.layer import Layer, single_layers
from recurra.torch.recording import refuse_scripting
from recurra.torch.stack import Input, choose_runner, current_weights, read_input, run_stack, without_autocast
from recurra.torch.stepwise import initial_states


def _parameter_name(slot: WeightSlot) -> str:
    return f"{slot.weight.name.replace('.', '_')}_l{slot.layer}{'_reverse' * slot.direction}"


class Recurrent(nn.Module):
    """`recurra.Recurrent` as a module, with the same arguments and results.

        layer = recurra.torch.Recurrent("lstm-peephole", 8, 32, bidirectional=True)
        y, state = layer(x, lengths)

    Parameters are named in PyTorch's manner: the weight "f.h" of the first layer is `f_h_l0`, and
    `f_h_l0_reverse` in the second direction. Without a `seed`, they start from PyTorch's generator.
    """

    def __init__(
        self,
        cell: Cell | str,
        input_size: int,
        hidden_size: int,
        layers: int = 1,
        bidirectional: bool = False,
        seed: int | None = None,
        *,
        reverse: bool = False,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        batch_first: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__()
        shape = (input_size, hidden_size, layers, bidirectional, reverse, keywords)
        self.architecture = architecture = Architecture(cell, *shape)
        self.input_size, self.hidden_size, self.output_size = (
            input_size,
            hidden_size,
            architecture.output_size,
        )
        self.dropout = share("dropout", dropout)
        self.recurrent_dropout = share("recurrent_dropout", recurrent_dropout)
        self.batch_first = bool(batch_first)
        self._layers = [
            Layer(single, [slot.shape for slot in single.weights.values()])
            for single in single_layers(architecture.cell, *shape)
        ]
        slots = architecture.weights.values()
        self._names = [_parameter_name(slot) for slot in slots]
        self._reads_state = [slot.weight.is_recurrent for slot in slots]
        for name, slot in zip(self._names, slots, strict=True):
            if name in self._parameters:
                raise CellError(f"{architecture.cell.origin}: two weights would both be called {name!r}")
            self.register_parameter(name, nn.Parameter(torch.empty(slot.shape, device=device, dtype=dtype)))
        # The states that start from a buffer `initial_<name>`, as those of an imported layer may.
        self._started: list[str] = []
        self.reset_parameters(seed)

    def reset_parameters(self, seed: int | None = None) -> None:
        """Start again from the values that `recurra.Recurrent` has for this seed."""
        if seed is None:
            seed = int(torch.randint(2**62, (), device="cpu"))
        flat = np.empty(self.architecture.weight_count, np.float32)
        initialise(self.architecture, flat, whole_number("seed", seed, 0, 2**64 - 1))
        self._load(flat)

    @torch.no_grad()
    def _load(self, flat: Any) -> None:
        slots = self.architecture.weights.values()
        for weight, slot in zip(current_weights(self, self._names), slots, strict=True):
            weight.copy_(torch.from_numpy(flat[slot.where].reshape(slot.shape)))

    @classmethod
    def from_layer(cls, layer: recurrent.Recurrent) -> "Recurrent":
        """A module with a copy of the layer's weights, which starts from the same state."""
        settings = {name: getattr(layer, name) for name in LAYER_KEYWORDS if name != "seed"}
        module = cls(**settings, seed=0, **layer.architecture.keywords)
        module._load(layer.parameter.value)
        module.architecture = layer.architecture
        _, starts = layer(np.zeros((1, 1, layer.input_size)), lengths=[0])
        for state, start in zip(layer.architecture.graph.states, starts.values(), strict=True):
            if (start != np.float32(state.initial)).any():
                module._started.append(state.name)
                module.register_buffer(f"initial_{state.name}", torch.tensor(start))
        return module

    def to_layer(self) -> recurrent.Recurrent:
        """A `recurra.Recurrent` with a copy of the weights, to stream, trace or export."""
        arrays = [weight.float().numpy(force=True) for weight in current_weights(self, self._names)]
        weights = dict(zip(self.architecture.weights, arrays, strict=True))
        return recurrent.Recurrent.from_weights(
            self.architecture, weights, 0, self.dropout, self.recurrent_dropout
        )

    def __prepare_scriptable__(self) -> NoReturn:
        refuse_scripting()

    def extra_repr(self) -> str:
        shape = self.architecture
        settings = {
            name: getattr(shape, name) for name in ("layers", "bidirectional", "reverse")
        } | shape.keywords
        listed = "".join(f", {name}={value!r}" for name, value in settings.items())
        return f"{shape.name!r}, {self.input_size}, {self.hidden_size}{listed}"

    def forward(
        self, x: Tensor | PackedSequence, lengths: Any = None, state: Mapping[str, Tensor] | None = None
    ) -> tuple[Any, dict[str, Tensor]]:
        """x [batch, time, input] -> y [batch, time, output_size] and the final state.

        A state maps each of the cell's states to [layers * directions, batch, width]. `x` may also be a
        `PackedSequence`, or one sequence [time, input], whose states have no batch axis.
        """
        self._check_input(x)
        given, weights = read_input(x, lengths, self.batch_first), current_weights(self, self._names)
        if self.training and self.recurrent_dropout:
            weights = [
                functional.dropout(weight, self.recurrent_dropout) if reads_state else weight
                for weight, reads_state in zip(weights, self._reads_state, strict=True)
            ]
        if state is None and self._started:
            state = {}
        data, states = without_autocast(given.x, [] if state is None else self._states(given, state), weights)
        if not torch._C._is_any_autocast_enabled():
            _check_alike(data, states, weights)
        run, dropout = choose_runner([data, *states, *weights]), self.dropout if self.training else 0
        y, finals = run_stack(run, self._layers, given._replace(x=data), states, weights, dropout)
        return y, dict(zip(self.architecture.state_widths, finals, strict=True))

    def _check_input(self, x: Any) -> None:
        data, axes = (x.data, (2,)) if isinstance(x, PackedSequence) else (x, (2, 3))
        if not isinstance(data, Tensor):
            raise InputError(f"x must be a tensor or a PackedSequence, not {type(x).__name__}")
        if data.dim() not in axes or data.shape[-1] != self.input_size:
            leading = "batch, time" if self.batch_first else "time, batch"
            raise InputError(f"x must have shape [{leading}, {self.input_size}], not {list(data.shape)}")

    def _states(self, given: Input, state: Mapping[str, Tensor]) -> list[Tensor]:
        """All the states in the cell's order, with the initial value for any that is left out."""
        widths, states = self.architecture.state_widths, []
        if not isinstance(state, Mapping) or any(name not in widths for name in state):
            raise InputError(f"state must be a dict whose keys are among {list(widths)}")
        for index, (name, width) in enumerate(widths.items()):
            shape, value = given.state_shape(self.architecture.slots, width), state.get(name)
            if value is None and name in self._started:
                value = getattr(self, f"initial_{name}").expand(-1, given.batch.size, -1).reshape(shape)
            elif value is None:
                value = initial_states(self.architecture, given.batch.size, given.x)[index].view(shape)
            elif not isinstance(value, Tensor) or value.shape != shape:
                raise InputError(f"state[{name!r}] must be a tensor of shape {list(shape)}")
            states.append(value)
        return states


def _check_alike(x: Tensor, states: list[Tensor], weights: list[Tensor]) -> None:
    for what, others in (("the state", states), ("the module", weights[:1])):
        for other in others:
            if (other.dtype, other.device) != (x.dtype, x.device):
                raise InputError(
                    f"x is {x.dtype} on {x.device}, but {what} is {other.dtype} on {other.device}"
                )
