"""Files of format 1 open for ever. Never remake one to get this passing."""

import json
from pathlib import Path

import numpy as np
import pytest

import recurra

EXPECTED = sorted(Path(__file__).parent.glob("*.json"))


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: path.stem)
def test_a_stored_model_predicts_what_it_did(path):
    model, stored = recurra.load(path.with_suffix(".recurra")), json.loads(path.read_text())
    for method, results in stored["results"].items():
        for found, expected in zip(getattr(model, method)(stored["inputs"]), results, strict=True):
            if isinstance(found, recurra.Example):
                close = json.loads(
                    json.dumps(expected), parse_float=lambda x: pytest.approx(float(x), abs=1e-4)
                )
                assert found.to_record() == close
            elif np.asarray(expected).dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
            else:
                np.testing.assert_array_equal(found, expected)
