"""Page segmentation: deskewing, ridge detection, seam carving, and a topological sort into reading order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.transform import warp

from ..foreground import estimate_foreground
from ..line_geometry import estimate_shear
from .ridges import CELLS_PER_PITCH, Ridge, compute_stroke_edges, estimate_line_pitch, find_ridges
from .seams import find_seam
from .sheet import detect_sheet

MAX_PIXEL_COUNT = 3_000_000  # a larger page is downsampled
BACKGROUND_BLOCK_COUNT = 250  # along the page's longer side
SKEW_CANDIDATES = np.tan(np.radians(np.arange(-15, 15.1, 0.25)))
SLOPE_TOLERANCE = 0.015  # a smaller residual slope ends the deskewing iterations
MARGIN_IN_PITCHES = 0.25  # at both ends of a line
MIN_EDGE_DEVIATION = 0.035  # in line pitches, of a line's stroke edges from their mean row; a rule line has less


class DetectedLine(NamedTuple):
    """A text line on a page. Both fields are (points, 2) arrays of x and y in pixels."""

    polygon: np.ndarray
    baseline: np.ndarray


def detect_text_lines(gray: np.ndarray, *, right_to_left: bool = False) -> list[DetectedLine]:
    """Return the text lines of the page image `gray`, which is uint8 or ranges from 0 to 1, in reading order."""
    page_size = gray.shape[::-1]
    downsampling_factor = max((gray.size / MAX_PIXEL_COUNT) ** 0.5, 1)
    downsampled_size = np.maximum(np.array(page_size) // downsampling_factor, 1).astype(int).tolist()
    downsampled = np.asarray(Image.fromarray(gray).resize(downsampled_size, Image.Resampling.BOX), np.float32)
    block_size = max(max(downsampled_size) // BACKGROUND_BLOCK_COUNT, 3)
    downsampled = downsampled / np.float32(255 if gray.dtype == np.uint8 else 1)
    if (sheet_mask := detect_sheet(downsampled)) is not None:
        downsampled[~sheet_mask] = np.nan
    foreground = estimate_foreground(downsampled, block_size)
    y, x = np.nonzero(compute_stroke_edges(foreground) > 0.15)
    if len(x) < 50:
        return []

    stride = 1 + len(x) // 30_000
    skew_angle = -np.arctan(estimate_shear(y[::stride].astype(float), x[::stride].astype(float), SKEW_CANDIDATES, 3))
    # A printed heading dominates the projection profile, so the slope of the detected ridges refines the angle.
    for _ in range(3):
        deskewed, inverse_transform = _deskew_page(foreground, skew_angle)
        edges = compute_stroke_edges(deskewed)
        if not edges.any():
            return []
        line_pitch = estimate_line_pitch(edges)
        ridges = find_ridges(edges, line_pitch)
        residual_slope = _compute_median_slope(ridges)
        if abs(residual_slope) < SLOPE_TOLERANCE:
            break
        skew_angle += np.arctan(residual_slope)
    smoothed = ndimage.uniform_filter(deskewed, 3)
    lines = [line for ridge in ridges if (line := _build_line(ridge, smoothed, edges, line_pitch))]

    def map_to_page(points: np.ndarray) -> np.ndarray:
        downsampled_points = points @ inverse_transform[:, :2].T + inverse_transform[:, 2]
        return np.clip(downsampled_points * np.divide(page_size, downsampled_size), 0, page_size).round()

    return [
        DetectedLine(map_to_page(lines[index].polygon), map_to_page(lines[index].baseline))
        for index in compute_reading_order(lines, right_to_left)
    ]


def _compute_median_slope(ridges: Sequence[Ridge]) -> float:
    slopes = [np.diff(ridge.y[::CELLS_PER_PITCH]) / CELLS_PER_PITCH for ridge in ridges]
    return float(np.median(np.concatenate([[0], *slopes])))


def _deskew_page(foreground: np.ndarray, skew_angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Return `foreground` rotated to remove `skew_angle` (radians), and the (2, 3) affine map back to `foreground`."""
    rotation = np.array([[np.cos(skew_angle), -np.sin(skew_angle)], [np.sin(skew_angle), np.cos(skew_angle)]])
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * foreground.shape[::-1] @ rotation
    inverse_transform = np.column_stack([rotation, rotation @ corners.min(axis=0)])
    rotated_shape = np.ceil(np.ptp(corners, axis=0)).astype(int)[::-1]
    # `warp` maps pixel indices, whereas coordinates have a pixel's center at its index plus 0.5.
    index_offset = inverse_transform @ [0.5, 0.5, 1] - 0.5
    index_transform = np.vstack([np.column_stack([rotation, index_offset]), [0, 0, 1]])
    return warp(foreground, index_transform, output_shape=rotated_shape, order=1, clip=False), inverse_transform


