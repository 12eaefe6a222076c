"""Limits on input, well above real use. Anything past one is refused at once; docs/limits.md lists them."""

MAX_SENTENCE_TOKENS = 100_000
MAX_LINE_CHARACTERS = 5_000_000
MAX_TAGS = 2_000
MAX_INTENTS = 10_000
MAX_NESTING = 64

MAX_WIDTH = 65_536
MAX_LAYERS = 64
MAX_LAYER_WEIGHTS = 2**31
MAX_CELL_NODES = 2_000
MAX_THREADS = 256
MAX_ONNX_CONSTANT = 2**28
