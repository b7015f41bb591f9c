"""Bilinear resampling of a line image along its core zone."""

import numpy as np

from .jit import compiled
from .line_geometry import LineGeometry


def resample_geometry(geometry: LineGeometry, start: float, end: float, step: float) -> LineGeometry:
    """Return `geometry` interpolated at columns that are `step` apart and cover u = `start` to `end`."""
    column_positions = np.arange(start, end + step, step)
    centers = np.interp(column_positions, geometry.column_positions, geometry.centers)
    half_heights = np.interp(column_positions, geometry.column_positions, geometry.half_heights)
    return LineGeometry(geometry.skew, geometry.slant, column_positions, centers, half_heights)


@compiled
def resample_image(
    foreground: np.ndarray,
    skew: float,
    slant: float,
    column_positions: np.ndarray,
    centers: np.ndarray,
    half_heights: np.ndarray,
    row_edges: np.ndarray,
) -> np.ndarray:
    """Return the (rows, columns) mean foreground of each output pixel, from samples about 1.5 source pixels apart.

    foreground: (height, width) source values from 0 to 1.
    skew, slant: the shears of `LineGeometry`.
    column_positions: (columns,) equally spaced u coordinates.
    centers: (columns,) v coordinates of the core zone's center.
    half_heights: (columns,) half heights of the core zone, in source pixels.
    row_edges: (rows + 1,) offsets of the row edges from the center, in half heights.
    """
    height, width = foreground.shape
    column_step = column_positions[1] - column_positions[0]
    u_sample_count = int(column_step / 1.5) + 1
    resampled = np.zeros((len(row_edges) - 1, len(column_positions)), np.float32)
    for row in range(len(row_edges) - 1):
        for column in range(len(column_positions)):
            row_height = (row_edges[row + 1] - row_edges[row]) * half_heights[column]
            v_sample_count = int(row_height / 1.5) + 1
            v_step = row_height / v_sample_count
            total = np.float32(0)
            for v_index in range(v_sample_count):
                v = centers[column] + row_edges[row] * half_heights[column] + v_step * (v_index + 0.5)
                for u_index in range(u_sample_count):
                    u = column_positions[column] - column_step / 2 + column_step / u_sample_count * (u_index + 0.5)
                    x = u - slant * v
                    y = v + skew * x
                    if (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1):
                        total += _interpolate_bilinear(foreground, x, y)
            resampled[row, column] = total / (v_sample_count * u_sample_count)
    return resampled


@compiled
def _interpolate_bilinear(image: np.ndarray, x: float, y: float) -> np.float32:
    """Return the bilinearly interpolated value of `image` at (`x`, `y`).

    image: (height, width) values.
    x, y: pixel coordinates with 0 <= x < width - 1 and 0 <= y < height - 1.
    """
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = left + np.uint32(1), top + np.uint32(1)
    x_fraction, y_fraction = np.float32(x - np.floor(x)), np.float32(y - np.floor(y))
    top_value = image[top, left] + x_fraction * (image[top, right] - image[top, left])
    bottom_value = image[bottom, left] + x_fraction * (image[bottom, right] - image[bottom, left])
    return top_value + y_fraction * (bottom_value - top_value)
