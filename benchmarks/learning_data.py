"""The tasks of benchmarks/learning.py, as lists of arrays."""

import json
from pathlib import Path

import numpy as np


def adding(count, steps, seed):
    """One channel of uniform values, and one that marks a step in each half. The target is their sum."""
    random = np.random.default_rng(seed)
    x = np.zeros((count, steps, 2), np.float32)
    x[..., 0] = random.random((count, steps))
    for start, stop in ((0, steps // 2), (steps // 2, steps)):
        x[np.arange(count), random.integers(start, stop, count), 1] = 1
    return x, (x[..., 0] * x[..., 1]).sum(1)


def chorales(data, split):
    """Piano rolls of 88 keys; each step's target is the next step."""
    rolls = []
    for chorale in json.loads(Path(data, "jsb_chorales/jsb-chorales-quarter.json").read_text())[split]:
        roll = np.zeros((len(chorale), 88), np.float32)
        for step, pitches in enumerate(chorale):
            roll[step, [int(pitch) - 21 for pitch in pitches]] = 1
        rolls.append(roll)
    return [roll[:-1] for roll in rolls], [roll[1:] for roll in rolls]


def uea(data, name, split):
    """UEA archive data: a series a line, with colons between its channels and before its class."""
    lines = Path(data, f"uea/{name}_{split}.ts").read_text().partition("@data")[2].split()
    fields = [line.split(":") for line in lines]
    x = [np.array([channel.split(",") for channel in row[:-1]], float).T for row in fields]
    return x, [row[-1] for row in fields]
