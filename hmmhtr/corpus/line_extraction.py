"""The image of a line: a separate file, or a region extracted from its page."""

import threading
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from hmmhtr.common.limits import describe_size_violation
from hmmhtr.corpus.images import load_grayscale, to_pillow_image, to_unit_range
from hmmhtr.data.lines import DocumentPage, Line, LineRegion
from hmmhtr.errors import LineError
lazy from hmmhtr.features.segmentation.outlines import cuts_through_writing, trace_outline

MAX_CACHED_PAGES = 3
MIN_LINE_SPACING = 8  # pixels
MAX_BASELINE_CURVATURE = 0.3  # its deviation from a straight line, over the line height, that the front end tracks
MIN_ROTATION = np.radians(5)  # the front end corrects smaller skew angles, which avoids resampling twice


class StraightenedLine(NamedTuple):
    pixels: np.ndarray
    mask: np.ndarray | None
    row_shifts: np.ndarray | None = None  # (width,) added to a row, gives that row in the `LineImage`


class LineImage(NamedTuple):
    pixels: np.ndarray  # from 0 (black) to 1
    mask: np.ndarray | None  # true inside the line's polygon; None if the whole image is the line
    to_page: np.ndarray  # (2, 3) maps (x, y, 1) to page pixels
    page_size: tuple[int, int]  # width and height
    baseline_rows: np.ndarray | None = None  # (width,) the row of the baseline in each column

    def straighten(self) -> StraightenedLine:
        """Return the pixels and the mask with each column shifted vertically, if the baseline is strongly curved."""
        if self.baseline_rows is None or self.mask is None or len(self.baseline_rows) < 3 or not self.mask.any():
            return StraightenedLine(self.pixels, self.mask)
        columns = np.arange(len(self.baseline_rows))
        residuals = self.baseline_rows - np.polyval(np.polyfit(columns, self.baseline_rows, 1), columns)
        if np.ptp(residuals) < MAX_BASELINE_CURVATURE * self.mask.sum() / len(columns):
            return StraightenedLine(self.pixels, self.mask)
        mask_rows, mask_columns = np.nonzero(self.mask)
        heights = mask_rows - self.baseline_rows[mask_columns]
        margin = np.ptp(heights) // 2
        row_shifts = np.rint(self.baseline_rows + heights.min() - margin).astype(int)
        rows = np.clip(np.arange(int(np.ptp(heights) + 2 * margin) + 1)[:, None] + row_shifts, 0, len(self.pixels) - 1)
        return StraightenedLine(self.pixels[rows, columns], self.mask[rows, columns], row_shifts)

    def fill_background(self) -> np.ndarray:
        """Return `pixels` with the background's brightness outside the mask."""
        if self.mask is None or not self.mask.any():
            return self.pixels
        return np.where(self.mask, self.pixels, np.median(self.pixels[self.mask]))

    def to_masked_image(self) -> Image.Image:
        return to_pillow_image(self.fill_background())


class LineImageLoader:
    """Loads line images for any number of threads. It decodes one page at a time, and caches `MAX_CACHED_PAGES`."""

    def __init__(self) -> None:
        self._page_cache: OrderedDict[Path | DocumentPage, np.ndarray] = OrderedDict()
        self._error_messages: dict[Path | DocumentPage, str] = {}
        self._lock = threading.Lock()

    def load(self, line: Line) -> LineImage:
        if line.region is None:
            grayscale = load_grayscale(line.image)
            return LineImage(to_unit_range(grayscale), None, np.eye(2, 3), (grayscale.shape[1], grayscale.shape[0]))
        with self._lock:  # held during extraction too, so that no thread retains an evicted page
            return extract_line(self._load_page(line, line.region), line.region)

    def _load_page(self, line: Line, region: LineRegion) -> np.ndarray:
        source = line.image
        if not isinstance(source, Path | DocumentPage):
            return load_grayscale(source, region.page_size)
        if source in self._error_messages:
            raise LineError(self._error_messages[source])
        if source not in self._page_cache:
            if len(self._page_cache) == MAX_CACHED_PAGES:
                self._page_cache.popitem(last=False)
            try:
                self._page_cache[source] = load_grayscale(source, region.page_size)
            except LineError as error:
                self._error_messages[source] = str(error)
                raise
        return self._page_cache[source]


