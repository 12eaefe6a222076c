"""`recurra export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recurra.cli.arguments import Model
from recurra.errors import InputError


def export(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")],
) -> None:
    """Write a model as an ONNX file, which runs without Recurra."""
    from recurra import load, to_onnx

    if output.exists() and output.samefile(model):
        raise InputError(f"{output}: is the model itself; -o needs another name, such as model.onnx")
    to_onnx(load(model), output)
