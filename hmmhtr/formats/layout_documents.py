"""Reading a PAGE or ALTO document, with the provenance of each line's text."""

import zlib
from typing import NamedTuple

from hmmhtr.data.provenance import compute_line_checksum
from hmmhtr.errors import InputError
from hmmhtr.formats.alto_xml import AltoFormat
from hmmhtr.formats.page_xml import PageFormat
from hmmhtr.formats.xml_common import Element, LayoutFormat, RecognitionMark, XmlLine, XmlPage, get_local_name

LAYOUT_FORMATS: dict[str, LayoutFormat] = {
    "page": PageFormat(),
    "page2013": PageFormat("2013-07-15", requires_version=True),
    "alto": AltoFormat(),
}
IMAGE_COMMENT_PREFIX = " hmmhtr image: "  # precedes the image path in a document written to standard output


class LayoutDocument(NamedTuple):
    format: LayoutFormat
    page: XmlPage
    image_path: str | None  # from the comment with IMAGE_COMMENT_PREFIX


def read_layout_document(root: Element) -> LayoutDocument | None:
    """Return the single page of the document `root`, or None if it is neither PAGE nor ALTO."""
    layout_format = next(
        (candidate for candidate in LAYOUT_FORMATS.values() if candidate.root_name == get_local_name(root)), None
    )
    if layout_format is None:
        return None
    pages = layout_format.read_pages(root)
    if len(pages) != 1:
        raise InputError(f"it holds {len(pages)} pages; export one file for each page")
    comments = [comment.text or "" for comment in root.itersiblings(preceding=True)]
    is_unedited = any(" as written by hmmhtr: " in text and _hash_document(root) in text for text in comments)
    has_marks = any(line.mark not in (None, RecognitionMark()) for line in pages[0].lines)
    lines = [_resolve_provenance(line, has_marks, is_unedited) for line in pages[0].lines]
    image_paths = (
        text.removeprefix(IMAGE_COMMENT_PREFIX) for text in comments if text.startswith(IMAGE_COMMENT_PREFIX)
    )
    return LayoutDocument(layout_format, pages[0]._replace(lines=lines), next(image_paths, None))


def _resolve_provenance(line: XmlLine, page_has_marks: bool, is_unedited_version_0_1: bool) -> XmlLine:
    """Apply the line's recognition mark. hmmhtr 0.1 kept one checksum for the document, and none for each line."""
    if is_unedited_version_0_1:
        is_marked = line.mark == RecognitionMark() or line.element.get("CS") == "false"
        return line._replace(provenance="machine" if is_marked else "human")
    if line.mark is None or line.mark == RecognitionMark():
        # hmmhtr did not modify this line, so its text is not a recognition result.
        is_human_text = page_has_marks and line.provenance == "unknown" and line.text.strip()
        return line._replace(provenance="human") if is_human_text else line
    if line.mark.checksum == compute_line_checksum(line.text):
        return line._replace(provenance="machine")
    return line._replace(provenance="human", machine_text=line.mark.reading)


def _hash_document(root: Element) -> str:
    content = [(element.tag, dict(element.attrib), (element.text or "").strip()) for element in root.iter("{*}*")]
    return f"{zlib.crc32(repr(content).encode()):08x}"
