"""The same input gives another output, because the network remembers.

From Hung-yi Lee's lecture on recurrent networks: two inputs, two linear units, two outputs, every weight 1.
"""

import numpy as np

from recurra import Recurrent, cell


@cell
def adding(p, x, h):
    h = p.linear("hidden", x, h, bias=None)
    return dict(h=h, out=p.linear("output", h, bias=None))


def run(inputs):
    """The trace of one sequence: its memory "h" and its output "out"."""
    layer = Recurrent(adding, input_size=2, hidden_size=2)
    layer.set_weights({name: np.ones((2, 2)) for name in layer.weights})
    return layer.trace([inputs])


if __name__ == "__main__":
    for inputs in ([(1, 1), (1, 1), (2, 2)], [(2, 2), (1, 1), (1, 1)]):
        trace = run(inputs)
        print("inputs", *inputs, " memory", trace["h"][0, :, 0], " outputs", trace["out"][0, :, 0])
