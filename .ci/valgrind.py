"""Run every kind of kernel under valgrind, and fail on any error inside generated code.

Python and its libraries raise alarms of their own, so only errors whose innermost frame is in no file count.
Valgrind hides AVX-512, so this checks the 8-lane build.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

WORKLOAD = """
import sys
import numpy as np
import recurra
from recurra.kernels import memory
from recurra.text.synthetic import travel_corpus

# Buffers of the exact size, so that valgrind knows where each ends.
memory.empty = memory.aligned = lambda *shape, **_: np.empty(shape, np.float32)
if sys.argv[1] == "overrun":
    from recurra.kernels.ops import dropout
    values = np.ones(999, np.float32)
    dropout._dropout(values, np.empty(2000, np.float32), 1004, 0.5, 0)
    sys.exit()
random = np.random.default_rng(0)
for cell, hidden in (("lstm-layernorm", 19), ("gru", 301), ("jordan", 33)):
    widths = {"outputs": 5} if cell == "jordan" else {}
    layer = recurra.Recurrent(cell, 37, hidden, 2, cell != "gru", **widths)
    for lengths in ([9, 0, 4, 9, 1, 7, 3], [5]):
        x = random.standard_normal((len(lengths), 9, 37), np.float32)
        y, state, backward = layer.forward(x, lengths)
        recurra.AdamW(layer).step(backward(y, state))
        layer(x, lengths, state), layer.trace(x, lengths)
for crf in (True, False):
    recurra.Tagger(crf=crf, epochs=1, hidden_size=21).fit(travel_corpus(30)).tag(["leave Taipei", ""])
series = [random.standard_normal((length, 3)) for length in (4, 9, 1, 6)]
recurra.SequenceClassifier(epochs=1).fit(series, [0, 1, 0, 1]).predict_proba(series)
recurra.SequenceRegressor(epochs=1).fit(series, [s[:, 0] for s in series]).predict(series)
"""


def errors_in_generated_code(mode):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.xml")
        command = ["valgrind", "--xml=yes", f"--xml-file={log}", "--leak-check=no", "--show-leak-kinds=none"]
        command += ["--fair-sched=yes", "--error-limit=no", sys.executable, "-c", WORKLOAD, mode]
        subprocess.run(command, env=os.environ | {"PYTHONMALLOC": "malloc"}, check=True)
        errors = ElementTree.parse(log).iter("error")
        return [error.findtext("what") for error in errors if error.find("stack/frame").find("obj") is None]


if __name__ == "__main__":
    assert errors_in_generated_code("overrun"), "valgrind did not notice a deliberate read past a buffer"
    found = errors_in_generated_code("all")
    print(f"{len(found)} errors in generated code", *found, sep="\n")
    sys.exit(bool(found))
