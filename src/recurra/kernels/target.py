"""The processors that kernels are generated for. A processor is a row of numbers."""

import os
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from recurra.errors import InputError


@dataclass(frozen=True)
class Target:
    name: str
    lanes: int
    # Rows of the matrix product's register tile when it is 1, 2, 3 and 4 vectors wide.
    tile_rows: tuple[int, ...]
    cpu: str
    features: str
    triple: str = llvm.get_process_triple()

    @property
    def panel(self) -> int:
        """Columns in one panel of a packed matrix: the widest tile."""
        return self.lanes * len(self.tile_rows)


TARGETS = {
    row.name: row
    for row in (
        Target("avx512", 16, (8, 8, 8, 6), "x86-64", "+avx512f,+avx512dq,+avx512vl,+avx512bw,+fma"),
        Target("avx2", 8, (8, 6, 4, 3), "x86-64", "+avx2,+fma"),
        Target("sse", 4, (8, 4, 3, 2), "x86-64", "+sse2"),
        Target("neon", 4, (8, 8, 7, 6), "generic", "+neon"),
    )
}


def _choose() -> Target:
    """The widest target that this processor runs, or the one that RECURRA_TARGET names."""
    host = llvm.get_host_cpu_features()
    if llvm.get_process_triple().startswith(("aarch64", "arm64")):
        usable = ["neon"]
    else:
        usable = [n for n, row in TARGETS.items() if all(host.get(f[1:]) for f in row.features.split(","))]
    if not usable:
        raise InputError("Recurra runs on x86-64 and 64-bit Arm processors, and this is neither")
    wanted = os.environ.get("RECURRA_TARGET")
    if not wanted:
        return replace(TARGETS[usable[0]], cpu=llvm.get_host_cpu_name(), features=host.flatten())
    if wanted not in usable:
        raise InputError(f"RECURRA_TARGET is {wanted!r}, but this processor runs only {', '.join(usable)}")
    return TARGETS[wanted]


TARGET = _choose()
LANES = TARGET.lanes
