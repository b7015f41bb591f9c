"""Normalization of a line of pen strokes, after Liwicki and Bunke (2005).

The steps are skew, slant, height and width normalization, delayed stroke removal, and equidistant resampling.
In the result y increases upward. The core zone extends from the baseline at y = 0 to the corpus line, the top of
the lowercase letters, at y = 1.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .rasterization import MEDIAN_STROKE_HEIGHT

# The column indices of `Trajectory.points`.
X_COLUMN, Y_COLUMN, SPEED_COLUMN, PEN_DOWN_COLUMN, PIXEL_X_COLUMN, PIXEL_Y_COLUMN = range(6)
MIN_SEGMENT_GAP = 0.5 * MEDIAN_STROKE_HEIGHT
MIN_SEGMENT_WIDTH = 6 * MEDIAN_STROKE_HEIGHT  # a narrower segment is too short for a separate skew estimate
MIN_EXTREMUM_AMPLITUDE = 0.15 * MEDIAN_STROKE_HEIGHT  # a smaller vertical reversal is noise
NORMALIZED_STROKE_PITCH = 0.75  # the mean distance between strokes after width normalization


class Trajectory(NamedTuple):
    """A normalized pen trajectory."""

    points: np.ndarray  # (points, 6) equally spaced, with interpolated pen-up points between the strokes
    delayed_stroke_extents: np.ndarray  # (delayed strokes, 2) minimum and maximum x of each removed dot or crossbar


def normalize_strokes(strokes: Sequence[np.ndarray], spacing: float) -> Trajectory | None:
    """Return the normalized trajectory of `strokes`, or None if no stroke has a vertical extent.

    Each stroke is a (points, 3) array of x and y in pixels, and time. `spacing` is the arc length between the
    resulting points, in core zone heights.
    """
    if not any(np.ptp(stroke[:, 1]) for stroke in strokes):
        return None
    segments = list(_split_at_gaps([_convert_stroke(stroke) for stroke in strokes]))
    for segment in segments:
        _correct_skew_and_slant(segment)

    core_zones = np.array([_estimate_core_zone(segment) for segment in segments])
    point_counts = [sum(map(len, segment)) for segment in segments]
    core_height = max(np.average(core_zones[:, 1] - core_zones[:, 0], weights=point_counts), MIN_EXTREMUM_AMPLITUDE)
    for segment, (baseline, corpus_line) in zip(segments, core_zones, strict=True):
        segment_height = np.sqrt(core_height * np.clip(corpus_line - baseline, core_height / 2, 2 * core_height))
        for stroke in segment:
            stroke[:, X_COLUMN] /= core_height
            stroke[:, Y_COLUMN] = (stroke[:, Y_COLUMN] - (baseline + corpus_line) / 2) / segment_height + 0.5

    normalized_strokes = [stroke for segment in segments for stroke in segment]
    width_ratio = _estimate_stroke_pitch(normalized_strokes) / NORMALIZED_STROKE_PITCH
    for stroke in normalized_strokes:
        stroke[:, X_COLUMN] /= width_ratio

    main_strokes, delayed_extents = [], []
    for stroke, is_delayed in zip(normalized_strokes, _detect_delayed_strokes(normalized_strokes), strict=True):
        if is_delayed:
            delayed_extents.append([stroke[:, X_COLUMN].min(), stroke[:, X_COLUMN].max()])
        else:
            main_strokes.append(stroke)
    return Trajectory(_resample_by_arc_length(main_strokes, spacing), np.reshape(delayed_extents, (-1, 2)))


def _convert_stroke(stroke: np.ndarray) -> np.ndarray:
    """Return the (points, 3) `stroke` smoothed, and with the six columns of `Trajectory.points`."""
    x, y, timestamps = stroke.T
    if len(x) > 2:
        x, y = (
            np.concatenate([values[:1], (values[:-2] + 2 * values[1:-1] + values[2:]) / 4, values[-1:]])
            for values in (x, y)
        )
    # The mean period is used because the timestamps' resolution is coarser than the sampling period.
    sampling_period = np.ptp(timestamps) / max(len(timestamps) - 1, 1) or 1
    speed = np.hypot(np.gradient(x), np.gradient(y)) / sampling_period if len(x) > 1 else np.zeros(1)
    return np.column_stack([x, -y, speed, np.ones(len(x)), x, y])


def _split_at_gaps(strokes: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Yield the segments of `strokes` between wide gaps, because skew and size vary along a line on a whiteboard."""
    min_x = np.array([stroke[:, X_COLUMN].min() for stroke in strokes])
    max_x = np.array([stroke[:, X_COLUMN].max() for stroke in strokes])
    prefix_max_x = np.maximum.accumulate(max_x)
    suffix_min_x = np.minimum.accumulate(min_x[::-1])[::-1]
    start_index = 0
    for split_index in range(1, len(strokes)):
        gap = suffix_min_x[split_index] - prefix_max_x[split_index - 1]
        left_width = prefix_max_x[split_index - 1] - suffix_min_x[start_index]
        right_width = prefix_max_x[-1] - suffix_min_x[split_index]
        if gap > MIN_SEGMENT_GAP and min(left_width, right_width) > MIN_SEGMENT_WIDTH:
            yield strokes[start_index:split_index]
            start_index = split_index
    yield strokes[start_index:]


