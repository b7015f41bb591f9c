"""Conversion of a corpus's existing texts and word boxes to results, for writing in any output format."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from hmmhtr.corpus.images import load_grayscale
from hmmhtr.data.lines import Corpus, Line
from hmmhtr.data.results import LineResult, PageResult, Reading, Word
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import LineError
from hmmhtr.formats.layout_documents import read_layout_document
from hmmhtr.formats.page_layout import get_bounding_box
from hmmhtr.formats.xml_common import XmlWord, parse_xml


def convert_to_results(corpus: Corpus, *, need_images: bool) -> Iterator[PageResult]:
    """Yield a result for each line. An image that fails to load sets `problem` only if `need_images`."""
    get_image_size = lru_cache(maxsize=1)(_get_image_size)
    read_words = lru_cache(maxsize=1)(_read_words)
    for line in corpus:
        text, region = line.text or line.machine_text or "", line.region
        try:
            image_size = get_image_size(line.image, region.page_size if region else None)  # type: ignore[arg-type]
        except LineError as error:
            if need_images:
                yield PageResult([LineResult(line, Reading(line.id, text, problem=str(error)))])
                continue
            image_size = None
        xml_words = read_words(line.source)[region.element_index] if region and region.element_index is not None else []
        words = _build_words(xml_words, line, text, image_size)
        yield PageResult([LineResult(line, Reading(line.id, text, words, image_size=image_size))])


def _get_image_size(image: Path | None, page_size: tuple[float, float] | None) -> tuple[int, int]:
    height, width = load_grayscale(image, page_size).shape
    return width, height


def _read_words(path: Path) -> list[list[XmlWord]]:
    """Return the words of each TextLine element of the document `path`."""
    root = parse_xml(path)
    document = read_layout_document(root)
    return [document.format.read_words(element) if document else [] for element in root.iter("{*}TextLine")]


def _build_words(
    xml_words: list[XmlWord], line: Line, text: str, image_size: tuple[int, int] | None
) -> tuple[Word, ...]:
    """Return the words of `text` with the boxes of `xml_words`, or none if a correction changed the word count."""
    polygons = [word.polygon for word in xml_words if word.polygon is not None]
    if not len(polygons) == len(xml_words) == len(text.split()):
        return ()
    declared_size = line.region and line.region.page_size
    scale = np.divide(image_size, declared_size) if image_size and declared_size else 1
    return tuple(
        Word(
            word_text,
            get_bounding_box(polygon * scale),
            (),
            word.confidence if normalize_text(word.text) == word_text else None,
        )
        for word_text, word, polygon in zip(text.split(), xml_words, polygons, strict=True)
    )
