"""One weight used a thousand times: the last output is w ** 999, and its derivative 999 * w ** 998.

From Hung-yi Lee's lecture on recurrent networks.
"""

import numpy as np

from recurra import Recurrent


def run(w, steps=1000):
    """The last output of a linear unit that reads a 1 and then zeros, and its derivative by w."""
    layer = Recurrent("elman", input_size=1, hidden_size=1, activation="linear", bias=False)
    layer.set_weights({"layer0.forward.h.x": [[1]], "layer0.forward.h.h": [[w]]})
    x, dy = np.zeros((2, 1, steps, 1))
    x[0, 0] = dy[0, -1] = 1
    y, _, backward = layer.forward(x)
    return y[0, -1].item(), backward(dy).weights["layer0.forward.h.h"].item()


if __name__ == "__main__":
    for w in (0.99, 1, 1.01):
        output, derivative = run(w)
        print(f"w = {w:<5} output {output:<12.6g} derivative {derivative:.6g}")
