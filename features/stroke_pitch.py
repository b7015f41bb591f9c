"""Estimates of the stroke pitch: the horizontal distance between strokes, which measures the character width."""

import numpy as np
from scipy import ndimage

from .line_geometry import LineGeometry
from .resampling import resample_geometry, resample_image

DENSITY_PITCH_FACTOR = 1.23  # it gives both estimates the same median on Latin cursive
PRIOR_STROKE_COUNT = 2  # the weight of the gap estimate within the density estimate
CORE_ROW_COUNT = 8


def estimate_pitch_from_gaps(foreground: np.ndarray, core_zone: LineGeometry) -> float:
    """Return the mean distance in pixels between strokes within words."""
    half_height = float(np.median(core_zone.half_heights))
    step = max(half_height / 10, 0.5)
    fine_geometry = resample_geometry(core_zone, core_zone.column_positions[0], core_zone.column_positions[-1], step)
    is_foreground = resample_image(foreground, *fine_geometry, np.linspace(-0.5, 0.5, 8)) > 0.4
    rows, columns = np.nonzero(is_foreground[:, 1:] & ~is_foreground[:, :-1])
    gaps = np.sort(np.diff(columns)[np.diff(rows) == 0]) * step
    gaps = gaps[: int(0.8 * len(gaps))]  # the longest gaps are spaces between words
    # A prior that is proportional to the core height dominates when there are few gaps.
    prior_count = 20
    return float((gaps.sum() + prior_count * 1.2 * half_height) / (len(gaps) + prior_count))


def estimate_pitch_from_density(foreground: np.ndarray, core_zone: LineGeometry) -> float:
    """Return the width of the words in pixels, divided by their number of strokes.

    Thick strokes merge and thin ones break, which biases the gaps between thresholded strokes. So the count is the
    geometric mean of two that err in opposite directions: of the intensity peaks in the core zone, and of the threshold
    crossings in all three zones.
    """
    gap_pitch = estimate_pitch_from_gaps(foreground, core_zone)
    half_height = float(np.median(core_zone.half_heights))
    step = max(half_height / 10, 0.5)
    geometry = resample_geometry(core_zone, core_zone.column_positions[0], core_zone.column_positions[-1], step)
    image = resample_image(foreground, *geometry, np.linspace(-2, 2, 29))

    closing_size = int(gap_pitch / step) | 1  # narrower gaps lie within a word
    has_foreground = np.pad((image[7:21] > 0.3).any(axis=0), closing_size)
    word_width = step * np.count_nonzero(ndimage.grey_closing(has_foreground, closing_size))

    core = ndimage.gaussian_filter(image[10 : 10 + CORE_ROW_COUNT], (1, 0.8))
    local_maxima = ndimage.maximum_filter1d(core, 2 * int(half_height / 4 / step) + 1, axis=1)
    peak_count, crossing_count = (
        np.count_nonzero(mask[:, 1:] & ~mask[:, :-1]) for mask in ((core == local_maxima) & (core > 0.15), image > 0.4)
    )
    stroke_count = np.sqrt(peak_count * crossing_count) / CORE_ROW_COUNT
    return float(
        (DENSITY_PITCH_FACTOR * word_width + PRIOR_STROKE_COUNT * gap_pitch) / (stroke_count + PRIOR_STROKE_COUNT)
    )
