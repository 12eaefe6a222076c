"""Models with `fit` and `predict`, and their file."""
