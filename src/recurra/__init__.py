"""Recurrent networks compiled from their equations.

The public names are listed in `__init__.pyi`. Each loads on first use, so a command pays only for its own.
"""

import lazy_loader

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` and tools that walk `dir()` must work without the extras.
__all__ = [name for name in _names if name not in ("from_onnx", "inspect", "to_onnx", "torch")]


def __dir__() -> list[str]:
    return __all__
