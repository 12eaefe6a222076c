"""The settings of a training run, and its learning-rate schedule."""

import math
from dataclasses import dataclass

from recurra.nn.checks import share, whole_number
from recurra.training.checks import amount

_MOST = 2**31


@dataclass
class Settings:
    """The rate rises over the share `warmup` of the run, then falls to `final_lr` times `lr` along a cosine.

    `patience` ends the run after that many epochs without a better development score.
    """

    epochs: int = 20
    batch_size: int = 32
    lr: float = 3e-3
    weight_decay: float = 0.01
    clip: float | None = 1.0
    warmup: float = 0.05
    final_lr: float = 0.02
    beta2: float = 0.999
    average: float | None = None
    patience: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.epochs = whole_number("epochs", self.epochs, 1, _MOST)
        self.batch_size = whole_number("batch_size", self.batch_size, 1, _MOST)
        self.seed = whole_number("seed", self.seed, 0, 2**64 - 1)
        self.lr, self.final_lr = amount("lr", self.lr), amount("final_lr", self.final_lr, zero=True)
        self.weight_decay = amount("weight_decay", self.weight_decay, zero=True)
        self.warmup, self.beta2 = share("warmup", self.warmup), share("beta2", self.beta2)
        self.clip = None if self.clip is None else amount("clip", self.clip)
        self.average = None if self.average is None else share("average", self.average)
        self.patience = None if self.patience is None else whole_number("patience", self.patience, 1, _MOST)

    def rate(self, done: float) -> float:
        """The learning rate when the share `done` of the run has passed."""
        if done < self.warmup:
            return self.lr * done / self.warmup
        remaining = (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2
        return self.lr * (self.final_lr + (1 - self.final_lr) * remaining)
