"""Behaviour under the tools that record a call: torch.compile, torch.export and torch.jit."""

from collections.abc import Callable
from typing import NoReturn, ParamSpec, TypeVar

import torch
from torch._compile import _disable_dynamo

from recurra.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def saving_a_graph() -> bool:
    return torch.compiler.is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]


def not_compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """As `torch.compiler.disable`, but an eager call neither pays for that nor imports the compiler."""
    disabled = _disable_dynamo(function)

    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        compiling = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
        return (disabled if compiling else function)(*arguments, **keywords)

    return call


def refuse_scripting() -> NoReturn:
    raise InputError("torch.jit.script cannot compile Recurra's modules: use torch.export or torch.compile")
