"""The geometry that every page-level output format needs, in page pixels, derived from recognition results."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hmmhtr.data.bidi import is_right_to_left
from hmmhtr.data.results import Box, LineResult, Word
from hmmhtr.formats.xml_common import make_rectangle

DEFAULT_BASELINE_DEPTH = 0.75  # as a fraction of the line's height, from its top


class LineLayout(NamedTuple):
    result: LineResult
    polygon: np.ndarray  # (points, 2)
    baseline: np.ndarray  # (points, 2)

    @property
    def box(self) -> Box:
        return get_bounding_box(self.polygon)

    def get_words(self, right_to_left: bool) -> Sequence[Word]:
        """Return the reading's words. If it has no word boxes, divide the line's box by the words' lengths."""
        reading, (left, top, right, bottom) = self.result.reading, self.box
        texts = reading.text.split()
        if [word.text for word in reading.words] == texts:
            return reading.words
        words = []
        character_width = (right - left) / len(reading.text)
        for text, end in zip(texts, accumulate(len(text) + 1 for text in texts), strict=True):
            offsets = [round(character_width * (end - 1 - len(text))), round(character_width * (end - 1))]
            word_left, word_right = sorted(right - offset if right_to_left else left + offset for offset in offsets)
            words.append(Word(text, Box(word_left, top, word_right, bottom), ()))
        return words


class PageLayout(NamedTuple):
    size: tuple[float, float]  # width and height
    to_pixels: np.ndarray  # (2,) the factors from the units of the source document
    lines: list[LineLayout]
    right_to_left: bool


def compute_page_layout(results: Sequence[LineResult]) -> PageLayout:
    """Return the layout of `results`, which share an image. A line without a region is the whole image."""
    region = results[0].line.region
    declared_size = region.page_size if region else None
    size = next((reading.image_size for _, reading in results if reading.image_size), None) or declared_size or (1, 1)
    to_pixels = np.divide(size, declared_size or size)
    lines = []
    for result in results:
        region = result.line.region
        polygon = make_rectangle(0, 0, *size)
        baseline = None
        if region:
            scale = np.divide(size, region.page_size or size)
            polygon = polygon if region.polygon is None else region.polygon * scale
            baseline = None if region.baseline is None else region.baseline * scale
        lines.append(LineLayout(result, polygon, _estimate_baseline(result, polygon) if baseline is None else baseline))
    return PageLayout(size, to_pixels, lines, is_right_to_left(reading.text for _, reading in results))


def get_bounding_box(polygon: np.ndarray) -> Box:
    return Box(*np.maximum([polygon.min(axis=0), polygon.max(axis=0)], 0).round().astype(int).ravel().tolist())


def _estimate_baseline(result: LineResult, polygon: np.ndarray) -> np.ndarray:
    """Return a horizontal baseline at the median bottom edge of the characters."""
    left, top, right, bottom = get_bounding_box(polygon)
    bottoms = [character.box.bottom for word in result.reading.words for character in word.characters]
    baseline_y = (
        np.clip(np.median(bottoms), top, bottom - 1) if bottoms else top + DEFAULT_BASELINE_DEPTH * (bottom - top)
    )
    return np.array([[left, baseline_y], [max(right - 1, left + 1), baseline_y]])
