"""Rasterization of pen strokes with 2x supersampling, so that any image front end can process them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

# All in pixels.
MEDIAN_STROKE_HEIGHT = 44
PEN_WIDTH = 4
RASTER_MARGIN = 20
MAX_SIDE_LENGTH = 8000


def scale_to_pixels(strokes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the non-empty `strokes`, translated and scaled to the pixel coordinates of their rasterized image.

    Each stroke is a (points, 3) array of x, y and time. The result does not depend on the unit of x and y.
    """
    strokes = [stroke for stroke in strokes if len(stroke)]
    if not strokes:
        return []
    points = np.vstack(strokes)[:, :2]
    heights = np.array([np.ptp(stroke[:, 1]) for stroke in strokes])
    vertical_lengths = np.array([np.abs(np.diff(stroke[:, 1])).sum() for stroke in strokes])
    median_height = (
        np.quantile(heights, 0.5, weights=vertical_lengths, method="inverted_cdf") if vertical_lengths.any() else 0
    )
    scale = 1 / max(median_height / MEDIAN_STROKE_HEIGHT, np.ptp(points, axis=0).max() / MAX_SIDE_LENGTH, 1e-12)
    origin = points.min(axis=0)
    return [np.column_stack([(stroke[:, :2] - origin) * scale + RASTER_MARGIN, stroke[:, 2]]) for stroke in strokes]


def rasterize_strokes(strokes: Sequence[np.ndarray]) -> np.ndarray:
    """Return a uint8 grayscale image of `strokes`. It is blank if no stroke has a vertical extent."""
    pixel_strokes = scale_to_pixels(strokes)
    if not any(np.ptp(stroke[:, 1]) for stroke in pixel_strokes):
        return np.full((2 * RASTER_MARGIN, 2 * RASTER_MARGIN), 255, np.uint8)
    supersampled_size = (2 * (np.vstack(pixel_strokes)[:, :2].max(axis=0) + RASTER_MARGIN)).astype(int).tolist()
    image = Image.new("L", supersampled_size, 255)
    canvas = ImageDraw.Draw(image)
    for stroke in pixel_strokes:
        points = 2 * stroke[:, :2]
        canvas.line(points.ravel().tolist(), fill=0, width=2 * PEN_WIDTH)
        for point in points.tolist():
            canvas.circle(point, PEN_WIDTH - 0.5, fill=0)
    return np.asarray(image.reduce(2))
