"""One state of a layer's weights, in the packed forms that its passes read."""

import functools

from recurra.kernels.engine import Pass
from recurra.kernels.kernel import run
from recurra.kernels.memory import Array
from recurra.nn.architecture import Architecture, NamedArrays


class PackedWeights:
    """Packs `flat` for each pass on first use. What it has handed out never changes."""

    def __init__(self, architecture: Architecture, flat: Array, version: int = 0) -> None:
        self._architecture, self._flat, self.version = architecture, flat, version
        self._packed: dict[Pass, Array] = {}

    @functools.cached_property
    def snapshot(self) -> NamedArrays:
        copy = self._flat.copy()
        copy.flags.writeable = False
        return NamedArrays(self._architecture, copy)

    def get(self, layer: int, *passes: Pass) -> list[Array]:
        if missing := [each for each in passes if each not in self._packed]:
            weights = self._flat[self._architecture.layer_slices[layer]]
            addresses = self._architecture.engines[layer].addresses(weights)
            buffers, phases = zip(*[each.packing(addresses) for each in missing], strict=True)
            run(*phases)
            self._packed.update(zip(missing, buffers, strict=True))
        return [self._packed[each] for each in passes]
