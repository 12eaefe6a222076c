"""Reading recurrent layers from ONNX files, and writing layers and estimators to them."""

from recurra.errors import MissingExtraError

try:
    import onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise MissingExtraError.of("onnx", "Reading or writing ONNX") from error

from recurra.onnx.exporting import to_onnx
from recurra.onnx.importing import from_onnx

__all__ = ["from_onnx", "to_onnx"]
