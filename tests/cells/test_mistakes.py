import numpy as np
import pytest

from recurra import Recurrent, cell
from recurra.cells import resolve
from recurra.errors import CellError, InputError
from recurra.graph.stored import StoredCell, graph_to_data

TEMPLATE = """import math
import numpy as np
from recurra import *
@cell
def mine(p, x, h):
    z = p.linear("z", x, h)
    {}
    return dict(h=z)
"""


@pytest.mark.parametrize(
    ("statement", "line", "message"),
    [
        ("z = z if z > 0 else h", 7, "cannot branch on a traced value"),
        ("z = max(z, h)", 7, "cannot branch"),
        ("z = math.tanh(z)", 7, "use recurra's functions"),
        ("z = np.tanh(z)", 7, "use recurra's functions"),
        ("z = z[:, :2]", 7, "cannot index"),
        ("z = z @ h", 7, "use p.linear"),
        ("z = z * np.ones(5)", 7, "not ndarray"),
        ("z = 2**z", 7, "other powers with exp and log"),
        ("z = z**1.5", 7, "other powers with exp and log"),
        ("z = where((z > 0) & (h > 0), z, 0)", 7, r"a \* b for and"),
        ("z = p.linear('w', x, size='hidden_size')", 7, 'setting of the layer.*that width is "hidden"'),
        ("z = z + x", 7, r"widths 'hidden' \(5\) and 'input' \(3\) must be equal"),
        ("z = p.linear('z', x)", 7, "'z.x' is made twice"),
        ("z = p.linear(x, h)", 7, "takes a name"),
        ("z = p.linear('w', 1.0)", 7, "must be a traced value"),
        ("z = p.linear('w', x, size=0)", 7, "a width is"),
        ("z = p.linear('w', x, bias=True)", 7, "must start at a number"),
        ("z = softmax(missing)", 7, "NameError"),
        ("z = (", 7, "SyntaxError"),
        ("return z", 4, "must return a dict"),
        ("return dict(out=z)", 4, "no next value for its state 'h'"),
        ("z = p.linear('w', z, size=2)", 4, "the state 'h' and its next value"),
        ("z = z * p.vector('v', lambda: 1)", 4, "'v' must start at a function"),
        ("z = z * p.vector('v', lambda random, shape: None)", 4, "'v' starts at NaN"),
        ("z = z * p.vector('v', math.inf)", 4, "'v' starts at NaN or infinity"),
        ("for _ in range(3000): z = tanh(z)", 4, "at most 2000 operations"),
    ],
)
def test_a_mistake_is_reported_at_the_users_line(tmp_path, statement, line, message):
    file = tmp_path / "my_cells.py"
    file.write_text(TEMPLATE.format(statement))
    with pytest.raises(CellError, match=rf"my_cells\.py:{line}: .*{message}"):
        Recurrent(f"{file}:mine", 3, 5)


def test_an_option_that_the_layer_would_take_for_its_own_is_refused():
    with pytest.raises(CellError, match="'dropout' is a setting of the layer"):

        @cell
        def mine(p, x, h, *, dropout=0.5):
            return dict(h=dropout * h)


def test_numpy_numbers_are_numbers(tmp_path):
    file = tmp_path / "my_cells.py"
    narrow = "z = p.linear('w', p.linear('v', z, size=np.int64(2)))"
    file.write_text(TEMPLATE.format(f"{narrow}; z = np.float32(2) * (0 * z * np.True_ + np.array(2.0))"))
    assert (Recurrent(f"{file}:mine", 3, 5)(np.ones((1, 1, 3)))[0] == 4).all()
    with pytest.raises(InputError, match="no cell called 'other'; its cells are: mine"):
        resolve(f"{file}:other")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.pop("states"),
        lambda data: data["nodes"][-1].__setitem__(0, "__import__"),
        lambda data: data["nodes"][-1].__setitem__(0, "outer"),
        lambda data: data["nodes"][-1].__setitem__(1, [999]),
        lambda data: data["nodes"][2].__setitem__(2, -4),
        lambda data: data["weights"].append(["extra", "0.0"]),
        lambda data: data["states"][0].__setitem__(0, "not a name"),
    ],
)
def test_a_damaged_stored_graph_is_refused(damage):
    data = graph_to_data(resolve("elman").graph())
    damage(data)
    with pytest.raises(CellError, match="the stored cell 'elman'"):
        StoredCell("elman", data)