def _correct_skew_and_slant(strokes: list[np.ndarray]) -> None:
    """Remove skew and slant from `strokes` in place.

    The skew is the slope of a regularized linear regression of y on x. The slant is the weighted mean angle from the
    vertical of the steps between consecutive points, in which steep downward steps have the most weight.
    """
    x, y = np.vstack(strokes)[:, :2].T
    centered_x, centered_y = x - x.mean(), y - y.mean()
    skew = centered_x @ centered_y / (centered_x @ centered_x + len(x) * MEDIAN_STROKE_HEIGHT**2)
    dx, dy = np.vstack([np.diff(stroke[:, :2], axis=0) for stroke in strokes]).T
    angles = np.arctan(dx / np.where(dy, dy, 1e-9))
    weights = np.hypot(dx, dy) * np.cos(angles) ** 4 * np.where(dy < 0, 1, 0.3)
    slant = np.tan(angles @ weights / (weights.sum() + MEDIAN_STROKE_HEIGHT))
    for stroke in strokes:
        stroke[:, Y_COLUMN] -= y.mean() + skew * (stroke[:, X_COLUMN] - x.mean())
        stroke[:, X_COLUMN] -= slant * stroke[:, Y_COLUMN]


def _estimate_core_zone(strokes: list[np.ndarray]) -> tuple[float, float]:
    """Return the y of the baseline and of the corpus line, from the local minima and maxima of y in `strokes`.

    Quantiles are used because ascenders and descenders are outliers.
    """
    minima, maxima = [], []
    for stroke in strokes:
        y = stroke[:, Y_COLUMN]
        extrema = y[np.flatnonzero(np.diff(np.sign(np.diff(y)), prepend=2, append=2))]
        is_significant = np.abs(np.diff(extrema)) > MIN_EXTREMUM_AMPLITUDE
        minima += np.minimum(extrema[:-1], extrema[1:])[is_significant].tolist()
        maxima += np.maximum(extrema[:-1], extrema[1:])[is_significant].tolist()
    if not minima:
        return -MEDIAN_STROKE_HEIGHT / 4, MEDIAN_STROKE_HEIGHT / 4
    return float(np.median(minima)), float(np.quantile(maxima, 0.45))


def _estimate_stroke_pitch(strokes: list[np.ndarray]) -> float:
    """Return the mean distance between the crossings of `strokes` with y = 0.5, excluding spaces between words."""
    crossings = np.sort(
        np.concatenate([stroke[1:, X_COLUMN][np.diff(stroke[:, Y_COLUMN] > 0.5)] for stroke in strokes])
    )
    gaps = np.sort(np.diff(crossings))[: int(0.85 * len(crossings))]
    prior_count = 10
    return float((gaps.sum() + prior_count * NORMALIZED_STROKE_PITCH) / (len(gaps) + prior_count))


def _detect_delayed_strokes(strokes: list[np.ndarray]) -> Iterator[bool]:
    """Yield whether each of `strokes` is a dot or crossbar: high, of small vertical extent, above earlier strokes."""
    max_x = -np.inf
    for stroke in strokes:
        x, y = stroke[:, X_COLUMN], stroke[:, Y_COLUMN]
        is_dot = y.min() > 1.1 and np.ptp(y) < 0.7 and x.min() < max_x + 0.3
        is_crossbar = y.min() > 0.5 and np.ptp(y) < 0.7 and x.max() < max_x - 0.5
        is_delayed = bool(is_dot or is_crossbar)
        yield is_delayed
        if not is_delayed:
            max_x = max(max_x, x.max())


def _resample_by_arc_length(strokes: list[np.ndarray], spacing: float) -> np.ndarray:
    """Join `strokes` by straight pen-up movements, and return points at intervals of `spacing` along the result."""
    point_arrays = []
    for stroke in strokes:
        pen_up_endpoints = stroke[[0, -1]] * (np.arange(stroke.shape[1]) != PEN_DOWN_COLUMN)
        point_arrays += [pen_up_endpoints[:1], stroke, pen_up_endpoints[1:]]
    # A pen-up movement at each end represents the margin.
    margin = np.eye(point_arrays[0].shape[1])[X_COLUMN] * 0.6
    points = np.vstack([point_arrays[0] - margin, *point_arrays, point_arrays[-1] + margin])
    # Each change of the pen state adds half a spacing of arc length, so that a dot gets a frame.
    state_changes = np.abs(np.diff(points[:, PEN_DOWN_COLUMN]))
    step_lengths = np.hypot(*np.diff(points[:, :2], axis=0).T) + spacing / 2 * state_changes
    arc_lengths = np.append(0, np.cumsum(step_lengths))
    sample_positions = np.arange(0, arc_lengths[-1], spacing)
    return np.column_stack([np.interp(sample_positions, arc_lengths, column) for column in points.T])
