import platform

import pytest
from processes import output_of, start


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 targets")
@pytest.mark.parametrize("target", ["sse", "avx2"])
def test_narrower_vectors_give_right_results(target):
    code = """
from recurra.kernels.target import LANES
from recurra.testing import check_cell
check_cell("lstm-layernorm", 37, 41, layers=1)
check_cell("jordan", layers=1)
print(LANES)"""
    assert output_of(start(code, RECURRA_TARGET=target)) == {"sse": "4\n", "avx2": "8\n"}[target]


def test_every_kernel_compiles_for_arm():
    code = """
import dataclasses, gc, importlib, pkgutil
from recurra.kernels import ops, target
target.TARGET = dataclasses.replace(target.TARGETS["neon"], triple="aarch64-unknown-linux-gnu")
target.LANES = 4
import recurra
from recurra.kernels import jit
for module in pkgutil.iter_modules(ops.__path__):
    importlib.import_module(f"{ops.__name__}.{module.name}")
passes = recurra.Recurrent("lstm", 3, 5).architecture.engines[0].training()
machine = jit.machine()
for routine in [found for found in gc.get_objects() if isinstance(found, jit.Routine)]:
    print(machine.emit_assembly(jit.optimised(routine.module(), machine)))"""
    assembly = output_of(start(code))
    assert "fmla" in assembly
    assert "FPCR" in assembly
