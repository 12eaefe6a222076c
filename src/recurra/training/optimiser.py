"""AdamW with clipping, row-sparse gradients and weight averaging, in one native call a step."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from recurra.errors import InputError, TrainingError
from recurra.kernels import memory
from recurra.kernels.kernel import Phase, run
from recurra.kernels.memory import Array, address
from recurra.kernels.ops import adam
from recurra.kernels.threads import parts_for
from recurra.nn.checks import floats, share
from recurra.nn.gradients import RowGradient
from recurra.nn.parameter import Parameter
from recurra.nn.recurrent import Gradients, Recurrent
from recurra.training.checks import amount

# About as many multiply-adds as updating one weight costs.
_WORK_PER_WEIGHT = 48


class Tuned(NamedTuple):
    """A parameter whose learning rate and weight decay are these multiples of the optimiser's."""

    parameter: Parameter
    lr: float = 1.0
    weight_decay: float = 1.0


Trainable = Recurrent | Parameter | Tuned


def _copy(values: Array | float, size: int) -> Array:
    array = memory.aligned(size)
    array[:] = values
    return array


class _Moments:
    """What the optimiser remembers of one parameter."""

    def __init__(self, tuned: Tuned, averaging: bool) -> None:
        self.parameter, self.lr, self.weight_decay = tuned
        value = self.parameter.value
        self.shape, self.steps = value.shape, 0
        self.mean, self.square = _copy(0, value.size), _copy(0, value.size)
        self.average = _copy(value.ravel(), value.size) if averaging else None
        # The optimiser's `_history` at the last update: one number, or one for each row of a sparse table.
        self.marks: Any = 0.0
        self.first_entry: Any = None

    def record(self, gradient: Array, size: int) -> tuple[int, ...]:
        """As `adam.Record`."""
        value = self.parameter.value
        if value.shape != self.shape or value.dtype != np.float32 or not value.flags.c_contiguous:
            raise InputError(f"a parameter must stay a contiguous float32 array of shape {self.shape}")
        average = 0 if self.average is None else address(self.average)
        return address(value), address(gradient), address(self.mean), address(self.square), average, size

    def averaged(self, history: float) -> Array:
        value = self.parameter.value
        assert self.average is not None
        kept = np.exp(history - np.asarray(self.marks)).astype(np.float32)
        result = self.average.reshape(self.shape) - value
        result *= kept[:, None] if kept.ndim else kept
        result += value
        return result


def _indices(name: str, given: Any, bound: int) -> Any:
    indices = np.ascontiguousarray(given, np.int64)
    # Read as unsigned, a negative index is a huge one.
    if indices.ndim != 1 or (len(indices) and indices.view(np.uint64).max() >= bound):
        raise InputError(f"a row gradient's {name} must be a flat array of numbers from 0 to {bound - 1}")
    return indices


