import numpy as np
import pytest

from recurra.kernels import maths
from recurra.kernels.control import spans
from recurra.kernels.kernel import Kernel
from recurra.kernels.values import Floats, Int

ORACLES = {
    "exp": np.exp,
    "log": np.log,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


def apply(name, values):
    def each(source: Floats, out: Floats, count: Int):
        for span in spans(count):
            span.store(out, getattr(maths, name)(span.load(source)))

    out = np.empty_like(values)
    Kernel(each, name)(values, out, len(values))
    return out


@pytest.mark.parametrize("name", ORACLES)
def test_agrees_with_float64_over_the_whole_range(name):
    sizes = np.concatenate([np.logspace(-30, 38, 20_001), np.linspace(0, 110, 40_001)])
    values = np.concatenate([sizes, -sizes, [np.nan, np.inf, -np.inf]]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = ORACLES[name](values.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(apply(name, values), expected, rtol=5e-7, atol=2e-38)


def test_gates_saturate_exactly():
    assert apply("sigmoid", np.float32([-110, 110, 0])).tolist() == [0, 1, 0.5]
    assert apply("tanh", np.float32([-110, 110, 0])).tolist() == [-1, 1, 0]
