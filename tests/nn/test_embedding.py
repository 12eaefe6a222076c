import numpy as np
import pytest

from recurra.nn.embedding import Embedding


@pytest.mark.parametrize(("rows", "width"), [(0, 3), (7, 1), (5, 16), (900, 101)])
def test_sums_and_gradients_match_numpy(rows, width):
    random = np.random.default_rng(0)
    table, dy = random.normal(size=(20, width)), random.normal(size=(rows, width)).astype(np.float32)
    ids, embedding = random.integers(20, size=(rows, 4), dtype=np.int32), Embedding(table)
    y, backward = embedding.forward(ids, fixed=1)
    np.testing.assert_allclose(y, table[ids].sum(axis=1), atol=1e-5)
    used, values, sources = backward(dy)[embedding.table]
    np.add.at(gradient := np.zeros_like(table), used, values[sources])
    np.testing.assert_allclose(gradient, np.eye(20)[ids[:, :3]].sum(axis=1).T @ dy, atol=1e-5)


@pytest.mark.parametrize("wrong", [-1, 20])
def test_an_id_outside_the_table_is_refused(wrong):
    with pytest.raises(ValueError, match="from 0 to 19"):
        Embedding(np.zeros((20, 3)))(np.array([[0, wrong]], np.int32))
