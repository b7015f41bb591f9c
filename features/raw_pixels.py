"""The input of the networks that read raw pixels: a line or a paragraph, cropped, deskewed and scaled as a whole.

Unlike `normalization`, it needs no line position, and leaves the slant and the heights of the zones as they are.
"""

import numpy as np
from PIL import Image

from .foreground import estimate_foreground
from .line_geometry import MAX_POINT_COUNT, SKEW_CANDIDATES, estimate_shear

PIXELS_PER_STROKE = 5  # the stroke pitch after scaling
MARGIN = 2  # pixels after scaling, on each side
MAX_BLOCK_SIZE = 16  # pixels, for the background estimate
MIN_WIDTH_FOR_SKEW = 30  # in stroke pitches; a word or two give no estimate of the skew
PRIOR_GAP_COUNT, PITCH_PER_STROKE_WIDTH = 20, 3  # the prior on the stroke pitch, which matters if there are few gaps


def extract_raw_pixels(gray: np.ndarray, mask: np.ndarray | None) -> np.ndarray | None:
    """Return the (rows, columns) uint8 foreground of `gray` within `mask`, or None if it is blank."""
    block_size = min(max(min(gray.shape) // 12, 2), MAX_BLOCK_SIZE)
    foreground = estimate_foreground(gray if mask is None else np.where(mask, gray, np.nan), block_size)
    y, x = np.nonzero(foreground > 0.4)
    if len(x) < 8:
        return None
    stroke_pitch, skew = estimate_stroke_pitch(y, x), 0.0
    if np.ptp(x) > MIN_WIDTH_FOR_SKEW * stroke_pitch:
        points = slice(None, None, 1 + len(x) // (4 * MAX_POINT_COUNT))
        skew = -estimate_shear(y[points].astype(float), x[points].astype(float), SKEW_CANDIDATES, stroke_pitch / 3)

    # The shear removes the skew, and the box filter then averages the pixels without aliasing.
    left, top = x.min(), np.min(y - skew * x)
    size = int(np.ptp(x)) + 1, int(np.ptp(y - skew * x)) + 1
    image = Image.fromarray((255 * foreground).astype(np.uint8)).transform(
        size, Image.Transform.AFFINE, (1, 0, left, skew, 1, top + skew * left), Image.Resampling.BILINEAR
    )
    scaled_size = [max(round(length * PIXELS_PER_STROKE / stroke_pitch), 1) for length in size]
    return np.pad(np.asarray(image.resize(scaled_size, Image.Resampling.BOX)), MARGIN)


def estimate_stroke_pitch(y: np.ndarray, x: np.ndarray) -> float:
    """Return the mean distance between strokes within words, from the foreground pixels (y, x) in row-major order."""
    is_stroke_start = (np.diff(x, prepend=-2) != 1) | (np.diff(y, prepend=-1) != 0)
    gaps = np.sort(np.diff(x[is_stroke_start])[np.diff(y[is_stroke_start]) == 0])
    gaps = gaps[: int(0.7 * len(gaps))]  # the longest gaps are spaces, or lie between ascenders
    stroke_width = np.median(np.diff(np.flatnonzero(is_stroke_start), append=len(x)))
    return float((gaps.sum() + PRIOR_GAP_COUNT * PITCH_PER_STROKE_WIDTH * stroke_width) / (len(gaps) + PRIOR_GAP_COUNT))
