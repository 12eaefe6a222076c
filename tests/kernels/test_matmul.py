import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recurra.errors import InputError
from recurra.kernels.ops.matmul import PackedMatrix, matmul


@settings(max_examples=150)
@given(
    st.integers(0, 40), st.integers(0, 70), st.integers(0, 140), st.booleans(), st.booleans(), st.booleans()
)
def test_agrees_with_float64(rows, depth, columns, a_transposed, b_transposed, prepacked):
    random = np.random.default_rng(0)
    a = np.asarray(random.standard_normal((rows, depth), np.float32), order="CF"[a_transposed])
    b = np.asarray(random.standard_normal((depth, columns), np.float32), order="CF"[b_transposed])
    product = matmul(a, PackedMatrix(b) if prepacked else b)
    np.testing.assert_allclose(product, a.astype(float) @ b, atol=3e-5)


def test_large_products_are_cut_into_blocks_and_parts():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((431, 1100), np.float32), random.standard_normal((1100, 131), np.float32)
    np.testing.assert_allclose(matmul(a, b), a.astype(float) @ b, atol=3e-4)


def test_mismatched_shapes_are_refused():
    with pytest.raises(InputError, match=r"\(2, 3\) and \(4, 5\)"):
        matmul(np.ones((2, 3), np.float32), np.ones((4, 5), np.float32))
