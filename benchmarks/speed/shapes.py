"""The layer shapes that are timed, and random data of those shapes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Shape:
    name: str
    time: int
    batch: int
    inputs: int
    hidden: int
    both: bool = False
    ragged: bool = False

    def data(self):
        """x [batch, time, inputs], lengths or None, and a gradient for y."""
        random = np.random.default_rng(0)
        x = random.standard_normal((self.batch, self.time, self.inputs), np.float32)
        dy = random.standard_normal((self.batch, self.time, self.hidden * (1 + self.both)), np.float32)
        if not self.ragged:
            return x, None, dy
        # Like sentences: most are about a third as long as the longest.
        lengths = np.clip(random.gamma(2.5, self.time / 8, self.batch).round().astype(int), 1, self.time)
        lengths[0] = self.time
        dy[np.arange(self.time) >= lengths[:, None]] = 0
        return x, lengths, dy


STREAM = Shape("stream", 1, 1, 40, 64)
SERIES = Shape("series", 200, 32, 8, 32)
MID = Shape("mid", 100, 32, 64, 128)
LARGE = Shape("large", 100, 64, 256, 512)
EVERYDAY = [Shape("one", 20, 1, 100, 128, True), Shape("ragged", 40, 32, 100, 128, True, True), SERIES, MID]


def drawn(seed, count):
    """Shapes with each size uniform on a log scale."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        ranges = [(5, 300), (1, 96), (3, 300), (12, 400)]
        sizes = [int(np.exp(random.uniform(np.log(low), np.log(high)))) for low, high in ranges]
        both, ragged = bool(random.random() < 0.5), bool(random.random() < 0.4 and sizes[1] > 1)
        yield Shape("×".join(map(str, sizes)) + " both" * both + " ragged" * ragged, *sizes, both, ragged)
