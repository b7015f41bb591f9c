"""Histograms of oriented gradients in a sliding window that is centered and scaled by its foreground's moments."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .jit import compiled

DIRECTION_COUNT = 8
CHANNEL_COUNT = DIRECTION_COUNT + 1  # the last channel is the foreground value
CELL_COLUMN_COUNT = 5
CELL_ROW_COUNT = 6
CELL_STRIDE = 2  # columns between horizontally adjacent cells
POOLED_DIMENSION = CELL_COLUMN_COUNT * CELL_ROW_COUNT * CHANNEL_COUNT
WINDOW_ROW_LENGTH = 96  # the values in one row of the window, rounded up to a multiple of the SIMD vector length
SMOOTHING_KERNEL = np.exp(-0.5 * np.arange(-3, 4, dtype=np.float32) ** 2)  # a horizontal Gaussian
PADDING = 8  # zero columns at both ends, which keep the window and the smoothing kernel in bounds
MOMENT_SIGMA = 3  # in columns, of the Gaussian window over which the vertical moments are computed
CONTRAST_EPSILON = 0.02  # a window with a smaller mean value is not amplified to full contrast


def compute_gradient_features(foreground: np.ndarray, *, recenter: bool = True) -> np.ndarray:
    """Return the (columns, POOLED_DIMENSION + 2) features of the (rows, columns) map `foreground`.

    If `recenter` is true, each window is centered on the local centroid and its height is proportional to the local
    standard deviation. Otherwise it covers all rows.
    """
    window_centers, window_heights, centroids, deviations = locate_windows(foreground, recenter=recenter)
    channels = _compute_direction_channels(np.ascontiguousarray(foreground), SMOOTHING_KERNEL / SMOOTHING_KERNEL.sum())
    frames = np.empty((foreground.shape[1], POOLED_DIMENSION + 2), np.float32)
    _pool_cells(channels, window_centers, window_heights / CELL_ROW_COUNT, frames)
    # Recentering discards the foreground's vertical position and height, so they are separate features.
    frames[:, -2] = centroids / 8
    frames[:, -1] = deviations / 8
    return frames


def locate_windows(foreground: np.ndarray, *, recenter: bool) -> tuple[np.ndarray, ...]:
    """Return, for each column, its window's center row and height, and the foreground's centroid and deviation."""
    row_count, column_count = foreground.shape
    centroids, deviations = _compute_vertical_moments(foreground)
    if recenter:
        return centroids, 4.8 * deviations, centroids, deviations
    return np.full(column_count, (row_count - 1) / 2), np.full(column_count, float(row_count)), centroids, deviations


def _compute_vertical_moments(foreground: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of the row index, weighted by `foreground`, around each column.

    A prior gives blank regions the moments of typical text.
    """
    row_count = len(foreground)
    row_powers = np.arange(row_count, dtype=float) ** np.arange(3)[:, None]
    prior_mean = (row_count - 1) / 2
    prior_deviation = row_count / 6
    prior_moments = 0.3 * np.array([[1], [prior_mean], [prior_mean**2 + prior_deviation**2]])
    moments = gaussian_filter1d(row_powers @ foreground, MOMENT_SIGMA, mode="constant") + prior_moments
    mass, first_moment, second_moment = moments
    means = first_moment / mass
    return means, np.sqrt(second_moment / mass - means**2 + 1)


