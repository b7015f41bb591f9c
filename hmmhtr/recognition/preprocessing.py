"""From a line of a corpus to its normalized foreground, with the transform back to page pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmmhtr.common.limits import MAX_FRAMES
from hmmhtr.corpus.line_extraction import LineImage, LineImageLoader
from hmmhtr.data.lines import Line
from hmmhtr.data.splits import partition_by_key
from hmmhtr.errors import LineError
from hmmhtr.execution.executor import Executor
from hmmhtr.features.front_end import MeasuredLine, analyze_image
from hmmhtr.features.normalization import NormalizedLine, pool_styles
from hmmhtr.features.pen.frames import PenLine, extract_pen_features
from hmmhtr.features.pen.rasterization import RASTER_MARGIN
from hmmhtr.formats.strokes import is_stroke_file, read_strokes
from hmmhtr.recognition.page_segmentation import create_child_line, segment_image
from hmmhtr.settings import Settings

BLANK_IMAGE = "its image is blank"
EMPTY_OUTLINE = "its outline contains no writing"
MULTILINE_REASON = (
    "its image is a page or has several lines. "
    "`hmmhtr segment` detects them, and `hmmhtr align` assigns their transcripts"
)


class PreprocessedLine(NamedTuple):
    line: Line
    normalized: NormalizedLine | PenLine | None = None  # None for a blank image, a page, or an error
    to_page: np.ndarray | None = None  # (2, 3) from the image coordinates of `normalized` to page pixels
    page_size: tuple[int, int] | None = None
    problem: str | None = None  # the reason why the line cannot be recognized
    detected_lines: tuple[PreprocessedLine, ...] = ()  # if the image is a page or a text block

    @property
    def text_lines(self) -> tuple[PreprocessedLine, ...]:
        """The lines to recognize: those that were detected in the image, or else this one."""
        return self.detected_lines or (self,)

    @property
    def unusable_reason(self) -> str:
        """The reason why `normalized` is None, which excludes the line from alignment and training."""
        return self.problem or (MULTILINE_REASON if self.detected_lines else BLANK_IMAGE)


class PendingLine(NamedTuple):
    """A line that is measured and not yet normalized."""

    preprocessed: PreprocessedLine
    measured: MeasuredLine
    row_shifts: np.ndarray | None  # see `NormalizedLine`


@dataclass(frozen=True)
class LinePreprocessor:
    settings: Settings
    loader: LineImageLoader = field(default_factory=LineImageLoader)

    def __call__(self, line: Line) -> PreprocessedLine:
        return self.normalize_page([self.measure_line(line)])[0]

    def measure_line(self, line: Line) -> PendingLine | PreprocessedLine:
        """Return the measurements of a line image, or the final result of any other input."""
        try:
            return self._preprocess_strokes(line) if self.settings.features == "pen" else self._measure_image(line)
        except LineError as error:
            return PreprocessedLine(line, problem=str(error))

    def normalize_page(self, lines: Sequence[PendingLine | PreprocessedLine]) -> list[PreprocessedLine]:
        """Complete the preprocessing of one page's `lines`, whose styles `page_normalization` pools."""
        styles = [line.measured.style for line in lines if isinstance(line, PendingLine)]
        style_iterator = iter(pool_styles(styles) if self.settings.page_normalization and len(styles) > 1 else styles)

        def normalize(line: PendingLine) -> PreprocessedLine:
            normalized = line.measured._replace(style=next(style_iterator)).normalize(self.settings)
            return line.preprocessed._replace(normalized=normalized._replace(row_shifts=line.row_shifts))

        return [_limit_frames(normalize(line) if isinstance(line, PendingLine) else line) for line in lines]

    def _measure_image(self, line: Line) -> PendingLine | PreprocessedLine:
        image = self.loader.load(line)
        pixels, mask, row_shifts = image.straighten()
        to_page = image.to_page
        if self.settings.direction == "rtl":
            to_page = to_page @ [[-1, 0, pixels.shape[1] - 1], [0, 1, 0], [0, 0, 1]]
            pixels, mask = pixels[:, ::-1], None if mask is None else mask[:, ::-1]
            row_shifts = None if row_shifts is None else row_shifts[::-1]
        analysis = analyze_image(pixels, mask, self.settings)
        if not is_outlined_line(line) and analysis.has_several_lines:
            child_lines = segment_image(line, image, right_to_left=self.settings.direction == "rtl")
            if not is_single_line(line):
                return self._preprocess_children(line, image, child_lines)
            if child_lines:
                return self._preprocess_single_line(line, image, child_lines)
        elif line.region and line.spans_lines and analysis.points:  # a text block of one line
            return self._preprocess_children(
                line, image, [create_child_line(line, 1, image.page_size, line.region.polygon)]
            )
        preprocessed = PreprocessedLine(line, None, to_page, image.page_size)
        if measured := analysis.measure_line(self.settings):
            return PendingLine(preprocessed, measured, row_shifts)
        return preprocessed._replace(problem=EMPTY_OUTLINE if is_outlined_line(line) else None)

    def _preprocess_children(self, line: Line, image: LineImage, child_lines: Sequence[Line]) -> PreprocessedLine:
        detected_lines = self.normalize_page(list(map(self.measure_line, child_lines)))
        return PreprocessedLine(line, page_size=image.page_size, detected_lines=tuple(detected_lines))

    def _preprocess_single_line(self, line: Line, image: LineImage, child_lines: list[Line]) -> PreprocessedLine:
        """Preprocess an `image` that is declared as one line, and in which `child_lines` were detected."""
        # A crop with wide margins contains parts of adjacent lines, which touch its top or bottom edge.
        inner_lines = [
            child_line
            for child_line in child_lines
            if child_line.region and child_line.region.polygon is not None
            if child_line.region.polygon[:, 1].min() > 1
            and child_line.region.polygon[:, 1].max() < image.page_size[1] - 1
        ]
        if len(child_lines) == 1 or (len(child_lines) == 3 and inner_lines == child_lines[1:2]):
            return self(child_lines[len(child_lines) // 2])._replace(line=line)
        return self._preprocess_children(line, image, child_lines)

    def _preprocess_strokes(self, line: Line) -> PreprocessedLine:
        if not (isinstance(line.image, Path) and is_stroke_file(line.image)):
            raise LineError("the features `pen` require a file of strokes, and it has none")
        pen_line = extract_pen_features(read_strokes(line.image), self.settings.frames_per_stroke)
        page_size = (
            (0, 0)
            if pen_line is None
            else (pen_line.pixel_coordinates.max(axis=0) + RASTER_MARGIN).astype(int).tolist()
        )
        return PreprocessedLine(line, pen_line, np.eye(2, 3), (page_size[0], page_size[1]))


def is_single_line(line: Line) -> bool:
    """Return whether the input declares `line` as one line: a manifest lists it, or it has a transcript of one row."""
    return (line.text is not None or line.source is not None) and not line.spans_lines


def is_outlined_line(line: Line) -> bool:
    return line.region is not None and not line.spans_lines


def get_pooling_key(line: Line, settings: Settings) -> str | None:
    """Return a key that is equal for the lines whose styles are pooled, or None if `line` is normalized alone."""
    return line.page if settings.page_normalization and is_outlined_line(line) else None


def preprocess_lines(
    lines: Iterable[Line], settings: Settings, executor: Executor, label: str = "Normalizing"
) -> list[PreprocessedLine]:
    """Return a result for each of `lines`. With `page_normalization`, it depends on the other lines of its page."""
    lines, preprocessor = list(lines), LinePreprocessor(settings)
    keys = [get_pooling_key(line, settings) for line in lines]
    groups = partition_by_key(keys)
    indices = [index for group in groups for index in group]

    def process_line(index: int) -> PendingLine | PreprocessedLine:
        return preprocessor.measure_line(lines[index]) if keys[index] else preprocessor(lines[index])

    pending_lines = executor.map(process_line, indices, label)
    results = [
        result for group in groups for result in preprocessor.normalize_page(list(islice(pending_lines, len(group))))
    ]
    next(pending_lines, None)  # ends the progress bar and the threads
    return [results[position] for position in np.argsort(indices)]


def _limit_frames(line: PreprocessedLine) -> PreprocessedLine:
    if line.normalized and (frame_count := line.normalized.ink.shape[1]) > MAX_FRAMES:
        problem = f"its {frame_count:,} frames exceed the limit of {MAX_FRAMES:,}; split it into shorter lines"
        return PreprocessedLine(line.line, problem=problem)
    return line
