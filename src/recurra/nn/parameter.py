"""A learned array."""

from dataclasses import dataclass

from recurra.kernels.memory import Array


@dataclass(eq=False)
class Parameter:
    """`value` is a contiguous float32 array that is updated in place.

    Whoever writes to it then adds one to `version`, which tells its layer to pack the weights again.
    """

    value: Array
    version: int = 0
