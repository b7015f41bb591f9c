"""The front-end pipeline and its settings: normalization, feature extraction, splicing and linear projection."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from .foreground import estimate_foreground
from .geometric import compute_geometric_features
from .gradient import compute_gradient_features
from .grid import compute_grid_features
from .line_geometry import LineGeometry, RectifiedPoints, correct_skew_and_slant, estimate_core_zone
from .multiline_detection import contains_several_lines
from .normalization import (
    MIN_ZONE_HEIGHT,
    NORMALIZED_HEIGHT,
    LineStyle,
    NormalizedLine,
    PitchMethod,
    measure_style,
    normalize_line,
)
from .pen.frames import PEN_FEATURE_COUNT
from .projection import Projection, splice_frames
from .rule_removal import remove_rule_lines

MAX_FRAMES_PER_STROKE = 20


@dataclass(frozen=True)
class FeatureSettings:
    features: Literal["grid", "geometric", "gradient", "pen"] = "grid"
    frames_per_stroke: Annotated[float, Meta(ge=1, le=MAX_FRAMES_PER_STROKE)] = 6.0
    stroke_pitch: PitchMethod = "gaps"
    zone_height: Annotated[float, Meta(ge=MIN_ZONE_HEIGHT, le=8)] = MIN_ZONE_HEIGHT
    page_normalization: bool = False
    window: Annotated[int, Meta(ge=4, le=64, multiple_of=4)] = 8
    remove_ruling: bool = True
    recentre: bool = True
    splice: Annotated[int, Meta(ge=0, le=32)] = 0


def extract_foreground(gray: np.ndarray, mask: np.ndarray | None, settings: FeatureSettings) -> np.ndarray:
    """Return the foreground map of `gray` within `mask`, without rule lines if `settings.remove_ruling`."""
    foreground = estimate_foreground(gray if mask is None else np.where(mask, gray, np.nan))
    return remove_rule_lines(foreground) if settings.remove_ruling else foreground


class ImageAnalysis(NamedTuple):
    """The steps before size normalization, after which it is known whether an image is one line."""

    foreground: np.ndarray
    points: RectifiedPoints | None  # None if the image is blank

    @property
    def has_several_lines(self) -> bool:
        return contains_several_lines(self.foreground, self.points)

    def measure_line(self, settings: FeatureSettings) -> MeasuredLine | None:
        if self.points is None:
            return None
        core_zone = estimate_core_zone(self.points)
        style = measure_style(self.foreground, core_zone, self.points, settings.stroke_pitch)
        return MeasuredLine(self.foreground, core_zone, self.points, style)


class MeasuredLine(NamedTuple):
    """The arguments of `normalize_line`. The style may be pooled with that of other lines before it is applied."""

    foreground: np.ndarray
    core_zone: LineGeometry
    points: RectifiedPoints
    style: LineStyle

    def normalize(self, settings: FeatureSettings) -> NormalizedLine:
        return normalize_line(*self, settings.frames_per_stroke, settings.zone_height)


def analyze_image(gray: np.ndarray, mask: np.ndarray | None, settings: FeatureSettings) -> ImageAnalysis:
    """Extract the foreground of `gray`, and correct its skew and slant. If there is a `mask`, only it is used."""
    foreground = extract_foreground(gray, mask, settings)
    return ImageAnalysis(foreground, correct_skew_and_slant(foreground))


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """The mapping from a normalized line to frames.

    Each `ink` parameter is `NormalizedLine.ink`, or `PenLine.ink` if `settings.features` is "pen".
    """

    settings: FeatureSettings
    projection: Projection | None = None

    def extract_features(self, ink: np.ndarray) -> np.ndarray:
        """Return one feature vector for each column of `ink`, before splicing and projection."""
        if self.settings.features == "pen":
            return ink.T
        foreground = ink * np.float32(1 / 255)
        match self.settings.features:
            case "grid":
                return compute_grid_features(foreground, self.settings.window)
            case "gradient":
                return compute_gradient_features(foreground, recenter=self.settings.recentre)
            case "geometric":
                return compute_geometric_features(foreground)

    def extract_spliced_features(self, ink: np.ndarray) -> np.ndarray:
        """Return the feature vectors of `ink` after splicing and before projection."""
        return splice_frames(self.extract_features(ink), self.settings.splice)

    @property
    def spliced_dimension(self) -> int:
        """The dimension of a frame after splicing and before projection."""
        row_count = PEN_FEATURE_COUNT if self.settings.features == "pen" else NORMALIZED_HEIGHT
        return self.extract_spliced_features(np.zeros((row_count, 2), np.uint8)).shape[1]

    def compute_frames(self, ink: np.ndarray) -> np.ndarray:
        """Return the (frames, dimensions) observation sequence of `ink`, after splicing and projection."""
        spliced_features = self.extract_spliced_features(ink)
        return self.projection(spliced_features) if self.projection else spliced_features

    def compose_transform(self, transform: Projection) -> FrontEnd:
        """Return a front end whose single projection applies `self.projection` and then `transform`.

        ((x - m1) @ A1 - m2) @ A2 = (x - (m1 + d)) @ (A1 @ A2), where m1 and A1 are the mean and matrix of
        `self.projection`, m2 and A2 are those of `transform`, and d is the least-squares solution of d @ A1 = m2.
        """
        if self.projection is None:
            return replace(self, projection=transform)
        offset = np.linalg.lstsq(self.projection.matrix.T.astype(float), transform.mean)[0].astype(np.float32)
        projection = Projection(self.projection.mean + offset, self.projection.matrix @ transform.matrix)
        return replace(self, projection=projection)