def extract_line(page: np.ndarray, region: LineRegion) -> LineImage:
    """Return the `region` of `page`. An outline that cuts through the writing is traced again around the baseline."""
    image = _crop_region(page, region)
    if region.line_spacing is None or image.mask is None or not cuts_through_writing(image.pixels, image.mask):
        return image
    scale = np.divide(image.page_size, region.page_size or image.page_size)
    line_spacing = max(region.line_spacing * scale.mean(), MIN_LINE_SPACING)
    band = _crop_region(page, region, min_margin=line_spacing)
    assert band.baseline_rows is not None
    outline = trace_outline(band.pixels, band.baseline_rows, line_spacing)
    return _crop_region(page, region, outline @ band.to_page[:, :2].T + band.to_page[:, 2])


def _crop_region(
    page: np.ndarray, region: LineRegion, outline: np.ndarray | None = None, min_margin: float = 0
) -> LineImage:
    """Return `region` with a margin above and below, rotated so that its baseline is horizontal.

    `outline`, in pixels, replaces its polygon.
    """
    page_size = np.array(page.shape[::-1])
    if region.polygon is None:
        raise LineError("it has no polygon, box or baseline")
    scale = page_size / (region.page_size or page_size)
    polygon = np.clip(region.polygon * scale, 0, page_size)
    baseline = None if region.baseline is None else region.baseline * scale
    angle = _estimate_writing_angle(polygon, baseline, region.orientation)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    rotated_polygon = (polygon if outline is None else outline) @ rotation
    margin = np.array([0, max(np.ptp(rotated_polygon[:, 1]) // 2, min_margin)])
    origin = np.floor(rotated_polygon.min(axis=0) - margin)
    width, height = np.maximum(np.ceil(rotated_polygon.max(axis=0) + margin - origin), 1).astype(int).tolist()
    if reason := describe_size_violation(width, height):
        raise LineError(reason)
    to_page = np.column_stack([rotation, rotation @ origin])

    corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]]) @ to_page.T
    left, top = np.clip(corners.min(axis=0), 0, page_size - 1).astype(int)
    right, bottom = np.ceil(corners.max(axis=0)).astype(int) + 1
    crop = Image.fromarray(to_unit_range(page[top:bottom, left:right]))
    crop_transform = (to_page - [[0, 0, left], [0, 0, top]]).ravel().tolist()
    resampling = Image.Resampling.BILINEAR if angle else Image.Resampling.NEAREST
    background = float(np.median(np.asarray(crop)))
    pixels = crop.transform((width, height), Image.Transform.AFFINE, crop_transform, resampling, fillcolor=background)

    mask = Image.new("1", (width, height))
    ImageDraw.Draw(mask).polygon((rotated_polygon - origin).ravel().tolist(), fill=1)
    image = LineImage(np.asarray(pixels), np.asarray(mask), to_page, (int(page_size[0]), int(page_size[1])))
    if baseline is None:
        return image
    x, y = (baseline @ rotation - origin).T
    return image._replace(baseline_rows=np.interp(np.arange(width), np.sort(x), y[np.argsort(x)]))


def _estimate_writing_angle(polygon: np.ndarray, baseline: np.ndarray | None, orientation: float) -> float:
    """Return the clockwise angle of the writing on the page, in radians. `orientation` is that of `LineRegion`."""
    angle = declared_angle = float(np.radians((180 - orientation) % 360 - 180))
    if baseline is not None:
        delta_x, delta_y = baseline[-1] - baseline[0]
        angle = float(np.arctan2(delta_y, delta_x))
        # A baseline may be drawn against the writing direction, as for right-to-left scripts.
        if abs(declared_angle) > np.pi / 4:
            is_reversed = np.cos(angle - declared_angle) < 0
        else:  # in upright text, most of the polygon is above the baseline
            baseline_offsets = (polygon - baseline.mean(axis=0)) @ np.array([-np.sin(angle), np.cos(angle)])
            is_reversed = abs(angle) > 0.75 * np.pi and baseline_offsets.max() + baseline_offsets.min() >= 0
        if is_reversed:
            angle -= np.copysign(np.pi, angle)
    return angle if abs(angle) > MIN_ROTATION else 0.0
