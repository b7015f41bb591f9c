"""Detection of the sheet of paper in a photograph, or in a scan with a dark border."""

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import convex_hull_image

THUMBNAIL_SIZE = 200  # pixels along the longer side
CLOSING_SIZE = 7  # thumbnail pixels; it removes the writing
MAX_BRIGHTNESS_RATIO = 0.75  # of the surroundings to the sheet
MIN_SHEET_FRACTION = 0.15  # of the image
MIN_EDGE_CONTRAST = 0.3  # across the sheet's edge, relative to the difference of the means; a shadow has less
EDGE_MARGIN = 2  # thumbnail pixels inside the edge that are excluded too


def detect_sheet(gray: np.ndarray) -> np.ndarray | None:
    """Return the mask of the bright sheets in `gray`, or None if nothing darker surrounds them.

    A sheet is the convex hull of a large connected component above Otsu's threshold.
    """
    size = np.maximum(np.array(gray.shape[::-1]) * THUMBNAIL_SIZE // max(gray.shape), 1).tolist()
    thumbnail = np.asarray(Image.fromarray(gray).resize(size, Image.Resampling.BOX))
    brightness = ndimage.grey_closing(thumbnail, CLOSING_SIZE)
    if min(size) < 4 * CLOSING_SIZE or brightness.min() > MAX_BRIGHTNESS_RATIO * brightness.max():
        return None
    labels, _ = ndimage.label(brightness > threshold_otsu(brightness))
    areas = np.bincount(labels.ravel())[1:]
    if not len(areas) or areas.max() < MIN_SHEET_FRACTION * labels.size:
        return None
    is_bright = np.isin(labels, 1 + np.flatnonzero(areas > areas.max() / 4))
    is_sheet = convex_hull_image(is_bright)
    is_sheet &= is_bright | ndimage.binary_erosion(is_sheet, iterations=CLOSING_SIZE, border_value=1)  # a curved edge
    is_inner = ndimage.binary_erosion(is_sheet, np.ones((3, 3)), iterations=EDGE_MARGIN, border_value=1)
    if is_sheet.all() or not is_inner.any():
        return None
    inside, outside = np.median(thumbnail[is_sheet]), np.median(thumbnail[~is_sheet])
    outer_edge = ndimage.binary_dilation(is_sheet, iterations=2 * EDGE_MARGIN) & ~is_sheet
    edge_contrast = np.median(brightness[is_sheet & ~is_inner]) - np.median(brightness[outer_edge])
    if outside > MAX_BRIGHTNESS_RATIO * inside or edge_contrast < MIN_EDGE_CONTRAST * (inside - outside):
        return None
    return np.asarray(Image.fromarray(is_inner).resize(gray.shape[::-1], Image.Resampling.NEAREST))
