"""Line normalization: bilinear resampling that removes the writer's skew, slant, character height and width."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from .line_geometry import ImageCoordinates, LineGeometry, RectifiedPoints, estimate_core_zone
from .resampling import resample_geometry, resample_image
from .stroke_pitch import estimate_pitch_from_density, estimate_pitch_from_gaps

NORMALIZED_HEIGHT = 32
MIN_ZONE_HEIGHT = 2.5  # in half heights of the core zone
MARGIN_IN_PITCHES = 0.8  # at both ends of the line, in units of the stroke pitch
PAGE_PRIOR_LENGTH = 100  # in half heights: the length of a line whose own style and its page's have equal weights

PitchMethod = Literal["gaps", "density"]


class NormalizedLine(NamedTuple):
    """A normalized line image and its mapping to the source image."""

    ink: np.ndarray  # (NORMALIZED_HEIGHT, columns) uint8 foreground values; one frame is centered on each column
    geometry: LineGeometry
    zone_height: float  # see `compute_row_edges`
    row_shifts: np.ndarray | None = None  # for each source column, the vertical shift that straightened the baseline

    def map_to_image(self, column: np.ndarray, row: np.ndarray) -> ImageCoordinates:
        """Return the source image coordinates of the top edge of `row` at `column`."""
        x, y = self.geometry.map_to_image(column, compute_row_edges(self.zone_height)[row])
        if self.row_shifts is not None:
            y = y + np.interp(x, np.arange(len(self.row_shifts)), self.row_shifts)
        return ImageCoordinates(x, y)


def compute_row_edges(zone_height: float) -> np.ndarray:
    """Return the relative heights of the NORMALIZED_HEIGHT + 1 row edges, from -`zone_height` to `zone_height`.

    The core zone, from -1 to 1, is sampled more densely than the ascender and descender zones. A
    `zone_height` above MIN_ZONE_HEIGHT stretches only the outermost rows, to include quotation marks and accents.
    """
    uniform_edges = np.linspace(-1, 1, NORMALIZED_HEIGHT + 1)
    return 1.3 * uniform_edges + 1.2 * uniform_edges**3 + (zone_height - MIN_ZONE_HEIGHT) * uniform_edges**7


class LineStyle(NamedTuple):
    """The measurements of a line that normalization removes."""

    half_height: float  # of the core zone, in pixels
    stroke_pitch: float  # in pixels
    slant: float
    length: float  # in pixels


def measure_style(
    foreground: np.ndarray, core_zone: LineGeometry, points: RectifiedPoints, method: PitchMethod
) -> LineStyle:
    estimate_pitch = estimate_pitch_from_density if method == "density" else estimate_pitch_from_gaps
    half_height = float(np.median(core_zone.half_heights))
    return LineStyle(half_height, estimate_pitch(foreground, core_zone), points.slant, float(np.ptp(points.u)) + 1)


def pool_styles(styles: Sequence[LineStyle]) -> list[LineStyle]:
    """Return the `styles` of one page's lines, each shrunk toward their mean; the more, the shorter its line.

    Sizes are averaged as logarithms.
    """
    half_heights, stroke_pitches, slants, lengths = np.array(styles).T
    values = np.column_stack([np.log(half_heights), np.log(stroke_pitches), slants])
    means = np.average(values, axis=0, weights=lengths)
    own_weights = lengths / (lengths + PAGE_PRIOR_LENGTH * np.exp(means[0]))
    values = means + own_weights[:, None] * (values - means)
    return list(map(LineStyle._make, np.column_stack([np.exp(values[:, :2]), values[:, 2], lengths]).tolist()))


def normalize_line(
    foreground: np.ndarray,
    core_zone: LineGeometry,
    points: RectifiedPoints,
    style: LineStyle,
    frames_per_stroke: float,
    zone_height: float,
) -> NormalizedLine:
    """Resample `foreground` along `core_zone` to remove `style`, with `frames_per_stroke` columns per stroke pitch."""
    if style.slant != points.slant:
        points = points._replace(u=points.u + (style.slant - points.slant) * points.v, slant=style.slant)
        core_zone = estimate_core_zone(points)
    height_factor = style.half_height / np.median(core_zone.half_heights)
    core_zone = core_zone._replace(half_heights=height_factor * core_zone.half_heights)
    margin = MARGIN_IN_PITCHES * style.stroke_pitch
    column_step = style.stroke_pitch / frames_per_stroke
    geometry = resample_geometry(core_zone, points.u.min() - margin, points.u.max() + margin, column_step)
    resampled = resample_image(foreground, *geometry, compute_row_edges(zone_height))
    return NormalizedLine((255 * resampled + 0.5).astype(np.uint8), geometry, zone_height)
