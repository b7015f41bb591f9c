"""Foreground estimation: background normalization by morphological closing, then Otsu's thresholding."""

import numpy as np
from scipy.ndimage import grey_closing
from skimage.filters import threshold_otsu

from .jit import compiled

MIN_CONTRAST = 0.04  # as a fraction of the background intensity
MAX_NOISE_CONTRAST = 0.15  # a larger contrast is never attributed to background noise
HISTOGRAM_BIN_COUNT = 256


def estimate_foreground(gray: np.ndarray, block_size: int = 0) -> np.ndarray:
    """Return the foreground map of `gray`: for each pixel, a value from 0 (background) to 1 (ink).

    `gray` ranges from 0 (black) to 1 (white), and is NaN at masked pixels. The background intensity is estimated in
    square blocks of `block_size` pixels; 0 selects a size that suits an image of one text line.
    """
    gray = np.ascontiguousarray(gray, np.float32)
    if np.count_nonzero(~np.isnan(gray[::2, ::2])) < 4:
        return np.zeros_like(gray)
    # Strokes are the long tail of the local contrast's distribution, so positive skewness means light text.
    if _sum_cubed_contrasts(gray, max(min(gray.shape) // 6, 1)) > 0:
        gray = 1 - gray
    block_size = block_size or max(min(gray.shape) // 12, 2)
    # Morphological closing removes thin dark structures, which leaves the background intensity.
    background = grey_closing(_compute_block_maxima(gray, block_size), size=5)
    contrast, histogram = _compute_contrast(gray, background, block_size)
    background_level, foreground_level = _estimate_class_levels(histogram)
    level_range = foreground_level - background_level
    if level_range < MIN_CONTRAST:
        return np.zeros_like(gray)
    _rescale_in_place(contrast.ravel(), np.float32(background_level), np.float32(1 / level_range))
    return contrast


@compiled
def _sum_cubed_contrasts(gray: np.ndarray, distance: int) -> float:
    """Return the sum of the cubed horizontal second differences over the even rows and columns, omitting NaN.

    The terms on the two sides of an edge cancel, so a large dark or bright area does not change the sign.

    gray: (height, width) intensities.
    distance: the pixels between the three samples of a difference; more than a stroke's width.
    """
    total = 0.0
    for row in gray[::2]:
        for x in range(distance, len(row) - distance, 2):
            contrast = 2 * row[x] - row[x - distance] - row[x + distance]
            total += contrast**3 if contrast == contrast else 0  # false for NaN
    return total


@compiled
def _compute_block_maxima(gray: np.ndarray, block_size: int) -> np.ndarray:
    """Return the (block rows, block columns) maximum intensity of each block, ignoring NaN.

    gray: (height, width) intensities.
    block_size: the side length of a block in pixels.
    """
    height, width = gray.shape
    block_row_count = (height + block_size - 1) // block_size
    block_column_count = (width + block_size - 1) // block_size
    maxima = np.zeros((block_row_count, block_column_count), np.float32)
    for block_row in range(block_row_count):
        column_maxima = np.zeros(width, np.float32)
        for gray_row in gray[block_row * block_size : (block_row + 1) * block_size]:
            for x in range(width):
                column_maxima[x] = gray_row[x] if gray_row[x] > column_maxima[x] else column_maxima[x]
        for block_column in range(block_column_count):
            for value in column_maxima[block_column * block_size : (block_column + 1) * block_size]:
                maxima[block_row, block_column] = max(maxima[block_row, block_column], value)
    return maxima


@compiled
def _compute_contrast(gray: np.ndarray, background: np.ndarray, block_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (height, width) contrast and its (HISTOGRAM_BIN_COUNT,) histogram over the even rows and columns.

    The contrast is (b - g) / b, where g is a pixel's intensity and b is the bilinearly interpolated background
    intensity. It is 0 where g >= b or g is NaN. The histogram omits NaN pixels.

    gray: (height, width) intensities.
    background: (block rows, block columns) background intensity of each block.
    block_size: the side length of a block in pixels.
    """
    height, width = gray.shape
    background_rows = np.empty((len(background), width), np.float32)
    for x in range(width):
        left, right, weight = _find_adjacent_blocks(x, block_size, background.shape[1])
        for block_row in range(len(background)):
            left_value = background[block_row, left]
            background_rows[block_row, x] = left_value + weight * (background[block_row, right] - left_value)
    contrast = np.empty_like(gray)
    histogram = np.zeros(HISTOGRAM_BIN_COUNT, np.int64)
    for y in range(height):
        top, bottom, weight = _find_adjacent_blocks(y, block_size, len(background))
        top_row, bottom_row = background_rows[top], background_rows[bottom]
        gray_row, contrast_row = gray[y], contrast[y]
        for x in range(width):
            local_background = top_row[x] + weight * (bottom_row[x] - top_row[x])
            contrast_row[x] = (
                (local_background - gray_row[x]) / max(local_background, np.float32(0.05))
                if gray_row[x] < local_background
                else np.float32(0)
            )
        for x in range(0, width * (1 - y % 2), 2):  # an empty range in odd rows
            bin_index = min(int(contrast_row[x] * np.float32(HISTOGRAM_BIN_COUNT - 1)), HISTOGRAM_BIN_COUNT - 1)
            histogram[bin_index] += gray_row[x] == gray_row[x]  # false for NaN
    return contrast, histogram


@compiled
def _find_adjacent_blocks(pixel_index: int, block_size: int, block_count: int) -> tuple[int, int, np.float32]:
    """Return the indices of the two blocks whose centers enclose a pixel, and the second's interpolation weight.

    pixel_index: the pixel's coordinate on one axis.
    block_size: the side length of a block in pixels.
    block_count: the number of blocks on that axis.
    """
    position = min(max((pixel_index + 0.5) / block_size - 0.5, 0.0), block_count - 1.0)
    block_index = int(position)
    return block_index, min(block_index + 1, block_count - 1), np.float32(position - block_index)


@compiled
def _rescale_in_place(values: np.ndarray, offset: np.float32, gain: np.float32) -> None:
    """Replace each value by (value - offset) * gain, clipped to [0, 1].

    values: (pixels,) contrasts, overwritten.
    offset: the contrast that maps to 0.
    gain: the reciprocal of the contrast range that maps to [0, 1].
    """
    for index in range(len(values)):
        values[index] = min(max((values[index] - offset) * gain, np.float32(0)), np.float32(1))


def _estimate_class_levels(histogram: np.ndarray) -> tuple[float, float]:
    """Return the contrast below which a pixel is pure background, and that above which it is pure foreground.

    Otsu's (1979) threshold divides `histogram` into the two classes, and each level is a quantile of its class. Both
    are 0 if the image contains only noise.
    """
    occupied_bins = np.flatnonzero(histogram)
    if len(occupied_bins) < 2:
        return 0.0, 0.0
    # Every threshold in the empty bins between the classes is optimal; the middle one is used.
    last_background_bin = threshold_otsu(hist=(histogram[occupied_bins], occupied_bins))
    first_foreground_bin = occupied_bins[occupied_bins > last_background_bin][0]
    threshold_index = round((last_background_bin + first_foreground_bin - 1) / 2)

    levels = np.arange(HISTOGRAM_BIN_COUNT) / (HISTOGRAM_BIN_COUNT - 1)
    cumulative_counts = np.cumsum(histogram, dtype=float)
    background_count = cumulative_counts[threshold_index]
    foreground_count = cumulative_counts[-1] - background_count
    background_median = levels[np.searchsorted(cumulative_counts, 0.5 * background_count)]
    background_level = levels[np.searchsorted(cumulative_counts, 0.8 * background_count)]
    foreground_level = levels[np.searchsorted(cumulative_counts, background_count + 0.7 * foreground_count)]
    if foreground_level - background_median < min(4.5 * (background_level - background_median), MAX_NOISE_CONTRAST):
        return 0.0, 0.0  # the threshold only divides the background noise in two
    return float(max(background_level, 0.5 * levels[threshold_index])), float(foreground_level)
