"""Labelled sentences: the example type, the tokeniser, tag schemes, scores, and the files they come in."""