def _build_line(ridge: Ridge, foreground: np.ndarray, edges: np.ndarray, line_pitch: float) -> DetectedLine | None:
    """Return the polygon and baseline of `ridge` in the pixels of `foreground`, or None if it is a rule line."""
    height, width = foreground.shape
    ridge_x, ridge_y = ((values + 0.5) * line_pitch / CELLS_PER_PITCH for values in ridge)
    margin = MARGIN_IN_PITCHES * line_pitch
    x = np.arange(max(int(ridge_x[0] - margin), 0), min(int(ridge_x[-1] + margin), width))
    y = np.interp(x, ridge_x, ridge_y)
    row_offsets = np.arange(-int(0.4 * line_pitch), int(0.4 * line_pitch) + 1)
    profile = edges[np.clip(y.astype(int) + row_offsets[:, None], 0, height - 1), x].sum(axis=1) + 1e-9
    mean_offset = np.average(row_offsets, weights=profile)
    if np.average(np.abs(row_offsets - mean_offset), weights=profile) < MIN_EDGE_DEVIATION * line_pitch:
        return None

    vertex_indices = np.unique(np.linspace(0, len(x) - 1, int(len(x) / max(line_pitch / 12, 1)) + 2).astype(int))
    upper_seam, lower_seam = (
        np.column_stack([x, find_seam(foreground, x, y, line_pitch, direction)])[vertex_indices]
        for direction in (-1, 1)
    )
    polygon = np.vstack([_simplify_polyline(upper_seam), _simplify_polyline(lower_seam)[::-1]])

    baseline_offset = row_offsets[np.flatnonzero(profile > 0.5 * profile.max())[-1]]
    baseline_indices = np.linspace(0, len(x) - 1, int(len(x) / (4 * line_pitch)) + 2).astype(int)
    return DetectedLine(polygon, np.column_stack([x, y + baseline_offset])[baseline_indices])


def _simplify_polyline(points: np.ndarray) -> np.ndarray:
    """Return `points` without the interior points of horizontal runs."""
    is_y_changed = np.diff(points[:, 1], prepend=-1, append=-1) != 0
    return points[is_y_changed[:-1] | is_y_changed[1:]]


def compute_reading_order(lines: Sequence[DetectedLine], right_to_left: bool = False) -> list[int]:
    """Return the indices of `lines` in reading order, by a topological sort of the partial order of Breuel (2003).

    Of two lines that overlap horizontally, the upper one precedes. Otherwise the left one precedes (the right one if
    `right_to_left`), unless a line that overlaps both lies vertically between them.
    """
    if not lines:
        return []
    x_extents = np.array([line.baseline[[0, -1], 0] for line in lines])
    left, right = (-x_extents[:, ::-1] if right_to_left else x_extents).T
    y = np.array([line.baseline[:, 1].mean() for line in lines])
    # Element [i, j] of each matrix is the relation of line i to line j.
    overlaps_in_x = (left[:, None] < right) & (left < right[:, None])
    precedes_vertically = overlaps_in_x & (y[:, None] < y)
    is_separated = precedes_vertically.astype(np.float32) @ precedes_vertically.astype(np.float32) > 0
    # Lines whose text columns do not overlap vertically, such as a page number in a corner, are ordered by y only.
    column_top = np.where(overlaps_in_x, y, np.inf).min(axis=1)
    column_bottom = np.where(overlaps_in_x, y, -np.inf).max(axis=1)
    tolerance = np.median([np.ptp(line.polygon[:, 1]) for line in lines]) / 2
    starts_above_column_end = column_top[:, None] < column_bottom + tolerance
    columns_overlap_in_y = starts_above_column_end & starts_above_column_end.T
    precedes_horizontally = (
        ~overlaps_in_x & (left[:, None] < left) & columns_overlap_in_y & ~is_separated & ~is_separated.T
    )
    precedes = precedes_vertically | precedes_horizontally

    is_unvisited = np.ones(len(lines), bool)
    order = []
    while is_unvisited.any():
        in_degrees = np.where(is_unvisited, precedes[is_unvisited].sum(axis=0), len(lines))
        next_index = int(np.lexsort((y, in_degrees))[0])
        order.append(next_index)
        is_unvisited[next_index] = False
    return order
