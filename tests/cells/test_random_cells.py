"""Random equations reach the stage plans that no sensible cell does."""

import os
import random

from hypothesis import given, settings
from hypothesis import strategies as st

import recurra as r
from recurra.testing import check_cell

WIDTHS = ["hidden", "hidden", "hidden", "side", 3, 1]
UNARY = [
    r.tanh,
    r.sigmoid,
    r.relu,
    r.softplus,
    r.softmax,
    r.log_sigmoid,
    lambda a: -a,
    lambda a: r.exp(r.tanh(a)),
    lambda a: r.log(1 + a * a),
    lambda a: r.sqrt(1 + a * a),
    lambda a: r.layer_norm(a, epsilon=0.1),
]
BINARY = [
    lambda a, b: a + b,
    lambda a, b: a - 0.5 * b,
    lambda a, b: a * r.tanh(b),
    lambda a, b: a / (1 + b * b),
    lambda a, b: r.maximum(a, b + 0.1),
    lambda a, b: r.where(a > 0.123, b, 0.5 * a),
]


def random_cell(seed):
    state_widths = dict(zip("abc", random.Random(seed).choices(WIDTHS, k=3), strict=True))

    @r.cell(widths=state_widths)
    def made(p, x, a, b, c):
        choose = random.Random(seed)
        values = [(x, "input"), *zip((a, b, c), state_widths.values(), strict=True)]

        def pick(*widths):
            fitting = [item for item in values if not widths or item[1] in widths]
            return choose.choice(fitting + fitting[-2:] * 2)

        for number in range(choose.randint(2, 14)):
            (value, width), kind = pick(), choose.random()
            if kind < 0.4:
                width, operands = choose.choice(WIDTHS), [value, pick()[0]][: choose.randint(1, 2)]
                operands = (
                    [operand * 1 for operand in operands]
                    if operands[0] is operands[-1] and operands[1:]
                    else operands
                )
                value = p.linear(f"w{number}", *operands, size=width, bias=choose.choice([None, 0.3]))
            elif kind < 0.6:
                value = choose.choice(UNARY)(value)
            elif kind < 0.8:
                value = choose.choice(BINARY)(value, pick(width, 1)[0])
            elif kind < 0.9:
                value = choose.choice(BINARY)(value, p.vector(f"v{number}", 0.5, size=width))
            else:
                value, width = choose.choice([r.reduce_sum, r.reduce_mean, r.reduce_max])(r.tanh(value)), 1
            values.append((value, width))
        following = {name: pick(width)[0] for name, width in state_widths.items()}
        # Squashing most states keeps rounding from growing step by step.
        following = {name: r.tanh(v) if choose.random() < 0.7 else v for name, v in following.items()}
        return dict(following, out=pick()[0], shown=pick()[0])

    return made


@settings(max_examples=int(os.environ.get("RECURRA_RANDOM_CELLS", "20")))
@given(st.integers(0, 2**32))
def test_random_cells_pass_check_cell(seed):
    check_cell(random_cell(seed), layers=1, seed=seed)