@compiled
def _compute_direction_channels(foreground: np.ndarray, smoothing_kernel: np.ndarray) -> np.ndarray:
    """Decompose each pixel's gradient into the two nearest of eight directions, and smooth the result horizontally.

    The result has shape (rows, (columns + 2 * PADDING) * CHANNEL_COUNT), with the channels of a pixel contiguous:
    four axis directions, four diagonal directions, and the foreground value.

    foreground: (rows, columns) values from 0 to 1.
    smoothing_kernel: (taps,) weights that sum to 1.
    """
    row_count, column_count = foreground.shape
    channels = np.zeros((row_count, (column_count + 2 * PADDING) * CHANNEL_COUNT), np.float32)
    unsmoothed = np.empty(channels.shape[1], np.float32)
    for row in range(row_count):
        unsmoothed[:] = 0
        current_row = foreground[row]
        previous_row = foreground[max(row - 1, 0)]
        next_row = foreground[min(row + 1, row_count - 1)]
        for column in range(1, column_count - 1):
            dx = current_row[column + 1] - current_row[column - 1]
            dy = next_row[column] - previous_row[column]
            offset = (PADDING + column) * CHANNEL_COUNT
            axis_channel = dx <= 0 if abs(dx) > abs(dy) else 2 + (dy <= 0)
            diagonal_channel = 4 + 2 * (dx > 0) + (dy > 0)
            unsmoothed[offset + axis_channel] = abs(abs(dx) - abs(dy))
            unsmoothed[offset + diagonal_channel] = 2**0.5 * min(abs(dx), abs(dy))
            unsmoothed[offset + DIRECTION_COUNT] = current_row[column]
        smoothed = channels[row, PADDING * CHANNEL_COUNT : -PADDING * CHANNEL_COUNT]
        for tap, weight in enumerate(smoothing_kernel):
            shifted = unsmoothed[(PADDING + tap - len(smoothing_kernel) // 2) * CHANNEL_COUNT :]
            for index in range(len(smoothed)):
                smoothed[index] += weight * shifted[index]
    return channels


@compiled
def _pool_cells(channels: np.ndarray, window_centers: np.ndarray, cell_heights: np.ndarray, frames: np.ndarray) -> None:
    """Sum each cell's rows with triangular weights that overlap the adjacent cells, and normalize the contrast.

    channels: (rows, (frames + 2 * PADDING) * CHANNEL_COUNT) result of `_compute_direction_channels`.
    window_centers: (frames,) row coordinate of each window's center.
    cell_heights: (frames,) distance in rows between vertically adjacent cells.
    frames: (frames, at least POOLED_DIMENSION) output, ordered by cell column, then cell row, then channel.
    """
    for frame in range(len(frames)):
        # All columns of the window are summed, not only those of the cells, because a contiguous loop vectorizes.
        row_sums = np.zeros((CELL_ROW_COUNT, WINDOW_ROW_LENGTH), np.float32)
        features = frames[frame, :POOLED_DIMENSION]
        radius = max(cell_heights[frame], 1.5) * 1.2
        window_offset = (PADDING + frame - CELL_COLUMN_COUNT // 2 * CELL_STRIDE) * CHANNEL_COUNT
        for cell_row in range(CELL_ROW_COUNT):
            cell_center = window_centers[frame] + (cell_row - (CELL_ROW_COUNT - 1) / 2) * cell_heights[frame]
            start_row = max(int(cell_center - radius) + 1, 0)
            end_row = min(int(cell_center + radius) + 1, len(channels))
            for row in range(start_row, end_row):
                weight = np.float32(max(1 - abs(row - cell_center) / radius, 0) / radius)
                window_row = channels[row, window_offset:]
                for index in range(WINDOW_ROW_LENGTH):
                    row_sums[cell_row, index] += weight * window_row[index]
        for cell in range(CELL_COLUMN_COUNT * CELL_ROW_COUNT):
            cell_offset = cell // CELL_ROW_COUNT * CELL_STRIDE * CHANNEL_COUNT
            for channel in range(CHANNEL_COUNT):
                features[cell * CHANNEL_COUNT + channel] = row_sums[cell % CELL_ROW_COUNT, cell_offset + channel]
        total = np.float32(0)
        for index in range(POOLED_DIMENSION):
            total += features[index]
        gain = np.float32(1 / (total / POOLED_DIMENSION + CONTRAST_EPSILON))
        for index in range(POOLED_DIMENSION):
            features[index] = np.sqrt(gain * features[index])
