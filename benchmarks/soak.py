"""Time and memory on very large inputs, on Linux. Exits with an error if either grows faster than the job.

Run as `python -m benchmarks.soak`; the corpus rows need RECURRA_SHARED.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import recurra
from benchmarks.speed.processes import RECURRA, memory, reset_peak_memory
from benchmarks.speed.timing import Contender, race
from recurra.text.synthetic import travel_corpus

MB = 1e6
failures = []


def report(name, figures, passed):
    print(f"{'ok    ' if passed else 'FAILED'} {name}: {figures}", flush=True)
    failures.extend([] if passed else [name])


def flat_memory(tagger):
    layer, x = recurra.Recurrent("lstm", 4, 16), np.ones((2, 5, 4), np.float32)
    stream = layer.stream()
    calls = {
        "layer calls": lambda n: layer(x, [5, n % 6]),
        "training steps": lambda n: layer.forward(x[:1, : n % 5])[2](np.ones((1, n % 5, 16), np.float32)),
        "stream steps": lambda n: stream.step(x[0, 0]),
        "tag calls, each with a new word": lambda n: tagger.tag([f"leave city{n} on Friday"]),
    }
    for name, call in calls.items():
        sizes = []
        for number in range(1_000_001):
            call(number)
            if number % 250_000 == 0:
                sizes.append(memory("VmRSS") / MB)
        # Caches of words may fill during the first quarter, and then be at any point between empty and full.
        report(f"a million {name}", f"{[round(size) for size in sizes]} MB", max(sizes[2:]) < sizes[1] + 10)


def linear(name, costs):
    """`costs` is (seconds, bytes) for a job and for one ten times as large."""
    (time_1, memory_1), (time_10, memory_10) = costs
    figures = f"{time_1:.3g} s and {memory_1 / MB:.0f} MB, then {time_10:.3g} s and {memory_10 / MB:.0f} MB"
    report(name, figures, time_10 < 15 * time_1 and memory_10 < 12 * memory_1)


def long_sequences(tagger):
    layer = recurra.Recurrent("lstm", 32, 128, bidirectional=True)
    jobs = {
        "a layer's training step": lambda steps: layer.forward(np.ones((1, steps, 32), np.float32))[2](
            np.ones((1, steps, 256), np.float32)
        ),
        "tagging one text": lambda steps: tagger.tag(["leave Taipei on Friday " * (steps // 4)]),
    }
    for name, job in jobs.items():
        job(100)
        costs = []
        for steps in (10_000, 100_000):
            reset_peak_memory()
            before, start = memory("VmRSS"), time.perf_counter()
            job(steps)
            costs.append((time.perf_counter() - start, max(memory("VmHWM") - before, 16 * MB)))
        linear(f"{name}, 10,000 and 100,000 steps", costs)


def command_cost(*arguments):
    """Seconds and peak bytes. A small launcher keeps this process's own peak out of the figure."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    kilobytes = subprocess.run(
        [sys.executable, "-c", launcher, *RECURRA, *arguments], capture_output=True, check=True
    )
    return time.perf_counter() - start, 1024 * int(kilobytes.stdout)


def many_lines(model):
    costs = []
    for count in (100_000, 1_000_000):
        file = model.with_suffix(".txt")
        file.write_text("".join(f"leave city{n} for Taipei on Friday\n" for n in range(count)))
        costs.append(command_cost("tag", model, file))
    linear("recurra tag, 100,000 and a million lines", costs)
    report(
        "its memory is constant", f"{costs[1][1] / costs[0][1]:.2f} times", costs[1][1] < 1.15 * costs[0][1]
    )


def large_corpus(snips, folder):
    costs = []
    for copies in (1, 10):
        corpus = folder / f"times{copies}"
        corpus.mkdir()
        for name in ("seq.in", "seq.out", "label"):
            text = (snips / name).read_text("utf-8")
            # Each copy spells its words differently, so the vocabulary grows too.
            spelled = [text.replace("e", "e" + "q" * n) if name == "seq.in" else text for n in range(copies)]
            (corpus / name).write_text("".join(spelled), "utf-8")
        costs.append(command_cost("train", corpus, "-o", folder / "large.recurra", "--epochs", "3"))
    linear("recurra train, 3 epochs of snips and of ten times snips", costs)


def denormals():
    layer, random = recurra.Recurrent("lstm", 32, 64, bias=False), np.random.default_rng(0)
    optimiser, x = recurra.AdamW(layer, lr=1e-9), random.standard_normal((16, 100, 32), np.float32)

    def step(values):
        y, _, backward = layer.forward(values)
        optimiser.step(backward(y))

    inputs = {"normal": x, "denormal": x * np.float32(1e-40), "denormal products": x * np.float32(1e-20)}
    times = race([Contender(name, lambda values=values: step(values)) for name, values in inputs.items()])
    ratio = max(times.values()) / times["normal"]
    report("a training step on denormal values", f"{ratio:.2f} times as long", ratio <= 1.5)


def main():
    tagger = recurra.Tagger(epochs=3).fit(travel_corpus(300))
    denormals()
    long_sequences(tagger)
    flat_memory(tagger)
    with tempfile.TemporaryDirectory() as folder:
        tagger.save(model := Path(folder, "travel.recurra"))
        many_lines(model)
        if (snips := Path(os.environ.get("RECURRA_SHARED", ""), "data/snips/train")).is_dir():
            large_corpus(snips, Path(folder))
        else:
            print("skipped the large corpus: RECURRA_SHARED does not name a folder with data/snips")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
