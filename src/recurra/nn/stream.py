"""Running a one-way layer on a sequence that arrives a step or a chunk at a time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from recurra.errors import InputError
from recurra.kernels import memory
from recurra.kernels.engine import States
from recurra.kernels.kernel import job_of
from recurra.kernels.memory import Array
from recurra.kernels.sequences import Sequences
from recurra.kernels.threads import alone
from recurra.nn.checks import floats

if TYPE_CHECKING:
    from recurra.nn.recurrent import Recurrent

_FLOAT32 = np.dtype(np.float32)


class Stream:
    """One sequence's running state. It follows changes to the layer's weights; use one stream per thread."""

    def __init__(self, layer: "Recurrent") -> None:
        if layer.bidirectional or layer.reverse:
            kind = "bidirectional" if layer.bidirectional else "reverse"
            raise InputError(
                f"a {kind} layer cannot stream: it starts from the last step, which is yet to come"
            )
        self._layer, self._parameter, self._shape = layer, layer.parameter, (layer.input_size,)
        self._states = layer.architecture.new_states(1)
        self._version = -1
        self.reset()

    def _prepare(self) -> None:
        """Lay out a whole step through all layers as one native job on fixed buffers."""
        architecture, weights = self._layer.architecture, self._layer.packed_weights()
        sequences, rows = Sequences.padded(1, 1), memory.empty(1, architecture.input_size)
        self._input, self._phases = rows[0], []
        for layer, engine in enumerate(architecture.engines):
            [packed] = weights.get(layer, engine.inference)
            source, rows = rows, memory.empty(1, engine.inference.layout.output_floats)
            states = States(self._states, self._states, architecture.slots, layer)
            self._phases.append(engine.inference.phase(packed, sequences, None, source, rows, states))
        self._output: Array = rows[0]
        self._job, self._run = job_of(*self._phases), alone()
        self._version = weights.version

    def step(self, x: Any) -> Array:
        """x [input] -> y [output], a new array."""
        if type(x) is not np.ndarray or x.dtype is not _FLOAT32 or x.shape != self._shape:
            x = floats("x", x, self._shape)
        if self._version != self._parameter.version:
            self._prepare()
        self._input[...] = x
        self._run(self._job)
        return self._output.copy()

    def chunk(self, x: ArrayLike) -> Array:
        """Several steps at once: x [time, input] -> y [time, output]."""
        rows = floats("x", x, ("time", *self._shape))
        y, self.state = self._layer.run_rows(rows, Sequences.padded(1, len(rows)), self.state)
        return y

    __call__ = chunk

    def reset(self) -> None:
        """Start a new sequence."""
        self.state = {}

    @property
    def state(self) -> Mapping[str, Array]:
        """A copy of the state, each [layers, 1, width] as the layer takes it. Assign one to restore it."""
        return self._layer.architecture.split_states(self._states.copy(), 1)

    @state.setter
    def state(self, state: Mapping[str, Array]) -> None:
        self._states[:] = self._layer.architecture.join_states("state", {} if state is None else state, 1)

    def __reduce__(self) -> Any:
        """The job holds addresses, so a copy lays out its own."""
        return _restored, (self._layer, self.state)


def _restored(layer: "Recurrent", state: Mapping[str, Array]) -> Stream:
    stream = Stream(layer)
    stream.state = state
    return stream
