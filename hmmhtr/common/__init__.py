"""Utilities that every layer uses: atomic file writes, limits, tables and numba decorators."""
