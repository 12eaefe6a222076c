"""PyTorch modules that run on Recurra's kernels: drop-ins for torch.nn's three, and one for any cell."""

from recurra.errors import MissingExtraError

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise MissingExtraError.of("torch", "recurra.torch") from error

from recurra.torch.recurrent import Recurrent
from recurra.torch.standard import GRU, LSTM, RNN

__all__ = ["GRU", "LSTM", "RNN", "Recurrent"]
