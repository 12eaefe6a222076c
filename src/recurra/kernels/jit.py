"""From a Python function that emits IR to a native function in this process."""

import ctypes
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import llvmlite.binding as llvm
from llvmlite import ir

from recurra.kernels import cache
from recurra.kernels.target import TARGET, Target
from recurra.kernels.values import (
    I64,
    POINTER,
    VOID,
    Pointer,
    Value,
    constant,
    current_builder,
    external,
    wrap,
)

# LLVM's context is not thread-safe, and a fork must not copy it half-changed.
_compiling = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )

_linkable: dict[str, "Routine"] = {}
_addresses: dict[str, int] = {}


def machine(target: Target = TARGET) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())


def optimised(module: ir.Module, target_machine: llvm.TargetMachine) -> llvm.ModuleRef:
    parsed = llvm.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = target_machine.triple, str(target_machine.target_data)
    parsed.verify()
    # The code is vectorised and unrolled as written, so LLVM's own attempts would only cost time.
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(target_machine, options)
    passes.getModulePassManager().run(parsed, passes)
    return parsed


def _signature(parameters: Sequence[Any]) -> ir.FunctionType:
    return ir.FunctionType(
        VOID, [POINTER if k.__origin__ is Pointer else k.__metadata__[0] for k in parameters]
    )


@contextmanager
def define(
    module: ir.Module, name: str, parameters: Sequence[Any], local: bool = False
) -> Iterator[list[Any]]:
    """Emit the body of a function whose `parameters` are annotations such as `Int`; yields its arguments."""
    function = ir.Function(module, _signature(parameters), name)
    function.attributes.add("nounwind")
    if local:
        function.linkage = "internal"
        function.attributes.add("noinline")  # each inner loop keeps the registers to itself
    entry, body = function.append_basic_block("entry"), function.append_basic_block("start")
    ir.IRBuilder(entry).branch(body)
    token = current_builder.set(ir.IRBuilder(body))
    try:
        yield [wrap(kind, raw) for kind, raw in zip(parameters, function.args, strict=True)]
        current_builder.get().ret_void()
    finally:
        current_builder.reset(token)


def call(name: str, *arguments: Any) -> None:
    external(name, VOID, *(a if isinstance(a, Pointer) else constant(a) for a in arguments))


@contextmanager
def outlined(captured: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Emit the block as a function of its own, called here, so that its loops have every register.

    `captured` holds values and pointers, or dicts of them; the block must use the yielded copy instead.
    """
    leaves = [
        leaf for item in captured.values() for leaf in (item.values() if isinstance(item, dict) else [item])
    ]
    module = current_builder.get().module
    name = module.get_unique_name("outlined")
    with define(
        module, name, [Annotated[type(leaf), leaf.element] for leaf in leaves], local=True
    ) as arguments:
        passed = iter(arguments)
        yield {
            key: {inner: next(passed) for inner in item} if isinstance(item, dict) else next(passed)
            for key, item in captured.items()
        }
    call(name, *leaves)


class Routine:
    """A native function, compiled or read from the cache when it is first needed.

    `emit` takes arguments annotated `Int`, `Floats` and so on, and emits the body. `variant` tells apart
    the routines that one Python function generates.
    """

    def __init__(self, emit: Callable[..., None], variant: str = "") -> None:
        self._body, self._variant, self._file = emit, variant, emit.__code__.co_filename
        self.name = f"{emit.__module__}.{emit.__qualname__}"
        self.parameters = {n: p.annotation for n, p in inspect.signature(emit).parameters.items()}

    @functools.cached_property
    def symbol(self) -> str:
        return "recurra_" + cache.key(self.name + self._variant, self._file)

    def module(self) -> ir.Module:
        """The generated IR; `print` it to read it."""
        module = ir.Module(self.name)
        with define(module, self.symbol, list(self.parameters.values())) as arguments:
            self._body(*arguments)
        return module

    def _object_code(self) -> bytes:
        """A line that names the routines it calls, then the object file."""
        module, target_machine = self.module(), machine()
        callees = [name for name, r in _linkable.items() if r is not self and r.symbol in module.globals]
        code: bytes = target_machine.emit_object(optimised(module, target_machine))
        return " ".join(callees).encode() + b"\n" + code

    @property
    def address(self) -> int:
        with _compiling:
            if self.symbol not in _addresses:
                stored = cache.read(self.symbol)
                if stored is None:
                    stored = self._object_code()
                    cache.write(self.symbol, stored)
                callees, _, code = stored.partition(b"\n")
                for callee in map(_linkable.__getitem__, callees.decode().split()):
                    llvm.add_symbol(callee.symbol, callee.address)
                _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
                _engine().finalize_object()
                _addresses[self.symbol] = _engine().get_function_address(self.symbol)
            return _addresses[self.symbol]

    def for_python(self, *argument_types: Any) -> Callable[..., None]:
        """The native function as a callable, which releases the GIL while it runs."""
        return ctypes.CFUNCTYPE(None, *argument_types)(self.address)

    def generated_address(self) -> Value:
        """This routine's address, as a value of the one being generated."""
        builder = current_builder.get()
        function = ir.Function(builder.module, _signature(list(self.parameters.values())), self.symbol)
        return Value(builder.ptrtoint(function, I64))

    def __call__(self, *arguments: Any) -> None:
        """Emit a call to this routine from the one being generated."""
        call(self.symbol, *arguments)


def routine(emit: Callable[..., None]) -> Routine:
    """Decorator: a routine that is compiled once and that other generated code may call."""
    made = Routine(emit)
    _linkable[made.name] = made
    return made
