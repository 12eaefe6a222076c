"""The optimiser and the one training loop."""

from recurra.training.history import Epoch, History, Progress

__all__ = ["Epoch", "History", "Progress"]
