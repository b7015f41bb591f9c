"""Results as PAGE or ALTO: added to their lines' source document, or written to a new one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import numpy as np
from lxml import etree

from hmmhtr.data.lines import Line
from hmmhtr.data.provenance import compute_line_checksum
from hmmhtr.data.results import LineResult
from hmmhtr.formats.layout_documents import IMAGE_COMMENT_PREFIX
from hmmhtr.formats.page_layout import LineLayout, compute_page_layout
from hmmhtr.formats.xml_common import (
    Element,
    IdAllocator,
    LayoutFormat,
    RecognitionMark,
    XmlWord,
    make_rectangle,
    parse_xml,
)

# The source of the results' texts: a recognizer's output; the lines' transcripts, with new word boxes; the lines'
# existing texts of either provenance; or those texts, which a person has verified.
type TextKind = Literal["recognized", "aligned", "converted", "verified"]


@dataclass(frozen=True)
class XmlWriter:
    format: LayoutFormat
    text_kind: TextKind
    replace: bool = False  # whether results replace a line's transcript and words

    def keeps_transcript(self, line: Line) -> bool:
        """Return whether the transcript of `line` is written instead of its recognized text."""
        is_in_document = line.region is not None and not line.spans_lines
        return self.text_kind == "recognized" and is_in_document and bool(line.text) and not self.replace

    def format_document(
        self,
        results: Sequence[LineResult],
        image_name: str | None,
        *,
        image_path: Path | None = None,
        right_to_left: bool = False,
    ) -> bytes:
        """Return the document for `results`, which share an image.

        `image_name` replaces the name in an existing document, unless it is None. `image_path` is stored in a comment.
        """
        layout = compute_page_layout(results)
        first_line = results[0].line
        root = parse_xml(first_line.source) if first_line.region and first_line.source else None
        if root is not None and self.format.can_update(root):
            pixel_to_unit_scale = 1 / layout.to_pixels
            is_update = True
        else:
            root = self.format.create_document(layout.size)
            pixel_to_unit_scale = np.ones(2)
            is_update = False
            image_name = image_name or (first_line.region.image_name if first_line.region else "")
        if image_name is not None:
            self.format.set_image_name(root, image_name)

        ids = IdAllocator(root)
        marks: dict[Element, RecognitionMark | None] = {}
        changed_lines = []
        line_elements = list(root.iter("{*}TextLine"))
        blocks = list(root.iter("{*}TextRegion", "{*}TextBlock"))
        for line_layout in layout.lines:
            line, reading = line_layout.result
            if line.spans_lines and not reading.text:
                continue  # a page or a block on which no line was detected
            element_index = line.region.element_index if line.region and is_update else None
            if element_index is None:
                block_index = line.region.block_index if line.region and is_update else None
                line_id = ids.allocate(line.id.removeprefix(f"{line.page}/") if line.region else "line")
                element = self.format.add_line(
                    blocks[block_index or 0], line_id, line_layout.polygon * pixel_to_unit_scale
                )
            else:
                element = line_elements[element_index]
            self.format.set_default_baseline(element, line_layout.baseline * pixel_to_unit_scale)
            if self._write_text(element, line_layout.result, element_index is None, marks):
                changed_lines.append(element)
            self._write_words(element, line_layout, pixel_to_unit_scale, ids)

        self.format.set_marks(root, marks)
        self.format.finalize(
            root, changed_lines, replace=self.replace, right_to_left=right_to_left or layout.right_to_left
        )
        if image_path:
            root.addprevious(etree.Comment(IMAGE_COMMENT_PREFIX + quote(bytes(image_path)).replace("-", "%2D")))
        return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True, pretty_print=True)

    def _write_text(
        self, element: Element, result: LineResult, is_new: bool, marks: dict[Element, RecognitionMark | None]
    ) -> bool:
        """Write the line's text, and store its mark in `marks`. Return whether the text is newly recognized."""
        line, reading = result
        if self.text_kind == "recognized" and not reading.problem and not self.keeps_transcript(line):
            self.format.set_text(element, reading.text)
            marks[element] = RecognitionMark(checksum=compute_line_checksum(reading.text))
            return True

        is_machine_text = line.text is None and line.machine_text is not None
        text = line.machine_text if is_machine_text else line.text
        if text and (is_new or (is_machine_text and self.text_kind == "verified")):
            self.format.set_text(element, text)
        if self.text_kind == "verified":
            marks[element] = None
        elif is_machine_text and is_new:
            marks[element] = RecognitionMark(checksum=compute_line_checksum(text or ""))
        elif self.text_kind == "recognized" and line.text:
            marks[element] = RecognitionMark(reading=reading.text)
        return False

    def _write_words(
        self, element: Element, line_layout: LineLayout, pixel_to_unit_scale: np.ndarray, ids: IdAllocator
    ) -> None:
        line, reading = line_layout.result
        if reading.problem or not reading.text or " ".join(word.text for word in reading.words) != reading.text:
            return
        if self.text_kind == "recognized":
            should_write_words = not self.keeps_transcript(line)
        else:
            has_same_text = reading.text == (line.text or line.machine_text)
            should_write_words = self.replace or (has_same_text and not self.format.read_words(element))
        if should_write_words:
            words = [
                XmlWord(word.text, make_rectangle(*word.box) * pixel_to_unit_scale, word.confidence)
                for word in reading.words
            ]
            self.format.set_words(element, words, ids)