class AdamW:
    """Adam with decoupled weight decay, as `torch.optim.AdamW` after `clip_grad_norm_`.

        optimiser = AdamW(layer, lr=1e-3)
        y, state, backward = layer.forward(x)
        optimiser.step(backward(y - target))

    `trained` is a layer, or a list of layers and parameters. Gradients are scaled down together when their
    norm exceeds `clip`; None turns that off. `lr` may be changed between steps. With `average`, such as
    0.999, an exponential moving average of the weights is kept too; see `averaged`.
    """

    def __init__(
        self,
        trained: Trainable | Iterable[Trainable],
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        clip: float | None = 1.0,
        average: float | None = None,
    ) -> None:
        self.lr, self.eps = amount("lr", lr, zero=True), amount("eps", eps)
        if np.shape(betas) != (2,):
            raise InputError(f"betas must be two numbers, such as (0.9, 0.999), not {betas!r}")
        self.betas = share("betas[0]", betas[0]), share("betas[1]", betas[1])
        self.weight_decay = amount("weight_decay", weight_decay, zero=True)
        self.clip = None if clip is None else amount("clip", clip)
        self._average = 0.0 if average is None else share("average", average)
        self.steps = 0
        # The logarithm of the product of all the average's decays so far.
        self._history = 0.0
        self._moments: dict[Parameter, _Moments] = {}
        for item in trained if isinstance(trained, Iterable) and type(trained) is not Tuned else [trained]:
            given = item.parameter if isinstance(item, Recurrent) else item
            tuned = Tuned(given) if isinstance(given, Parameter) else given
            if not isinstance(tuned, Tuned):
                raise InputError(f"AdamW trains Recurra's layers and parameters, not {type(item).__name__}")
            self._moments[tuned.parameter] = _Moments(tuned, bool(self._average))

    @property
    def parameters(self) -> list[Parameter]:
        return list(self._moments)

    def step(self, gradients: Gradients | Iterable[Gradients] | Mapping[Parameter, Any]) -> float:
        """Update the weights, and return the gradients' norm before clipping.

        `gradients` is what a layer's `backward` returned, a list of those in the order of the layers, or
        arrays and `RowGradient`s by parameter. If they are not finite, nothing changes and `TrainingError`
        is raised.
        """
        self.lr = amount("lr", self.lr, zero=True)
        pairs = self._checked(gradients)
        sizes = (each.values.size if type(each) is RowGradient else each.size for _, each in pairs)
        parts = parts_for(sum(sizes) * _WORK_PER_WEIGHT)
        sums = np.zeros(adam.SUMS + parts)
        records: list[int] = []
        rates: list[float] = []
        phases = []
        for moments, gradient in pairs:
            if type(gradient) is RowGradient:
                phases.append(self._row_phases(moments, gradient, sums, parts))
            else:
                records += moments.record(gradient, gradient.size)
                rates += self._rates(moments, self._history - moments.marks)
        table, count = np.array(records, np.int64), len(records) // len(adam.Record)
        squaring = adam.square_dense.phase(table, count, sums, parts=parts)
        phases.append((squaring, adam.update_dense.phase(table, np.array(rates), count, sums, parts=parts)))
        before, after = zip(*phases, strict=True)
        try:
            run(*before, adam.find_clipping.phase(sums, parts, self.clip or math.inf), *after)
        finally:  # Ctrl-C arrives as the native call returns, and the layers must still see the new weights
            for moments, _ in pairs:
                moments.parameter.version += 1

        norm = float(sums[adam.NORM])
        if not math.isfinite(norm):
            raise TrainingError(f"the gradient is not finite at step {self.steps + 1}; no weight was changed")
        self._count_step([moments for moments, _ in pairs])
        return norm

    def _checked(self, gradients: Any) -> list[tuple[_Moments, Any]]:
        if not isinstance(gradients, Mapping):
            listed = list(gradients) if isinstance(gradients, Iterable) else [gradients]
            if len(listed) != len(self._moments) or not all(isinstance(g, Gradients) for g in listed):
                raise InputError(
                    f"step needs what backward returned, for each of {len(self._moments)} layers"
                )
            gradients = {p: each.weights.flat for p, each in zip(self._moments, listed, strict=True)}
        pairs = []
        for parameter, gradient in gradients.items():
            if (moments := self._moments.get(parameter)) is None:
                raise InputError("a gradient was given for something that this optimiser does not train")
            if type(gradient) is not RowGradient:
                gradient = floats("a gradient", gradient, moments.shape)
                if moments.first_entry is not None:
                    gradient = RowGradient(np.arange(len(gradient)), gradient)
            pairs.append((moments, gradient))
        return pairs

    def _rates(self, moments: _Moments, history: float) -> tuple[float, ...]:
        """As `adam.Rates`."""
        (beta1, beta2), lr, steps = self.betas, self.lr * moments.lr, moments.steps + 1
        correction = math.sqrt(1 - beta2**steps)
        shrink = 1 - lr * self.weight_decay * moments.weight_decay
        return lr * correction / (1 - beta1**steps), self.eps * correction, shrink, beta1, beta2, history

    def _row_phases(
        self, moments: _Moments, gradient: RowGradient, sums: Any, parts: int
    ) -> tuple[Phase, Phase]:
        """Rows that the batch did not touch keep their values and moments, and do not decay."""
        if len(moments.shape) != 2:
            raise InputError(f"a row gradient needs a table, but its parameter has shape {moments.shape}")
        height, width = moments.shape
        rows, sources = _indices("rows", gradient.rows, height), gradient.sources
        values = floats("a row gradient", gradient.values, (len(rows) if sources is None else "rows", width))
        if sources is not None:
            sources = _indices("sources", sources, len(values))
            if len(sources) != len(rows):
                raise InputError("a row gradient needs as many sources as rows")
        if moments.first_entry is None:
            moments.first_entry, moments.marks = np.full(height, -1, np.int64), np.full(height, moments.marks)
        merged = memory.empty(len(rows), width)
        record = np.array(moments.record(merged, width), np.int64)
        rates, entries = np.array(self._rates(moments, self._history)), (rows, len(rows))
        merging = adam.merge_rows.phase(
            record, *entries, values, sources, moments.first_entry, sums, parts=parts
        )
        updating = adam.update_rows.phase(
            record, rates, *entries, moments.first_entry, moments.marks, sums, parts=parts
        )
        # The record holds only the address of `merged`, so a phase must keep it alive.
        return merging._replace(arguments=(merging.arguments, merged)), updating

    def _count_step(self, updated: list[_Moments]) -> None:
        for moments in updated:
            moments.steps += 1
            if moments.first_entry is None:
                moments.marks = self._history
        self.steps += 1
        if self._average:
            # Early on the average spans about the last tenth of the steps, so it soon forgets the start.
            self._history += math.log(min(self._average, self.steps / (self.steps + 9)))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside this block the layers hold the averaged weights, if there are any. Take no step in it."""
        current = [(m, m.parameter.value.copy()) for m in self._moments.values() if m.average is not None]
        try:
            for moments, _ in current:
                assign(moments.parameter, moments.averaged(self._history))
            yield
        finally:
            for moments, value in current:
                assign(moments.parameter, value)


def assign(parameter: Parameter, value: Array) -> None:
    parameter.value[...] = value
    parameter.version += 1
