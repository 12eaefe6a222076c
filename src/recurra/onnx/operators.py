"""What ONNX's three recurrent operators are made of."""

from typing import NamedTuple

from recurra.onnx.activations import SIGMOID, TANH, Activation


class Operator(NamedTuple):
    # The blocks of W, R and each half of B in order, by the built-in cells' names for them.
    gates: str
    states: str
    activations: tuple[Activation, ...]
    # The attribute that only this operator has.
    switch: str | None = None


OPERATORS = {
    "RNN": Operator("h", "h", (TANH,)),
    "GRU": Operator("zrn", "h", (SIGMOID, TANH), "linear_before_reset"),
    "LSTM": Operator("iofg", "hc", (SIGMOID, TANH, TANH), "input_forget"),
}
INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
PEEPHOLES = "iof"
