"""Detection of images with more than one text line, from the stroke pitch and the row projection profile.

The stroke pitch is the horizontal distance between consecutive strokes.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .line_geometry import RectifiedPoints, compute_mean_deviation

MIN_GAP_COUNT = 300  # gaps between strokes, summed over all rows
# The height ratio is the foreground's mean vertical deviation divided by the stroke pitch: about 0.5 for one line.
VALLEY_TEST_HEIGHT_RATIO = 1.0  # above it, a valley in the row profile indicates several lines
MAX_HEIGHT_RATIO = 4.0
MAX_VALLEY_RATIO = 0.4  # a valley's value divided by the lower of the peaks on its two sides
MIN_SIDE_FRACTION = 0.3  # of the foreground, on each side of a valley
MIN_PAGE_HEIGHT = 900  # pixels
MIN_PAGE_HEIGHT_IN_PITCHES = 40


def contains_several_lines(foreground: np.ndarray, points: RectifiedPoints | None) -> bool:
    """Return whether `foreground` has the size of a page, or `points` span several text lines.

    They do if their height ratio exceeds MAX_HEIGHT_RATIO, or if it exceeds VALLEY_TEST_HEIGHT_RATIO and their row
    profile has a valley.
    """
    height, width = foreground.shape
    is_foreground = foreground > 0.4
    is_stroke_start = is_foreground[:, 1:] & ~is_foreground[:, :-1]
    rows, columns = np.divmod(np.flatnonzero(is_stroke_start), max(width - 1, 1))
    gaps = np.diff(columns)[np.diff(rows) == 0]
    stroke_pitch = np.median(gaps) if len(gaps) else 1
    # A page may contain too little text for the height ratio test. The pitch term excludes a close-up of one word.
    if height >= max(MIN_PAGE_HEIGHT, width / 2, MIN_PAGE_HEIGHT_IN_PITCHES * stroke_pitch):
        return True
    if points is None or len(gaps) < MIN_GAP_COUNT:
        return False
    height_ratio = compute_mean_deviation(points.v) / stroke_pitch
    if height_ratio > MAX_HEIGHT_RATIO:
        return True
    return height_ratio > VALLEY_TEST_HEIGHT_RATIO and _has_profile_valley(points.v, stroke_pitch)


def _has_profile_valley(v: np.ndarray, stroke_pitch: float) -> bool:
    """Return whether the histogram of the vertical coordinates `v` has a valley with enough mass on each side."""
    profile = gaussian_filter1d(np.bincount((v - v.min()).astype(int)).astype(float), stroke_pitch / 3)
    lower_peak = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    cumulative_fraction = np.cumsum(profile) / profile.sum()
    is_valley = profile < MAX_VALLEY_RATIO * lower_peak
    is_balanced = np.minimum(cumulative_fraction, 1 - cumulative_fraction) > MIN_SIDE_FRACTION
    return bool((is_valley & is_balanced).any())
