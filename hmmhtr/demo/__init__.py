"""Synthetic cursive, and the experiment that `hmmhtr demo` runs on it."""
