"""Time Recurra beside its peers in one run, with nothing else running; docs/performance.md has the method."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

# Where these pin OpenBLAS to an older processor's kernels, they would slow the peers that use it.
for pin in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(pin, None)

SECTIONS = ("layers", "drawn", "cells", "torch", "processes", "tagger", "features")


def measure(sections, seed, count, folder):
    from benchmarks.speed import features, layers, processes, tagging
    from benchmarks.speed.shapes import EVERYDAY, LARGE, drawn

    if "layers" in sections:
        yield from layers.training(EVERYDAY)
        yield from layers.inference(EVERYDAY)
        yield from layers.training([LARGE], "training, large")
        yield from layers.inference([LARGE], "inference, large")
        yield from layers.streaming()
    if "drawn" in sections:
        yield from layers.training(drawn(seed, count), "training, drawn shapes")
        yield from layers.inference(drawn(seed, count), "inference, drawn shapes")
    if "cells" in sections:
        yield from layers.other_cells()
        yield from layers.users_cell_against_gru()
    if "torch" in sections:
        yield from layers.drop_in([*EVERYDAY, LARGE])
        yield from layers.whole_torch_model()
    if "processes" in sections:
        yield from processes.compiling()
        yield from processes.peak_memory()
    if not {"tagger", "features"} & set(sections):
        return
    data, model = Path(os.environ.get("RECURRA_SHARED", ""), "data").resolve(), folder / "snips.recurra"
    if not (data / "snips").is_dir():
        print("Skipping the tagger: RECURRA_SHARED does not name a folder with data/snips.", file=sys.stderr)
        return
    if "tagger" in sections:
        yield from tagging.tagging(data / "snips", model)
    if "features" in sections:
        if not model.exists():
            processes.run([*processes.RECURRA, "train", data / "snips/train", "-o", model, "--epochs", "1"])
        yield from features.reading(data)
        yield from features.commands(data, model)
        yield from features.python_calls(model)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--seed", type=int, default=0, help="of the drawn shapes")
    parser.add_argument("--count", type=int, default=8, help="how many shapes to draw")
    parser.add_argument("--chart", type=Path, help="where to draw the layers' ratios")
    options = parser.parse_args()

    import recurra
    from benchmarks.speed import layers, results
    from benchmarks.speed.timing import show

    rates, rows = layers.peak_flops(), []
    with tempfile.TemporaryDirectory() as folder:
        for row in measure(options.only, options.seed, options.count, Path(folder)):
            rows.append(row)
            ratio = f", {row.ratio:.2f}x {row.fastest_peer}" if row.ratio else ""
            print(f"{row.group}: {row.case}: {show(row.ours, row.unit)}{ratio}", file=sys.stderr)
    # The clock moves during a run, so the peak is the best rate seen before or after it.
    rates = {name: max(rate, rates[name]) for name, rate in layers.peak_flops().items()}
    peak = max(rates.values())
    measured = ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items())
    print(f"A large matrix product on {recurra.get_threads()} threads, in GFLOP/s: {measured}.")
    print(results.summary(rows, peak), results.details(rows, peak), sep="\n\n")
    if options.chart and "layers" in options.only:
        groups = {
            "Training step": ("training", "training, large"),
            "Inference": ("inference", "inference, large"),
        }
        results.chart(rows, groups, options.chart)


main()
