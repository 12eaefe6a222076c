"""Three cells of one's own. Use one as `recurra train DATA --cell examples/custom_cells.py:slstm`."""

from recurra import cell, exp, log_sigmoid, maximum, relu, sigmoid, tanh
from recurra.testing import check_cell


@cell
def indrnn(p, x, h):
    """Li et al. 2018: each unit remembers only itself, so there is no recurrent matrix."""
    u = p.vector("u", lambda random, shape: random.uniform(0, 1, shape))
    return dict(h=relu(p.linear("h", x) + u * h))


@cell
def mingru(p, x, h):
    """Feng et al. 2024: the gate reads only the input, so both products leave the time loop."""
    z = sigmoid(p.linear("z", x))
    return dict(h=(1 - z) * h + z * p.linear("candidate", x), z=z)


@cell(initial={"m": -1e30})
def slstm(p, x, h, c, n, m):
    """Beck et al. 2024: exponential gates. m is their running maximum in logs, which keeps them finite."""
    write = p.linear("i", x, h)
    keep = log_sigmoid(p.linear("f", x, h, bias=1.0)) + m
    m = maximum(keep, write)
    i, f = exp(write - m), exp(keep - m)
    c = f * c + i * tanh(p.linear("g", x, h))
    n = f * n + i
    o = sigmoid(p.linear("o", x, h))
    return dict(h=o * c / n, c=c, n=n, m=m, i=i, f=f, o=o)


if __name__ == "__main__":
    for example in (indrnn, mingru, slstm):
        errors = check_cell(example)
        print(f"{example.name}: {len(errors)} comparisons, largest relative error {max(errors.values()):.1e}")
