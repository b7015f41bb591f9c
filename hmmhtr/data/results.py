"""Recognition results: the text of a line, and the positions of its words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hmmhtr.common.tables import Table, format_html
from hmmhtr.data.lines import Line, SkippedItem
from hmmhtr.errors import InputError, format_truncated_list


class Box(NamedTuple):
    """A bounding box, in pixels of the page, or of the line's image if it has no page."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def enclose(cls, boxes: Iterable[Iterable[int]]) -> Self:
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))


class Character(NamedTuple):
    text: str
    box: Box


class Word(NamedTuple):
    text: str
    box: Box
    characters: tuple[Character, ...]
    confidence: float | None = None  # the probability that it is correct


class Alternative(NamedTuple):
    text: str
    score: float


class TextSample(NamedTuple):
    """A text of a line's lattice."""

    text: str
    probability: float
    boxes: np.ndarray  # (words, 4) in the order of `Box`


class Hypothesis(NamedTuple):
    """Any system's text for one line, without positions."""

    text: str
    confidences: tuple[float, ...] = ()  # one for each word, or none
    alternatives: tuple[Alternative, ...] = ()  # the n-best list, best first


@dataclass(frozen=True)
class Reading:
    """The result for one line."""

    id: str
    text: str = ""
    words: tuple[Word, ...] = ()
    score: float | None = None  # of the best path; for an alignment, how well the transcript fits
    image_size: tuple[int, int] | None = None  # width and height of the image that the boxes refer to
    problem: str | None = None  # why the line could not be recognized
    alternatives: tuple[Alternative, ...] = ()  # the n-best list, if it was requested
    lattice: str | None = None  # in HTK's format, until it is written to a file
    is_search_error: bool | None = None  # whether the transcript's path was pruned, if that was checked
    samples: tuple[TextSample, ...] = ()  # for a keyword index

    def _repr_html_(self) -> str:
        title = self.problem or self.text
        rows = [[word.text, word.confidence, str(tuple(word.box))] for word in self.words]
        return format_html(Table([title, "confidence", "box"] if rows else [title], rows))


class LineResult(NamedTuple):
    line: Line
    reading: Reading


@dataclass(frozen=True)
class PageResult:
    """The results for one input: a single line, or the lines that were detected on a page."""

    results: list[LineResult]

    @property
    def readings(self) -> list[Reading]:
        return [result.reading for result in self.results]

    @property
    def skipped(self) -> list[SkippedItem]:
        return [line.to_skipped_item(reading.problem) for line, reading in self.results if reading.problem]


def join_readings(line_id: str, readings: list[Reading], separator: str) -> Reading:
    """Return one reading with the texts and words of all `readings`, which share an image."""
    text = separator.join(reading.text for reading in readings if reading.text)
    words = tuple(word for reading in readings for word in reading.words)
    return Reading(line_id, text, words, image_size=readings[0].image_size)


def require_usable_result(page_results: Iterable[PageResult]) -> Iterator[PageResult]:
    """Yield `page_results`, buffered until one line succeeds. Raise `InputError` if all lines are skipped."""
    result_iterator = iter(page_results)
    buffered_results = []
    for page_result in result_iterator:
        buffered_results.append(page_result)
        if len(page_result.skipped) < len(page_result.results):
            yield from buffered_results
            yield from result_iterator
            return
    skipped = (item for page_result in buffered_results for item in page_result.skipped)
    raise InputError(f"no line can be used: {format_truncated_list(skipped)}.")


def sort_by_ascending_score(alignments: Iterable[Reading]) -> list[Reading]:
    """Return the transcribed `alignments` by ascending score. Those that could not be aligned come first."""
    transcribed_readings = (reading for reading in alignments if reading.text and reading.image_size)
    return sorted(transcribed_readings, key=lambda reading: (reading.score is not None, reading.score))
