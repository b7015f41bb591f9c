"""Removal of printed or drawn rule lines, which a Hough transform detects over vertical strips of the image."""

import numpy as np

from .jit import compiled

STRIP_WIDTH = 32  # pixels
MIN_STRIP_COUNT = 6
MAX_RULE_COUNT = 3
RULE_RADIUS = 3  # pixels that a rule may cover above and below its center
MIN_SUPPORT = 0.6  # the fraction of the strips that vote for a line
# The fraction of the columns in which a rule has background above and below it. The bottoms of closely spaced
# characters also form a line, but never an isolated one.
MIN_ISOLATED_FRACTION = 0.3


def remove_rule_lines(foreground: np.ndarray) -> np.ndarray:
    """Return `foreground` without the thin, straight, nearly horizontal lines that span most of its width."""
    height, width = foreground.shape
    strip_count = width // STRIP_WIDTH
    if strip_count < MIN_STRIP_COUNT:
        return foreground
    # A row of a strip is a candidate if most of its columns are foreground, which is rare in handwriting.
    is_foreground = foreground[:, : strip_count * STRIP_WIDTH] > 0.05
    dilated = is_foreground.copy()
    dilated[1:] |= is_foreground[:-1]
    dilated[:-1] |= is_foreground[1:]
    foreground_counts = dilated.reshape(height, strip_count, STRIP_WIDTH).sum(axis=2, dtype=np.uint8)
    is_candidate = foreground_counts >= 0.75 * STRIP_WIDTH
    strip_centers = (np.arange(strip_count) + 0.5) * STRIP_WIDTH
    for _ in range(MAX_RULE_COUNT):
        if is_candidate.any(axis=0).mean() < MIN_SUPPORT:
            break
        line_rows, support = _find_hough_line(is_candidate)
        if support < MIN_SUPPORT:
            break
        foreground = _erase_rule(foreground, np.interp(np.arange(width), strip_centers, line_rows))
        is_candidate &= np.abs(np.arange(height)[:, None] - line_rows) > RULE_RADIUS + 1
    return foreground


@compiled
def _find_hough_line(is_candidate: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the (strips,) rows of the straight line with the most votes, and the fraction of strips that vote for it.

    is_candidate: (height, strips) mask of the rows that may belong to a rule in each strip.
    """
    height, strip_count = is_candidate.shape
    best_votes, best_intercept, best_rise = -1, 0, 0
    max_rise = min(strip_count, height)
    for rise in range(-max_rise, max_rise + 1):
        votes = np.zeros(height, np.int32)
        for strip in range(strip_count):
            shift = (rise * strip + strip_count // 2) // strip_count
            for intercept in range(max(-shift, 0), min(height - shift, height)):
                votes[intercept] += is_candidate[intercept + shift, strip]
        for intercept in range(height):
            if votes[intercept] > best_votes:
                best_votes, best_intercept, best_rise = votes[intercept], intercept, rise
    line_rows = np.empty(strip_count)
    for strip in range(strip_count):
        line_rows[strip] = best_intercept + (best_rise * strip + strip_count // 2) // strip_count
    return line_rows, best_votes / strip_count


def _erase_rule(foreground: np.ndarray, line_rows: np.ndarray) -> np.ndarray:
    """Return `foreground` with the line erased whose row in each column is `line_rows`, if that line is a rule.

    Columns with more foreground mass than the rule's typical mass are preserved, because a stroke crosses there.
    """
    padding = 2 * RULE_RADIUS + max(-int(line_rows.min()), int(line_rows.max()) - len(foreground), 0) + 2
    padded = np.pad(foreground, ((padding, padding), (0, 0)))
    rows = padding + np.rint(line_rows).astype(int) + np.arange(-2 * RULE_RADIUS, 2 * RULE_RADIUS + 1)[:, None]
    columns = np.arange(foreground.shape[1])
    upper_band, rule_band, lower_band = np.split(padded[rows, columns], [RULE_RADIUS, -RULE_RADIUS])
    mass = rule_band.sum(axis=0)
    isolated_fraction = np.mean((mass > 0.1) & (upper_band.max(axis=0) < 0.1) & (lower_band.max(axis=0) < 0.1))
    if isolated_fraction < MIN_ISOLATED_FRACTION:
        return foreground
    typical_mass = np.quantile(mass, 0.4)
    gains = np.clip((mass - 1.3 * typical_mass) / (0.7 * typical_mass + 0.1), 0, 1)
    padded[rows[RULE_RADIUS:-RULE_RADIUS], columns] *= gains
    return padded[padding:-padding]
