"""How the sequences of a batch lie in its tensor."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from recurra.errors import InputError
from recurra.kernels.sequences import Sequences
from recurra.torch.recording import not_compiled


class Batch(NamedTuple):
    """With `batch_sizes`, the tensor is a `PackedSequence`'s data; otherwise it has three axes."""

    size: int
    batch_first: bool
    lengths: Tensor | None = None
    batch_sizes: Tensor | None = None

    def sequences(self, x: Tensor) -> Sequences:
        size, batch_first, lengths, batch_sizes = self
        if batch_sizes is None:
            given = None if lengths is None else lengths.numpy()
            return Sequences.padded(size, x.shape[batch_first], given, not batch_first)
        sequences = Sequences.packed(batch_sizes.numpy())
        if (sequences.rows, sequences.count) != (len(x), size):
            raise InputError(
                f"the packed batch has {len(x)} rows of {size} sequences, but its batch_sizes tell of "
                f"{sequences.rows} rows of {sequences.count}"
            )
        return sequences

    @not_compiled
    def check_lengths(self, x: Tensor) -> None:
        """For calls that bypass the kernels. Under torch.func, a tensor gives a list but no array."""
        if self.lengths is not None:
            Sequences.padded(self.size, x.shape[self.batch_first], self.lengths.tolist())


def lengths_tensor(lengths: Any) -> Tensor:
    """A copy on the CPU. `Batch` checks the values."""
    if isinstance(lengths, Tensor):
        return lengths.detach().to("cpu", copy=True)
    try:
        return torch.tensor(lengths, device="cpu")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError("lengths must be a flat list or tensor of whole numbers") from error
