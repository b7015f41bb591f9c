"""The paragraphs of a corpus: the text blocks of its XML files, and its images that are not parts of a page."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmmhtr.data.lines import Corpus, Line, LineRegion
from hmmhtr.data.text import normalize_text
from hmmhtr.formats.xml_common import make_rectangle

INCOMPLETE_REASON = "a line of this text block is not transcribed, or is not in this split"


def group_into_paragraphs(corpus: Corpus) -> Corpus:
    """Replace the lines of each text block by one `Line`, which has a transcript only if all lines of the block do."""
    groups: dict[str, list[Line]] = {}
    for line in corpus:
        groups.setdefault(get_paragraph_id(line), []).append(line)
    paragraphs, skipped = [], list(corpus.skipped)
    for lines in groups.values():
        paragraphs.append(paragraph := _merge_lines(lines))
        if paragraph.text is None and any(line.text for line in lines):
            skipped.append(paragraph.to_skipped_item(INCOMPLETE_REASON))
    return Corpus(paragraphs, skipped, corpus.source_files)


def get_paragraph_id(line: Line) -> str:
    return normalize_text(f"{line.page}/{line.region.block.id}") if line.region and line.region.block else line.id


def _merge_lines(lines: Sequence[Line]) -> Line:
    first_line = lines[0]
    if not (first_line.region and (block := first_line.region.block)):
        return first_line
    polygon = block.polygon
    outlines = [line.region.polygon for line in lines if line.region and line.region.polygon is not None]
    if outlines and (polygon is None or not np.ptp(polygon, axis=0).all()):
        polygon = make_rectangle(*np.vstack(outlines).min(axis=0), *np.vstack(outlines).max(axis=0))
    region = LineRegion(
        first_line.region.page_size,
        polygon,
        orientation=first_line.region.orientation,
        image_name=first_line.region.image_name,
    )
    rows = tuple(line.text for line in lines if line.text)
    rows = rows if len(rows) == block.line_count else ()
    return replace(
        first_line,
        id=get_paragraph_id(first_line),
        text=" ".join(rows) or None,
        transcript_rows=rows,
        region=region,
        machine_text=None,
        spans_lines=True,
    )
