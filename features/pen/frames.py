"""The 25 online handwriting features of each point of a pen trajectory (Graves et al., 2009)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from .rasterization import scale_to_pixels
from .trajectory import PEN_DOWN_COLUMN, PIXEL_X_COLUMN, SPEED_COLUMN, X_COLUMN, Y_COLUMN, Trajectory, normalize_strokes

PEN_FEATURE_COUNT = 25
VICINITY_RADIUS = 2  # points on each side
CONTEXT_CELL_SIZE = 0.6  # in core zone heights


class PenLine(NamedTuple):
    """The features of a line of pen strokes, and the position of each frame."""

    ink: np.ndarray  # (PEN_FEATURE_COUNT, points) features; one column per frame, as in `NormalizedLine.ink`
    pixel_coordinates: np.ndarray  # (points, 2) x and y in the rasterized image of the strokes
    is_pen_down: np.ndarray  # (points,)


def extract_pen_features(strokes: Sequence[np.ndarray], points_per_height: float) -> PenLine | None:
    """Return the features of `strokes`, or None if no stroke has a vertical extent.

    Each stroke is a (points, 3) array of x, y and time. The trajectory is resampled to `points_per_height` points
    per core zone height of arc length.
    """
    trajectory = normalize_strokes(scale_to_pixels(strokes), 1 / points_per_height)
    if trajectory is None:
        return None
    points = trajectory.points
    features = [
        *_compute_point_features(trajectory, points_per_height),
        *_compute_vicinity_features(points[:, :2]),
        *_compute_offline_features(points),
    ]
    return PenLine(np.array(features, np.float32), points[:, PIXEL_X_COLUMN:], points[:, PEN_DOWN_COLUMN] > 0.5)


def _compute_point_features(trajectory: Trajectory, points_per_height: float) -> list[np.ndarray]:
    """Return nine features of each point of `trajectory`.

    In order: pen down; the hat feature, which is 1 below a delayed stroke; speed; x minus its moving average; y;
    and the cosine and sine of the writing direction and of the curvature.
    """
    points = trajectory.points
    x, y, speed = points[:, X_COLUMN], points[:, Y_COLUMN], points[:, SPEED_COLUMN]
    delayed_starts, delayed_ends = trajectory.delayed_stroke_extents.T
    is_below_delayed_stroke = ((x[:, None] > delayed_starts - 0.2) & (x[:, None] < delayed_ends + 0.2)).any(axis=1)
    direction = np.unwrap(np.arctan2(np.gradient(y), np.gradient(x)))
    curvature = 2 * np.gradient(direction)
    return [
        points[:, PEN_DOWN_COLUMN],
        is_below_delayed_stroke,
        np.log(speed / (speed.mean() + 1e-9) + 0.2),
        np.tanh(x - uniform_filter1d(x, int(4 * points_per_height) | 1, mode="nearest")),
        np.clip(y, -2, 3),
        np.cos(direction),
        np.sin(direction),
        np.cos(curvature),
        np.sin(curvature),
    ]


def _compute_vicinity_features(coordinates: np.ndarray) -> list[np.ndarray]:
    """Return five features of the vicinity of each of the (points, 2) `coordinates`.

    In order: aspect, the cosine and sine of the chord's angle, curliness and linearity.
    """
    x, y = (
        sliding_window_view(np.pad(values, VICINITY_RADIUS, "edge"), 2 * VICINITY_RADIUS + 1)
        for values in coordinates.T
    )
    width, height = np.ptp(x, axis=1) + 1e-3, np.ptp(y, axis=1) + 1e-3
    chord_angle = np.arctan2(y[:, -1] - y[:, 0], x[:, -1] - x[:, 0])
    arc_length = np.hypot(np.diff(x), np.diff(y)).sum(axis=1)
    chord_distances = (y - y[:, :1]) * np.cos(chord_angle)[:, None] - (x - x[:, :1]) * np.sin(chord_angle)[:, None]
    aspect = (height - width) / (height + width)
    curliness = arc_length / np.maximum(width, height)
    linearity = np.sqrt((chord_distances**2).mean(axis=1))
    return [aspect, np.cos(chord_angle), np.sin(chord_angle), curliness, linearity]


def _compute_offline_features(points: np.ndarray) -> list[np.ndarray]:
    """Return eleven features of each of `points` that do not depend on the writing order.

    Each is the square root of a count of nearby pen-down points: above the core zone (ascenders), below the baseline
    (descenders), and in each cell of a 3x3 context map.
    """
    pen_down_points = points[points[:, PEN_DOWN_COLUMN] > 0.5]
    pen_down_points = pen_down_points[np.argsort(pen_down_points[:, X_COLUMN])]
    context_radius = 1.5 * CONTEXT_CELL_SIZE
    starts = np.searchsorted(pen_down_points[:, X_COLUMN], points[:, X_COLUMN] - context_radius)
    ends = np.searchsorted(pen_down_points[:, X_COLUMN], points[:, X_COLUMN] + context_radius)
    # One entry for each pair of a point and a pen-down neighbor within `context_radius` in x.
    neighbor_counts = ends - starts
    point_indices = np.repeat(np.arange(len(points)), neighbor_counts)
    neighbors = pen_down_points[np.arange(len(point_indices)) - (np.cumsum(neighbor_counts) - ends)[point_indices]]
    cell_columns, cell_rows = np.rint((neighbors[:, :2] - points[point_indices, :2]) / CONTEXT_CELL_SIZE).T

    is_ascender = (cell_columns == 0) & (neighbors[:, Y_COLUMN] > 1.3)
    is_descender = (cell_columns == 0) & (neighbors[:, Y_COLUMN] < -0.3)
    cell_masks = [(cell_columns == column) & (cell_rows == row) for column in (-1, 0, 1) for row in (-1, 0, 1)]
    return [np.sqrt(np.bincount(point_indices, mask, len(points))) for mask in (is_ascender, is_descender, *cell_masks)]
