"""What happened in training, as it goes and afterwards."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from recurra.errors import InputError

_ENDINGS = ("running", "finished", "patience", "interrupted", "diverged")


class Progress(NamedTuple):
    """`epoch` and `step` count from 1, both over the whole run. `loss` is the epoch's mean so far.

    `score` is the latest development score, or None; the report of an epoch's last step has that epoch's.
    """

    epoch: int
    epochs: int
    step: int
    steps: int
    loss: float
    score: float | None


@dataclass(frozen=True)
class Epoch:
    """Gradient norms are taken before clipping, and `clipped` is the share of the steps that were clipped."""

    loss: float
    gradient_norm: float
    gradient_norm_max: float
    clipped: float
    dev_score: float | None = None
    dev_loss: float | None = None


@dataclass
class History:
    """`best_epoch` counts from 1; it is 0 while no epoch's weights have been kept.

    `ended` is "finished", "patience", "interrupted" or "diverged", or "running" in a checkpoint.
    """

    settings: dict[str, float | None] = field(default_factory=dict)
    epochs: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    ended: str = "running"

    @property
    def best(self) -> Epoch | None:
        return self.epochs[self.best_epoch - 1] if self.best_epoch else None

    def to_data(self) -> dict[str, Any]:
        """JSON-ready."""
        return asdict(self)

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "History":
        history = cls(**{**data, "epochs": [Epoch(**epoch) for epoch in data["epochs"]]})
        numbers = [value for value in history.settings.values() if value is not None]
        for epoch in history.epochs:
            numbers += [v for name, v in vars(epoch).items() if v is not None or not name.startswith("dev_")]
        if (
            any(type(number) not in (int, float) for number in numbers)
            or type(history.best_epoch) is not int
            or not 0 <= history.best_epoch <= len(history.epochs)
            or history.ended not in _ENDINGS
        ):
            raise InputError("the training history is malformed")
        return history
