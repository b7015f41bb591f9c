"""Detection and replacement of a given line outline that cuts through the writing."""

import numpy as np
from scipy import ndimage

from ..foreground import estimate_foreground
from .seams import find_seam

# The foreground density on an outline's upper or lower edge, relative to that inside it. It is about 1 for a strip
# through the letters, and near 0 for an outline that follows the background.
MAX_EDGE_DENSITY_RATIO = 0.5
MIN_CONTRAST = 0.05
# Where the center line may lie, in line spacings below the baseline. Some scripts hang from their baseline.
CENTER_SEARCH_RANGE = (-0.4, 0.25)


def cuts_through_writing(gray: np.ndarray, mask: np.ndarray) -> bool:
    """Return whether the outline `mask` crosses much of the foreground of `gray`, or contains none."""
    columns = np.flatnonzero(mask.any(axis=0))
    if not len(columns):
        return False
    interior = gray[mask][:: 1 + mask.size // 20_000]
    background = np.median(gray[::3, ::5])
    threshold = max(np.quantile(np.abs(interior - background), 0.99) / 2, MIN_CONTRAST)
    edge_rows = mask.argmax(axis=0)[columns], len(mask) - 1 - mask[::-1].argmax(axis=0)[columns]
    edge_density = max(np.mean(np.abs(gray[rows, columns] - background) > threshold) for rows in edge_rows)
    return bool(edge_density >= MAX_EDGE_DENSITY_RATIO * np.mean(np.abs(interior - background) > threshold))


def trace_outline(gray: np.ndarray, baseline_rows: np.ndarray, line_spacing: float) -> np.ndarray:
    """Return the (points, 2) polygon between the seams above and below the writing on a baseline.

    `gray` extends at least `line_spacing` above and below `baseline_rows`, which has a row for each of its columns.
    """
    foreground = ndimage.uniform_filter(estimate_foreground(gray), 3)
    x = np.arange(gray.shape[1])
    offsets = np.arange(*(round(bound * line_spacing) for bound in CENTER_SEARCH_RANGE), dtype=int)
    rows = np.clip(np.rint(baseline_rows).astype(int) + offsets[:, None], 0, len(gray) - 1)
    profile = ndimage.gaussian_filter1d(foreground[rows, x].sum(axis=1), line_spacing / 12, mode="constant")
    center_rows = baseline_rows + offsets[profile.argmax()]
    upper_seam, lower_seam = (
        np.column_stack([x, find_seam(foreground, x, center_rows, line_spacing, direction)]) for direction in (-1, 1)
    )
    return np.vstack([upper_seam, lower_seam[::-1]])
