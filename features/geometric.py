"""The nine geometric features of each pixel column (Marti and Bunke, 2001)."""

import numpy as np

FOREGROUND_THRESHOLD = 0.3


def compute_geometric_features(foreground: np.ndarray) -> np.ndarray:
    """Return the (columns, 9) features of the (rows, columns) map `foreground`.

    In order: the mean foreground value, the center of gravity, the standard deviation about it, the upper and lower
    contours, their two slopes, the number of strokes crossed, and the foreground density between the contours.
    """
    row_count, column_count = foreground.shape
    row_positions = np.linspace(0, 1, row_count, dtype=np.float32)
    mass = foreground.sum(axis=0)
    centroid = (row_positions @ foreground + 0.05) / (mass + 0.1)
    variance = (row_positions**2 @ foreground + 0.025) / (mass + 0.1) - centroid**2

    is_foreground = foreground > FOREGROUND_THRESHOLD
    has_foreground = is_foreground.any(axis=0)
    upper_contour = np.where(has_foreground, is_foreground.argmax(axis=0), row_count / 2)
    lower_contour = np.where(has_foreground, row_count - is_foreground[::-1].argmax(axis=0), row_count / 2)
    contour_slopes = [
        np.tanh(np.gradient(contour) / 4) if column_count > 1 else 0 * contour
        for contour in (upper_contour, lower_contour)
    ]
    stroke_count = np.abs(np.diff(foreground, axis=0, prepend=0, append=0)).sum(axis=0) / 2
    density = mass / np.maximum(lower_contour - upper_contour, 1)
    features = [
        mass / row_count,
        centroid,
        np.sqrt(np.abs(variance)),
        upper_contour / row_count,
        lower_contour / row_count,
        *contour_slopes,
        stroke_count,
        density,
    ]
    return np.column_stack(features).astype(np.float32)
