"""Layers. `forward` returns the output and a `backward` closure."""
