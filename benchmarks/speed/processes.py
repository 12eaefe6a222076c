"""What only a fresh process can show: start-up, compiling, and peak memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.shapes import EVERYDAY, LARGE
from benchmarks.speed.timing import Row

ROOT = Path(__file__).parents[2]
RECURRA = [sys.executable, "-m", "recurra"]


def run(command, text="", **environment):
    """The command's seconds and its output."""
    start = time.perf_counter()
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, done.stdout


def memory(field):
    """This process's "VmRSS" (resident now) or "VmHWM" (its peak) in bytes, on Linux."""
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")


_COMPILE = """
import time, numpy, recurra
def step(cell):
    y, _, backward = recurra.Recurrent(cell, 8, 8).forward(numpy.ones((1, 1, 8)))
    backward(y)
step("elman")
start = time.perf_counter()
step({!r})
print(time.perf_counter() - start)
"""


def compiling():
    for cell in ("lstm", "lstm-layernorm"):
        with tempfile.TemporaryDirectory() as cache:
            _, seconds = run([sys.executable, "-c", _COMPILE.format(cell)], RECURRA_CACHE=cache)
        yield Row("compiling a new cell", f"{cell}, forward and backward", {"Recurra": float(seconds)})
    with tempfile.TemporaryDirectory() as cache:
        seconds, _ = run([*RECURRA, "demo"], RECURRA_CACHE=cache)
    yield Row("first ever run", "recurra demo", {"Recurra": seconds})


def _print_peak_of_training(library, shape):
    """How far three training steps raise the peak, once a tiny one has loaded all the code."""
    import torch

    import recurra
    from benchmarks.speed import layers, peers

    layer = recurra.Recurrent("lstm", shape.inputs, shape.hidden, bidirectional=shape.both)
    small = recurra.Recurrent("lstm", 16, 16)
    torch.set_num_threads(recurra.get_threads())
    contenders = []
    for each, data in ((small, type(shape)("", 40, 32, 16, 16).data()), (layer, shape.data())):
        entry = (
            layers.recurra_layer(each, *data)
            if library == "Recurra"
            else next(peers.torch_module(each, *data))
        )
        contenders.append(entry[0])
    contenders[0].run()
    reset_peak_memory()
    before = memory("VmRSS")
    for _ in range(3):
        contenders[1].before()
        contenders[1].run()
    print(memory("VmHWM") - before)


_MEASURED = [*EVERYDAY[1:], LARGE]


def peak_memory():
    for number, shape in enumerate(_MEASURED):
        command = [sys.executable, "-m", __name__, str(number)]
        peaks = {library: int(run([*command, library])[1]) for library in ("Recurra", "PyTorch")}
        yield Row("memory of a training step", f"lstm, {shape.name}", peaks, unit="B")


if __name__ == "__main__":
    _print_peak_of_training(sys.argv[2], _MEASURED[int(sys.argv[1])])
