"""Draws the figures of docs/how-networks-remember.md, from the scripts in examples/ and the compiled kernels.

Run `python docs/figures/how_networks_remember.py`; it needs the `bench` extra.
"""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import recurra

HERE = Path(__file__).parent
BLUE, ORANGE, GREEN = "#2456b3", "#d9730d", "#2f9150"
START, RATE, STEPS, CLIP = (5.0, -2.2), 0.3, 150, 0.3  # of the descent beside the cliff


def example(name):
    return runpy.run_path(str(HERE.parents[1] / "examples" / f"{name}.py"))


def memory():
    figure, charts = plt.subplots(1, 2, figsize=(8, 2.7), sharey=True)
    orders = [(1, 1), (1, 1), (2, 2)], [(2, 2), (1, 1), (1, 1)]
    for chart, inputs, title in zip(charts, orders, ["One order", "The same inputs, reordered"], strict=True):
        trace = example("memory")["run"](inputs)
        for shift, name, label, colour in [(-0.2, "h", "memory", BLUE), (0.2, "out", "output", ORANGE)]:
            chart.bar_label(
                chart.bar(np.arange(3) + shift, trace[name][0, :, 0], 0.38, label=label, color=colour)
            )
        chart.set(title=title, xticks=range(3), xticklabels=[f"input {x}" for x in inputs], ylim=(0, 50))
    charts[0].legend(loc="upper left")
    return figure


def lstm_unit():
    script = example("one_lstm_unit")
    trace = script["run"]()
    rows = {"i": "input gate", "f": "forget gate", "c": "memory c", "o": "output gate", "h": "output h"}
    figure, chart = plt.subplots(figsize=(8, 2.9))
    for row, name in enumerate(rows):
        values, is_gate = trace[name][0, :, 0], name in "ifo"
        colours = plt.get_cmap("Blues" if is_gate else "Oranges")(0.05 + 0.45 * values / values.max())
        bars = chart.bar(range(5), 0.9, 0.96, bottom=row - 0.45, color=colours)
        labels = [("open" if v > 0.5 else "shut") if is_gate else f"{v:.4f}" for v in values]
        chart.bar_label(bars, labels, label_type="center")
    actions = ["add 3", "add 4", "keep", "show", "clear"]
    chart.set_xticks(
        range(5), [f"x = {x}\n{does}" for x, does in zip(script["INPUTS"], actions, strict=True)]
    )
    chart.set_yticks(range(5), rows.values())
    chart.set(xlim=(-0.5, 4.5), ylim=(4.5, -0.5), frame_on=False)
    chart.tick_params(length=0, labeltop=True, labelbottom=False)
    return figure


def cliff():
    """One sigmoid unit starts at 0.5, reads nothing for 50 steps, and should end at 0.7."""
    layer = recurra.Recurrent("elman", 1, 1, activation="sigmoid")
    names, x = ["layer0.forward.h.h", "layer0.forward.h.bias"], np.zeros((1, 50, 1))

    def error_and_gradient(w, b):
        layer.set_weights({names[0]: [[w]], names[1]: [b]})
        _, state, backward = layer.forward(x, state={"h": [[[0.5]]]})
        miss = state["h"] - 0.7
        gradients = backward(np.zeros_like(x), {"h": 2 * miss}).weights
        return miss.item() ** 2, np.array([gradients[name].item() for name in names])

    def descend(clip):
        path = [np.array(START)]
        for _ in range(STEPS):
            gradient = error_and_gradient(*path[-1])[1]
            path.append(path[-1] - RATE * gradient * min(1, clip / np.linalg.norm(gradient)))
        return np.array(path)

    ws, bs = np.meshgrid(np.linspace(3.4, 6.4, 150), np.linspace(-3.4, -1.0, 150))
    errors = np.vectorize(lambda w, b: error_and_gradient(w, b)[0])(ws, bs)
    figure = plt.figure(figsize=(12, 3.6))
    figure.get_layout_engine().set(wspace=0.12)
    surface = figure.add_subplot(1, 3, 1, projection="3d")
    surface.plot_surface(ws, bs, errors, cmap="Blues", vmin=-0.1, rcount=150, ccount=150, antialiased=False)
    surface.set(xlabel="weight w", ylabel="bias b", zlabel="error", title="The error surface")
    surface.set_box_aspect(None, zoom=0.85)
    surface.locator_params(nbins=4)
    surface.view_init(25, 140)
    above, curve = figure.add_subplot(1, 3, 2), figure.add_subplot(1, 3, 3)
    above.contourf(ws, bs, errors, 40, cmap="Blues", vmin=-0.1)
    for label, clip, colour in [(f"clipped at {CLIP}", CLIP, GREEN), ("not clipped", np.inf, ORANGE)]:
        path = descend(clip)
        above.plot(*path.T, ".-", color=colour, markersize=3, linewidth=1)
        curve.semilogy([error_and_gradient(*point)[0] for point in path], color=colour, label=label)
    above.plot(*START, "o", color="white", markeredgecolor="black")
    above.set(xlabel="weight w", ylabel="bias b", title="Gradient descent, from above")
    above.set(xlim=(ws.min(), ws.max()), ylim=(bs.min(), bs.max()))
    curve.set(xlabel="step", ylabel="error", title="The error on the way", ylim=(1e-7, 1))
    curve.legend(loc="lower left")
    return figure


def gradient_against_distance():
    x = np.random.default_rng(0).standard_normal((32, 200, 8))
    figure, chart = plt.subplots(figsize=(8, 3.8))
    for label, cell, options, colour, style in [
        ("LSTM, forget gate open (bias 5)", "lstm", {"forget_bias": 5}, BLUE, "-"),
        ("LSTM, default (bias 1)", "lstm", {}, BLUE, "--"),
        ("LSTM, forget gate shut (bias −5)", "lstm", {"forget_bias": -5}, BLUE, ":"),
        ("GRU, chrono=200", "gru", {"chrono": 200}, GREEN, "-"),
        ("GRU, default", "gru", {}, GREEN, "--"),
        ("Elman", "elman", {}, ORANGE, "-"),
    ]:
        flow = recurra.Recurrent(cell, 8, 64, **options).gradient_flow(x)
        chart.semilogy(np.median(flow.by_distance(), axis=0), style, color=colour, label=label)
        print(f"{label}: median reach {np.median(flow.reach()):.0f}")
    chart.set(xlabel="steps back from the output", ylabel="size of the input's gradient")
    chart.set(xlim=(0, 199), ylim=(1e-12, 10))
    chart.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


if __name__ == "__main__":
    plt.rcParams.update(
        {
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 11,
            "figure.constrained_layout.use": True,
            "legend.frameon": False,
        }
    )
    for draw in (memory, lstm_unit, cliff, gradient_against_distance):
        draw().savefig(HERE / f"{draw.__name__.replace('_', '-')}.png", dpi=110)
