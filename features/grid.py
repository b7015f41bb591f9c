"""Sliding-window density features on a 4x4 grid (Vinciarelli, Bengio and Bunke, 2004)."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from .jit import compiled

GRID_SIZE = 4  # cells along each side
FOREGROUND_THRESHOLD = 0.3
PSEUDOCOUNT_PER_COLUMN = 2.0  # added to a window's foreground mass, so that noise is not amplified to a stroke's level
COMPRESSION_EXPONENT = 0.7  # makes the skewed distribution of the fractions more nearly Gaussian


def compute_grid_features(foreground: np.ndarray, window_width: int) -> np.ndarray:
    """Return the (columns, 16) features of a window of `window_width` columns at each column of `foreground`.

    The grid spans the window's rows from the first to the last that contains foreground. A cell's feature is its
    fraction of the window's foreground mass, raised to COMPRESSION_EXPONENT.
    """
    padded = np.pad(foreground, ((0, 0), (window_width // 2, window_width - 1 - window_width // 2)))
    row_ranges = find_window_rows(foreground, window_width)
    fractions = _compute_cell_fractions(padded, row_ranges, window_width, PSEUDOCOUNT_PER_COLUMN * window_width)
    return fractions**COMPRESSION_EXPONENT


def find_window_rows(foreground: np.ndarray, window_width: int) -> np.ndarray:
    """Return the (columns, 2) half-open range of each window's rows with foreground. That of a blank one is empty."""
    has_foreground = maximum_filter1d(foreground > FOREGROUND_THRESHOLD, window_width, mode="constant")
    row_ranges = np.column_stack([has_foreground.argmax(axis=0), len(foreground) - has_foreground[::-1].argmax(axis=0)])
    return row_ranges * has_foreground.any(axis=0)[:, None]


@compiled
def _compute_cell_fractions(
    foreground: np.ndarray, row_ranges: np.ndarray, window_width: int, pseudocount: float
) -> np.ndarray:
    """Return the (frames, GRID_SIZE ** 2) mass of each cell, divided by the window's mass plus `pseudocount`.

    foreground: (rows, frames + window_width - 1) padded values from 0 to 1.
    row_ranges: (frames, 2) the rows that the grid spans.
    window_width: the number of columns in a window.
    pseudocount: the mass that is added to the denominator.
    """
    frames = np.zeros((foreground.shape[1] - window_width + 1, GRID_SIZE, GRID_SIZE), np.float32)
    for frame in range(len(frames)):
        top, bottom = row_ranges[frame, 0], row_ranges[frame, 1]
        total_mass = pseudocount
        for row in range(top, bottom):
            for cell_row in range(GRID_SIZE):
                # Cell boundaries are fractional, so a pixel row contributes in proportion to its overlap.
                cell_top = top + (bottom - top) * cell_row / GRID_SIZE
                overlap = min(row + 1, cell_top + (bottom - top) / GRID_SIZE) - max(row, cell_top)
                if overlap > 0:
                    for column in range(window_width):
                        mass = overlap * foreground[row, frame + column]
                        frames[frame, cell_row, column * GRID_SIZE // window_width] += mass
                        total_mass += mass
        for cell_row in range(GRID_SIZE):
            for cell_column in range(GRID_SIZE):
                frames[frame, cell_row, cell_column] /= total_mass
    return frames.reshape(-1, GRID_SIZE * GRID_SIZE)
