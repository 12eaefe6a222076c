"""Which inputs each result depended on, and how far the gradient carries."""

from dataclasses import dataclass

import numpy as np

from recurra.diagnosis.subject import Case, Result, Subject
from recurra.kernels.memory import Array
from recurra.kernels.sequences import Sequences
from recurra.nn.gradient_flow import GradientFlow, Sizes, norms, propagate
from recurra.nn.recurrent import Recurrent

# Each result takes passes over the whole sequence, so a long sequence gets a sample of its results.
_STEPS_IN_ALL = 80_000
_STEPS_AT_ONCE = 10_000
_FEWEST_RESULTS = 4
# What is varied: this many steps around those that get this share of the largest gradient.
_MARGIN, _STRONG = 16, 0.05
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


@dataclass(frozen=True)
class Influence:
    """`values[r, t]` is how much the result `names[r]` depended on the input at step t.

    For an estimator it is `signed`: what that input added to the result's score. For a bare layer it is the
    size of the gradient. `steps[r]` is the result's own step, or None for a result of the whole sequence.
    """

    names: list[str]
    steps: list[int | None]
    values: Sizes
    signed: bool

    @property
    def shares(self) -> Sizes:
        """Each value as a share of the largest in its row."""
        values = np.nan_to_num(self.values)
        largest = np.abs(values).max(axis=1, keepdims=True, initial=0)
        shares: Sizes = values / np.where(largest > 0, largest, 1)
        return shares


def influence(subject: Subject, case: Case) -> Influence:
    signed = subject.settings is not None
    steps_a_result = len(case.x) * (1 + signed * len(_NODES))
    results = _sample(case.results, max(_FEWEST_RESULTS, _STEPS_IN_ALL // steps_a_result))
    values, at_once = np.empty((len(results), len(case.x))), max(1, _STEPS_AT_ONCE // steps_a_result)
    for start in range(0, len(results), at_once):
        batch = results[start : start + at_once]
        sizes = norms(_input_gradients(subject.layer, np.tile(case.x, (len(batch), 1, 1, 1)), batch)[:, 0])
        values[start : start + at_once] = (
            _integrated(subject.layer, case.x, batch, sizes) if signed else sizes
        )
    return Influence([each.name for each in results], [each.step for each in results], values, signed)


def _integrated(layer: Recurrent, x: Array, results: list[Result], sizes: Sizes) -> Sizes:
    """Each input's part in each result's score: its gradient, integrated as the inputs grow from zero.

    A sure model is saturated, so its plain gradient does not single out what decided it. Only the stretch
    around the large gradients is varied: a long run of faint inputs is unlike anything the model has seen.
    """
    varied = np.zeros((len(results), *x.shape), np.float32)
    for rows, reached in zip(varied, np.nan_to_num(sizes), strict=True):
        strong = np.flatnonzero(reached >= _STRONG * reached.max())
        stretch = slice(max(0, strong[0] - _MARGIN), strong[-1] + _MARGIN + 1)
        rows[stretch] = x[stretch]
    faded = ((1 - _NODES) / 2).astype(np.float32)[:, None, None]
    dx = _input_gradients(layer, x - faded * varied[:, None], results)
    parts: Sizes = np.einsum("rvti,rti->rtv", dx, varied) @ (_WEIGHTS / 2)
    return parts


def _sample(results: list[Result], most: int) -> list[Result]:
    if len(results) <= most:
        return results
    results = [result for result in results if result.notable] or results
    return [results[index] for index in np.unique(np.linspace(0, len(results) - 1, most).astype(int))]


def _input_gradients(layer: Recurrent, x: Array, results: list[Result]) -> Array:
    """x, and what is returned, is [results, versions of the sequence, time, input]."""
    _, versions, time, width = x.shape
    dy = np.zeros((len(results), versions, time, layer.output_size), np.float32)
    for each, result in zip(dy, results, strict=True):
        each[:, slice(None) if result.step is None else result.step] = result.dy
    rows, sequences = x.reshape(-1, width), Sequences.padded(len(results) * versions, time)
    return propagate(layer, rows, sequences, dy.reshape(len(rows), -1))[0].reshape(x.shape)


def flows(layer: Recurrent, case: Case) -> list[GradientFlow]:
    """For each direction, the gradient from the last step that it reads."""
    return [layer.gradient_flow(case.x[None], step=step) for step in [None, 0][: 1 + layer.bidirectional]]
