"""Decoding of a neural network's output matrices."""
