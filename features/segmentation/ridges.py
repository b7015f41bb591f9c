"""Ridge detection: the center lines of the text on a deskewed page, from a difference of Gaussians.

The filter is applied to the density of vertical stroke edges, to which horizontal rule lines do not contribute.
The line pitch is the vertical distance between consecutive text lines. Ridges are computed on a downsampled grid
with CELLS_PER_PITCH cells per line pitch.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft, ndimage
from scipy.signal import find_peaks

CELLS_PER_PITCH = 12
MIN_CELL_RESPONSE = 0.2  # of one cell, relative to the typical ridge response
MIN_LINE_RESPONSE = 0.33  # of the mean along a line, relative to the typical ridge response
COMPRESSION_EXPONENT = 0.35  # reduces the difference between low-contrast and bold text
MIN_STROKE_HEIGHT = 7  # pixels
MAX_GAP_IN_PITCHES = 2.5  # within one line
MAX_GUTTER_DENSITY_RATIO = 0.4  # relative to the text density on both sides


class Ridge(NamedTuple):
    """A center line, or a fragment of one, in grid cells."""

    x: np.ndarray  # consecutive column indices
    y: np.ndarray  # the fractional row in each column


def compute_stroke_edges(foreground: np.ndarray) -> np.ndarray:
    """Return the horizontal gradient magnitude of `foreground` at strokes of at least MIN_STROKE_HEIGHT pixels.

    The height limit excludes speckle noise and dotted rule lines.
    """
    smoothed = ndimage.uniform_filter1d(foreground, 5, axis=0)
    widened = ndimage.maximum_filter1d(foreground > 0.3, 5, axis=1)
    is_stroke = ndimage.grey_opening(widened, (MIN_STROKE_HEIGHT, 1))
    gradient_magnitude = np.abs(np.roll(smoothed, 1, axis=1) - np.roll(smoothed, -1, axis=1))
    return np.maximum(gradient_magnitude - 0.15, 0) * is_stroke


def estimate_line_pitch(edges: np.ndarray) -> float:
    """Return the line pitch in pixels, from the autocorrelation of the row profiles of vertical strips of `edges`.

    The pitch is the lag of the first prominent peak. For a single line, which has none, it is a multiple of the
    central peak's half width, which measures the text height.
    """
    strip_starts = np.arange(0, edges.shape[1], max(edges.shape[1] // 16, 1))
    profiles = np.add.reduceat(edges, strip_starts, axis=1)
    # Clipping limits the weight of printed text, which is denser than handwriting.
    profiles = np.sqrt(np.minimum(profiles, np.quantile(profiles[profiles > 0], 0.9)))
    # A high-pass filter removes the structure of paragraphs.
    profiles -= ndimage.gaussian_filter1d(profiles, edges.size**0.5 / 35, axis=0)
    power_spectrum = (np.abs(fft.rfft(profiles, 2 * len(edges), axis=0)) ** 2).sum(axis=1)
    autocorrelation = fft.irfft(power_spectrum)[: len(edges)]
    half_width = max(int(np.argmax(autocorrelation < 0.5 * autocorrelation[0])), 2)
    peak_lags, peak_properties = find_peaks(autocorrelation, prominence=0.03 * autocorrelation[0])
    if not len(peak_lags):
        return 7.0 * half_width
    prominences = peak_properties["prominences"]
    return float(min(peak_lags[prominences > 0.2 * prominences.max()][0], 9 * half_width))


def find_ridges(edges: np.ndarray, line_pitch: float) -> list[Ridge]:
    """Return one ridge for each text line in `edges`, in cells of `line_pitch` / CELLS_PER_PITCH pixels."""
    grid_size = np.maximum(np.rint(np.array(edges.shape[::-1]) * CELLS_PER_PITCH / line_pitch), 1).astype(int)
    width, height = np.minimum(grid_size * line_pitch / CELLS_PER_PITCH, edges.shape[::-1])
    downsampled = Image.fromarray(edges).resize(grid_size.tolist(), Image.Resampling.BOX, (0, 0, width, height))
    density = np.asarray(downsampled) ** COMPRESSION_EXPONENT

    def smooth_axis(values: np.ndarray, sigma_in_pitches: float, axis: int) -> np.ndarray:
        return ndimage.gaussian_filter1d(values, sigma_in_pitches * CELLS_PER_PITCH, axis=axis, mode="constant")

    # A vertical difference of Gaussians, smoothed horizontally at two scales.
    response = smooth_axis(density, 0.17, axis=0) - smooth_axis(density, 0.4, axis=0)
    fine_response = smooth_axis(response, 0.2, axis=1)
    coarse_response = smooth_axis(response, 1, axis=1)
    is_local_maximum = (
        (coarse_response > np.roll(coarse_response, 1, axis=0))
        & (coarse_response >= np.roll(coarse_response, -1, axis=0))
        & (coarse_response > 1e-3)
    )
    if not is_local_maximum.any():
        return []
    maxima = coarse_response[is_local_maximum]
    typical_response = np.average(maxima, weights=maxima**2)

    is_gutter = _detect_gutters(fine_response, typical_response)
    is_ridge = is_local_maximum & (coarse_response > MIN_CELL_RESPONSE * typical_response) & ~is_gutter
    fragments = [
        fragment
        for fragment in _extract_fragments(is_ridge)
        if coarse_response[fragment.y.astype(int), fragment.x].max() > MIN_LINE_RESPONSE * typical_response
    ]
    ridges = _merge_collinear(_suppress_overlaps(fragments, coarse_response), is_gutter)
    relative_response = fine_response / typical_response
    trimmed_ridges = (_trim_ridge(ridge, relative_response) for ridge in ridges)
    return _remove_margin_fragments([ridge for ridge in trimmed_ridges if ridge], coarse_response.shape[1])


def _remove_margin_fragments(ridges: list[Ridge], grid_width: int) -> list[Ridge]:
    """Return `ridges` without the short ones at the left or right border that lie outside all long ones.

    Those belong to the facing page or to the binding.
    """
    long_extents = [ridge.x[[0, -1]] for ridge in ridges if len(ridge.x) > 4 * CELLS_PER_PITCH]
    long_extents = long_extents or [np.array([0, grid_width])]
    left = min(np.min(long_extents), 0.06 * grid_width)
    right = max(np.max(long_extents), 0.94 * grid_width)
    return [ridge for ridge in ridges if left < ridge.x.mean() < right]


def _detect_gutters(response: np.ndarray, typical_response: float) -> np.ndarray:
    """Return the mask of the gaps between text columns.

    In a gutter the text density, averaged vertically over 12 line pitches, is low, and it is high on both sides.
    """
    is_text = ndimage.maximum_filter(
        response > MIN_CELL_RESPONSE * typical_response, (CELLS_PER_PITCH * 2 // 3, CELLS_PER_PITCH // 3)
    )
    text_density = ndimage.uniform_filter1d(is_text.astype(np.float32), 12 * CELLS_PER_PITCH, axis=0, mode="constant")
    window_width = 4 * CELLS_PER_PITCH + 1
    side_densities = [
        ndimage.maximum_filter1d(text_density, window_width, axis=1, origin=sign * (window_width // 2), mode="constant")
        for sign in (1, -1)
    ]
    min_side_density = np.minimum(*side_densities)
    is_gutter = (text_density < MAX_GUTTER_DENSITY_RATIO * min_side_density) & (min_side_density > 0.35)
    return ndimage.minimum_filter(is_gutter, (2 * CELLS_PER_PITCH, CELLS_PER_PITCH // 3))


def _extract_fragments(is_ridge: np.ndarray) -> list[Ridge]:
    """Return the mean row in each column of each 8-connected component of `is_ridge`."""
    labels, _ = ndimage.label(is_ridge, np.ones((3, 3)))
    fragments = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        y, x = np.nonzero(labels[rows, columns] == label)
        mean_rows = rows.start + np.bincount(x, y) / np.bincount(x)
        fragments.append(Ridge(np.arange(columns.start, columns.stop), mean_rows))
    return fragments


def _suppress_overlaps(fragments: list[Ridge], response: np.ndarray) -> list[Ridge]:
    """Apply non-maximum suppression to `fragments`, in descending order of their summed `response`.

    A fragment that is vertically close to a stronger one comes from that line's ascenders or descenders.
    """
    is_suppressed = np.zeros(response.shape, bool)
    row_offsets = np.arange(-CELLS_PER_PITCH * 7 // 12, CELLS_PER_PITCH * 7 // 12 + 1)[:, None]
    selected_fragments = []
    for fragment in sorted(fragments, key=lambda fragment: -response[fragment.y.astype(int), fragment.x].sum()):
        rows = np.rint(fragment.y).astype(int)
        unsuppressed_indices = np.flatnonzero(~is_suppressed[rows, fragment.x])
        if len(unsuppressed_indices) > max(len(rows) / 2, CELLS_PER_PITCH / 2):
            span = slice(unsuppressed_indices[0], unsuppressed_indices[-1] + 1)
            selected_fragments.append(Ridge(fragment.x[span], fragment.y[span]))
            is_suppressed[np.clip(rows + row_offsets, 0, len(response) - 1), fragment.x] = True
    return selected_fragments


def _merge_collinear(fragments: list[Ridge], is_gutter: np.ndarray) -> list[Ridge]:
    """Merge `fragments` greedily from left to right: each extends the ridge whose end is vertically nearest."""
    ridges: list[Ridge] = []

    def compute_vertical_distance(ridge: Ridge, fragment: Ridge) -> float:
        """Return the distance from the end of `ridge` to the start of `fragment`, or infinity if they cannot merge."""
        gap_start, gap_end = ridge.x[-1], fragment.x[0]
        row = round(fragment.y[0])
        can_merge = (
            -CELLS_PER_PITCH < gap_end - gap_start < MAX_GAP_IN_PITCHES * CELLS_PER_PITCH
            and fragment.x[-1] > gap_start
            and not is_gutter[row, gap_start:gap_end].any()
        )
        return abs(ridge.y[-CELLS_PER_PITCH:].mean() - fragment.y[:CELLS_PER_PITCH].mean()) if can_merge else np.inf

    for fragment in sorted(fragments, key=lambda fragment: fragment.x[0]):
        distances = [compute_vertical_distance(ridge, fragment) for ridge in ridges]
        if min(distances, default=np.inf) < 0.35 * CELLS_PER_PITCH:
            ridge = ridges.pop(int(np.argmin(distances)))
            is_extension = fragment.x > ridge.x[-1]
            x = np.arange(ridge.x[0], fragment.x[-1] + 1)
            y = np.interp(x, np.append(ridge.x, fragment.x[is_extension]), np.append(ridge.y, fragment.y[is_extension]))
            ridges.append(Ridge(x, y))
        else:
            ridges.append(fragment)
    return ridges


def _trim_ridge(ridge: Ridge, relative_response: np.ndarray) -> Ridge | None:
    """Return `ridge` smoothed and without the ends that horizontal filtering added beyond the text.

    Return None if `relative_response` indicates too little text along it.
    """
    y = ndimage.gaussian_filter1d(ridge.y, CELLS_PER_PITCH, mode="nearest")
    responses = relative_response[np.rint(y).astype(int), ridge.x]
    text_indices = np.flatnonzero(responses > max(MIN_CELL_RESPONSE, 0.3 * np.quantile(responses, 0.9)))
    if len(text_indices) < 0.75 * CELLS_PER_PITCH:
        return None
    span = slice(text_indices[0], text_indices[-1] + 1)
    if responses[span].mean() < MIN_LINE_RESPONSE:
        return None
    return Ridge(ridge.x[span], y[span])
