"""A layer whose states start from given arrays, as an ONNX node's do when they are constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.kernels.memory import Array
from recurra.nn.architecture import Architecture


class StartedArchitecture(Architecture):
    """`starts` maps states to [directions, 1, width], or to [directions, batch, width] for one batch size."""

    def __init__(self, plain: Architecture, starts: Mapping[str, Array]) -> None:
        vars(self).update(vars(plain))
        self._plain, self.starts = plain, starts

    def join_states(self, name: str, states: Mapping[str, Any] | None, batch: int) -> Array | None:
        if name != "dstate" and isinstance(states, Mapping | None):
            states = dict(states or {})
            for state, start in self.starts.items():
                if states.get(state) is not None:
                    continue
                directions, rows, width = start.shape
                if rows not in (1, batch):
                    raise InputError(
                        f"the ONNX node's constant initial_{state} is for a batch of {rows}, not of {batch}"
                    )
                states[state] = np.broadcast_to(start, (directions, batch, width))
        return super().join_states(name, states, batch)

    def __reduce__(self) -> Any:
        return StartedArchitecture, (self._plain, self.starts)
