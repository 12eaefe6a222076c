"""One LSTM unit as a register: x2 = 1 adds x1 to the memory, x2 = -1 clears it, and x3 = 1 shows it.

From Hung-yi Lee's lecture on recurrent networks.
"""

from recurra import Recurrent

INPUTS = [(3, 1, 0), (4, 1, 0), (2, 0, 0), (1, 0, 1), (3, -1, 0)]
# The weights on x1, x2 and x3, and the bias.
SUMS = {"g": ([1, 0, 0], 0), "i": ([0, 100, 0], -10), "f": ([0, 100, 0], 10), "o": ([0, 0, 100], -10)}


def run():
    """The trace: the gates "i", "f" and "o", the memory "c" and the output "h"."""
    layer = Recurrent("lstm", input_size=3, hidden_size=1, activation="linear", output_activation="linear")
    for name, (weights, bias) in SUMS.items():
        gate = f"layer0.forward.{name}"
        layer.set_weights({f"{gate}.x": [weights], f"{gate}.h": [[0]], f"{gate}.bias": [bias]})
    return layer.trace([INPUTS])


if __name__ == "__main__":
    trace = run()
    for step, x in enumerate(INPUTS):
        print(f"x = {x!s:12}", *(f"{name} = {trace[name][0, step, 0]:.6f} " for name in "ifoch"))
