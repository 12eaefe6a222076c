"""The worked examples of Hung-yi Lee's lecture, as the scripts in examples/ compute them on the kernels."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def script(name):
    """Run it as a user does, and return what it defines."""
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__"))


def test_memory_gives_4_12_32(capsys):
    run = script("memory").run
    assert "[ 4. 12. 32.]" in capsys.readouterr().out
    trace = run([(1, 1), (1, 1), (2, 2)])
    assert trace["h"].tolist() == [[[2, 2], [6, 6], [16, 16]]]
    assert trace["out"].tolist() == [[[4, 4], [12, 12], [32, 32]]]
    assert run([(2, 2), (1, 1), (1, 1)])["out"].tolist() == [[[8, 8], [20, 20], [44, 44]]]


def test_one_lstm_unit_adds_keeps_shows_and_clears():
    trace = script("one_lstm_unit").run()
    assert trace["c"].ravel() == pytest.approx([3, 7, 6.999773, 6.999501, 0], abs=3e-6)
    assert trace["h"].ravel() == pytest.approx([0.000136, 0.000318, 0.000318, 6.999501, 0], abs=3e-6)
    gates = [trace[name].ravel().round(3).tolist() for name in "ifo"]
    assert gates == [[1, 1, 0, 0, 0], [1, 1, 1, 1, 0], [0, 0, 0, 1, 0]]


@pytest.mark.parametrize(("w", "output"), [(1, 1), (1.01, 20751.6), (0.99, 4.3607e-5)])
def test_one_weight_gives_its_999th_power_and_derivative(w, output):
    assert script("one_weight").run(w) == pytest.approx((output, 999 * w**998), rel=1e-4)


@pytest.mark.parametrize(("inputs", "units"), [(100, 128), (3, 1), (7, 19)])
def test_parameter_counts(inputs, units):
    elman = units * (inputs + units + 1)
    expected = {"elman": elman, "gru": 3 * elman + units, "lstm": 4 * elman}
    assert script("parameter_counts").run(inputs, units) == expected


def test_taipei_needs_memory_and_a_late_verb_needs_both_directions():
    example = script("arrive_leave")
    coin_toss = pytest.approx([0.5, 0.5], abs=0.02)
    assert example.run(example.forgetful, example.VERB_FIRST) == coin_toss
    assert example.run(example.remembering, example.VERB_FIRST).min() > 0.99
    assert example.run(example.remembering, example.VERB_LAST) == coin_toss
    assert example.run(example.remembering, example.VERB_LAST, bidirectional=True).min() > 0.99
