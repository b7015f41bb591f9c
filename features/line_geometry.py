"""Line geometry: skew and slant from projection profiles, and the core zone by iteratively reweighted least squares.

The core zone is the band between the baseline and the top of the lowercase letters that have no ascender.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .jit import compiled

SKEW_CANDIDATES = np.tan(np.radians(np.arange(-8, 8.1, 0.5)))
SLANT_CANDIDATES = np.tan(np.radians(np.arange(-40, 61, 4)))
MAX_POINT_COUNT = 8000
REWEIGHTING_ITERATIONS = 4
CORE_HALF_HEIGHT = 2.6  # in weighted mean absolute deviations of the foreground from the center line


class ImageCoordinates(NamedTuple):
    """Pixel coordinates in the source image."""

    x: np.ndarray
    y: np.ndarray


class LineGeometry(NamedTuple):
    """The mapping from a normalized line to its source image.

    In the rectified coordinates v = y - skew * x and u = x + slant * v, the line is horizontal and its strokes are
    vertical. Column k of the normalized line lies at u = column_positions[k]. There the core zone extends from
    v = centers[k] - half_heights[k] down to the baseline at v = centers[k] + half_heights[k].
    """

    skew: float
    slant: float
    column_positions: np.ndarray
    centers: np.ndarray
    half_heights: np.ndarray

    def map_to_image(self, column: np.ndarray, relative_height: np.ndarray) -> ImageCoordinates:
        """Return the image coordinates of `column`, which may be fractional, at `relative_height`.

        `relative_height` is -1 at the top of the core zone and 1 at the baseline.
        """
        column_indices = np.arange(len(self.column_positions))
        u = np.interp(column, column_indices, self.column_positions)
        center = np.interp(column, column_indices, self.centers)
        half_height = np.interp(column, column_indices, self.half_heights)
        v = center + relative_height * half_height
        x = u - self.slant * v
        return ImageCoordinates(x, v + self.skew * x)


class RectifiedPoints(NamedTuple):
    """A sample of the foreground pixels, in the rectified coordinates (u, v) of `LineGeometry`."""

    u: np.ndarray
    v: np.ndarray
    skew: float
    slant: float


def correct_skew_and_slant(foreground: np.ndarray) -> RectifiedPoints | None:
    """Return a sample of the foreground pixels with skew and then slant removed, or None if `foreground` is blank.

    The skew maximizes the energy of the row profile, and the slant that of the column profile.
    """
    pixel_indices = np.flatnonzero(foreground > 0.4)
    if len(pixel_indices) < 8:
        return None
    y, x = np.divmod(pixel_indices[:: 1 + len(pixel_indices) // MAX_POINT_COUNT], foreground.shape[1])
    x, y = x.astype(float), y.astype(float)
    y_deviation = compute_mean_deviation(y)
    # One or two words are too short for a skew estimate.
    is_long = compute_mean_deviation(x) > 6 * y_deviation
    skew = -estimate_shear(y, x, SKEW_CANDIDATES, y_deviation / 4) if is_long else 0.0
    v = y - skew * x
    slant = estimate_shear(x, v, SLANT_CANDIDATES, compute_mean_deviation(v) / 8)
    return RectifiedPoints(x + slant * v, v, skew, slant)


def compute_mean_deviation(values: np.ndarray) -> float:
    """Return the mean absolute deviation of `values` from their mean, with a floor of 1."""
    return max(float(np.abs(values - values.mean()).mean()), 1.0)


def estimate_shear(positions: np.ndarray, offsets: np.ndarray, shears: np.ndarray, bin_width: float) -> float:
    """Return the shear s that maximizes the energy of the projection profile of `positions` + s * `offsets`.

    `positions` and `offsets` are the points' coordinates on the profile's axis and perpendicular to it. The profile
    is a histogram with bins of `bin_width` pixels, and its energy is the sum of its squared bins. The result is the
    mean of the candidates `shears`, weighted by a softmax of their energies.
    """
    bin_width = max(bin_width, 1.0)
    positions = positions / bin_width
    offsets = (offsets - offsets.mean()) / bin_width
    max_shift = np.abs(offsets).max() * np.abs(shears).max()
    profiles = np.zeros((len(shears), int(np.ptp(positions) + 2 * max_shift) + 5), np.float32)
    _accumulate_profiles(positions - (positions.min() - max_shift - 1), offsets, shears, profiles)
    energies = np.einsum("sc,sc->s", profiles, profiles, dtype=float)
    # Unlike an argmax, the softmax is stable when two peaks are nearly equal.
    weights = np.exp(10 * (energies - energies.max()) / (np.ptp(energies) + 1e-9))
    return float(shears @ weights / weights.sum())


@compiled
def _accumulate_profiles(positions: np.ndarray, offsets: np.ndarray, shears: np.ndarray, profiles: np.ndarray) -> None:
    """Add each point to the projection profile of each shear.

    positions: (points,) coordinates on the profile's axis, in bins, non-negative under every shear.
    offsets: (points,) perpendicular coordinates, in bins.
    shears: (shears,) candidate slopes.
    profiles: (shears, bins) accumulators, updated in place.
    """
    # Consecutive points update the same bins, so an inner loop over points would stall on store-to-load dependencies.
    for point_index in range(len(positions)):
        position, offset = positions[point_index], offsets[point_index]
        for shear_index in range(len(shears)):
            sheared_position = position + shears[shear_index] * offset
            # Quadratic B-spline weights: lower-order binning would favor shears that align with the pixel grid.
            bin_index = np.uint32(sheared_position)
            fraction = np.float32(sheared_position - np.floor(sheared_position))
            half = np.float32(0.5)
            right_weight = half * fraction * fraction
            profiles[shear_index, bin_index] += half - fraction + right_weight
            profiles[shear_index, bin_index + np.uint32(1)] += half + fraction - right_weight - right_weight
            profiles[shear_index, bin_index + np.uint32(2)] += right_weight


def estimate_core_zone(points: RectifiedPoints) -> LineGeometry:
    """Return the center and the half height of the core zone of `points`, at equally spaced positions along the line.

    The center c(u) is a Gaussian-weighted local mean of v. Each iteration reweights the points by
    1 / (1 + (r / (2.5 * d)) ** 2) ** 2, where r = v - c(u) is the residual and d is the weighted mean of |r|.
    """
    u, v = points.u, points.v
    deviation = compute_mean_deviation(v)
    bin_width = deviation / 2
    margin = 8 * deviation
    bin_indices = ((u - u.min() + margin) / bin_width).astype(int)
    bin_positions = u.min() - margin + bin_width * (np.arange(bin_indices.max() + 17) + 0.5)

    def compute_local_mean(values: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
        """Return the weighted mean of `values` in a Gaussian window at each bin, smoothed toward the global mean."""
        value_sums = np.bincount(bin_indices, values * weights, len(bin_positions))
        weight_sums = np.bincount(bin_indices, weights, len(bin_positions))
        local_sums, local_weights = gaussian_filter1d(
            np.array([value_sums, weight_sums]), sigma / bin_width, mode="constant", truncate=3
        )
        prior_weight = 0.02 * local_weights.mean()
        return (local_sums + prior_weight * value_sums.sum() / weight_sums.sum()) / (local_weights + prior_weight)

    weights = np.ones(len(v))
    centers = compute_local_mean(v, weights, 10 * deviation)
    for _ in range(REWEIGHTING_ITERATIONS):
        # Ascenders and descenders are downweighted, so that the core zone does not depend on the text.
        residuals = v - centers[bin_indices]
        deviation = max(np.abs(residuals) @ weights / weights.sum(), 1.0)
        weights = 1 / (1 + (residuals / (2.5 * deviation)) ** 2) ** 2 + 1e-6
        centers = compute_local_mean(v, weights, 5 * deviation)
    absolute_residuals = np.abs(v - centers[bin_indices])
    deviation = max(absolute_residuals @ weights / weights.sum(), 1.0)
    local_deviations = np.maximum(compute_local_mean(absolute_residuals, weights, 10 * deviation), 1.0)
    # A geometric mean: the local deviation alone would scale a word of lowercase letters to the height of capitals.
    half_heights = CORE_HALF_HEIGHT * np.sqrt(local_deviations * deviation)
    return LineGeometry(points.skew, points.slant, bin_positions, centers, half_heights)
