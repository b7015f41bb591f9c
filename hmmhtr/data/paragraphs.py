"""Which lines follow each other on a page, according to their XML file or their ids."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hmmhtr.data.lines import Line

_NUMBERED_ID_PATTERN = re.compile(r"(?P<prefix>.*?)(?P<number>[0-9]{1,9})", re.DOTALL)
MAX_LINE_NUMBER_DIGITS = 3  # a longer number counts the lines of a corpus, not of a page


class _LinePosition(NamedTuple):
    sequence_key: tuple[str, ...]  # equal for the lines that are numbered together
    number: int


def find_paragraphs(lines: Sequence[Line]) -> list[list[int]]:
    """Partition the indices of `lines` into sequences of consecutive lines. The order of `lines` is irrelevant."""
    positions = list(map(_get_position, lines))
    paragraphs = [[index] for index, position in enumerate(positions) if position is None]
    expected_position = None
    for position, index in sorted((position, index) for index, position in enumerate(positions) if position):
        if position != expected_position:
            paragraphs.append([])
        paragraphs[-1].append(index)
        expected_position = position._replace(number=position.number + 1)
    return paragraphs


def _get_position(line: Line) -> _LinePosition | None:
    """Return the index of `line` in its XML file, or else the number that ends its id, if its page is known.

    An id identifies a page if it contains another number, as "a01-003-07" does and "line-07" does not.
    """
    page_key = line.page or "", line.writer or "", line.type
    if line.region and line.region.element_index is not None:
        return _LinePosition((*page_key, str(line.source)), line.region.element_index)
    if not (match := _NUMBERED_ID_PATTERN.fullmatch(line.id)):
        return None
    has_page_number = any(map(str.isdigit, match["prefix"])) and len(match["number"]) <= MAX_LINE_NUMBER_DIGITS
    return _LinePosition((*page_key, match["prefix"]), int(match["number"])) if line.page or has_page_number else None
