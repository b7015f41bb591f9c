"""Types and functions shared by PAGE and ALTO. Elements are matched by local name, so that every version is read."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from lxml import etree

from hmmhtr.common.limits import MAX_XML_BYTES, MAX_XML_DEPTH
from hmmhtr.data.identifiers import to_xml_id
from hmmhtr.data.provenance import Provenance
from hmmhtr.errors import InputError

type Element = etree._Element

SCHEMA_LOCATION = "{http://www.w3.org/2001/XMLSchema-instance}schemaLocation"


class XmlWord(NamedTuple):
    text: str
    polygon: np.ndarray | None  # (points, 2)
    confidence: float | None = None


class RecognitionMark(NamedTuple):
    """hmmhtr's annotation of a line that it has recognized."""

    checksum: str | None = None  # of the machine's text, if that was written as the line's text
    reading: str | None = None  # the machine's text, if the line kept its transcript


class XmlLine(NamedTuple):
    """A TextLine element, or a text block."""

    element: Element
    id: str | None
    text: str
    polygon: np.ndarray | None
    baseline: np.ndarray | None = None
    type: str | None = None
    orientation: float = 0.0  # see `LineRegion`
    provenance: Provenance = "unknown"  # of `text`, as inferred from the format's conventions
    machine_text: str | None = None  # the recognized text, stored in addition to a human `text`
    mark: RecognitionMark | None = None


class XmlPage(NamedTuple):
    image_name: str
    size: tuple[float, float] | None
    lines: list[XmlLine]  # in reading order
    blocks: list[XmlLine]  # in reading order
    units_per_inch: float | None = None  # None for pixels


class LayoutFormat(Protocol):
    """The operations that `page_xml` and `alto_xml` both provide."""

    @property
    def root_name(self) -> str: ...

    def read_pages(self, root: Element) -> list[XmlPage]: ...

    def read_words(self, line: Element) -> list[XmlWord]: ...

    def can_update(self, root: Element) -> bool:
        """Return whether results can be added to the document `root`, rather than written to a new one."""

    def create_document(self, size: tuple[float, float]) -> Element:
        """Return the root of a page with one empty text block."""

    def set_image_name(self, root: Element, name: str) -> None: ...

    def add_line(self, block: Element, line_id: str, polygon: np.ndarray) -> Element: ...

    def set_default_baseline(self, line: Element, baseline: np.ndarray) -> None:
        """Set the baseline of `line`, unless it has one that importers can use."""

    def set_text(self, line: Element, text: str) -> None:
        """Replace the text of `line`, and remove its words."""

    def set_words(self, line: Element, words: Sequence[XmlWord], ids: IdAllocator) -> None: ...

    def set_marks(self, root: Element, marks: dict[Element, RecognitionMark | None]) -> None:
        """Set the mark of each line in `marks`. None removes it."""

    def finalize(self, root: Element, changed_lines: Sequence[Element], *, replace: bool, right_to_left: bool) -> None:
        """Update what depends on the text of `changed_lines`, and add what importers require."""


def parse_xml(path: Path) -> Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
    try:
        if (size := path.stat().st_size) > MAX_XML_BYTES:
            raise InputError(
                f"its {size:,} bytes exceed the limit of {MAX_XML_BYTES:,} for XML; export one file a page"
            )
        return etree.fromstring(path.read_bytes(), parser)
    except (etree.XMLSyntaxError, OSError) as error:
        reason = str(getattr(error, "msg", error))
        if "Excessive depth" in reason:
            raise InputError(f"its elements exceed the limit of {MAX_XML_DEPTH} on XML depth") from None
        if re.search("amplification|entity reference loop|entity nesting", reason):
            raise InputError("its XML entities exceed the limit on their expansion") from None
        raise InputError(f"it is not well-formed XML: {reason}") from None


def get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def get_namespace(element: Element) -> str:
    return etree.QName(element).namespace or ""


def add_child(parent: Element, name: str, index: int | None = None, **attributes: object) -> Element:
    """Return a new child in the namespace of `parent`, inserted at `index` or else appended."""
    child = etree.SubElement(parent, etree.QName(get_namespace(parent) or None, name))
    child.attrib.update({key: str(value) for key, value in attributes.items()})
    if index is not None:
        parent.insert(index, child)
    return child


def find_index_after(parent: Element, names: Sequence[str]) -> int:
    """Return the index after the last child of `parent` that has one of `names`."""
    return max((index + 1 for index, child in enumerate(parent) if get_local_name(child) in names), default=0)


def find_inherited_number(element: Element, attribute: str) -> float:
    """Return `attribute` of `element` or of its nearest ancestor that has it; 0 if none has."""
    values = (ancestor.get(attribute) for ancestor in (element, *element.iterancestors()))
    return parse_number(next(filter(None, values), None), 0.0)


def parse_number(text: str | None, default: float = np.nan) -> float:
    try:
        value = float(text or "")
    except ValueError:
        return default
    return value if abs(value) < 1e9 else default


def parse_confidence(text: str | None) -> float | None:
    return value if 0 <= (value := parse_number(text)) <= 1 else None


def parse_size(element: Element, width_attribute: str, height_attribute: str) -> tuple[float, float] | None:
    width, height = parse_number(element.get(width_attribute)), parse_number(element.get(height_attribute))
    return (width, height) if width > 0 and height > 0 else None


def parse_points(text: str | None, min_count: int) -> np.ndarray | None:
    """Parse "x,y x,y" or "x y x y". Return None unless there are `min_count` valid points."""
    values = np.array([parse_number(value) for value in re.findall(r"[^\s,()]+", text or "")])
    is_valid = len(values) % 2 == 0 and len(values) >= 2 * min_count and not np.isnan(values).any()
    return values.reshape(-1, 2) if is_valid else None


def make_rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def format_points(polygon: np.ndarray, separator: str) -> str:
    return " ".join(f"{x}{separator}{y}" for x, y in np.maximum(polygon, 0).round().astype(int))


class IdAllocator:
    """Allocates ids that are valid in XML and not yet used in a document."""

    def __init__(self, root: Element) -> None:
        self._used_ids = set(root.xpath("//@id | //@ID"))

    def allocate(self, preferred_id: str) -> str:
        xml_id = stem = to_xml_id(preferred_id)
        suffix_number = 1
        while xml_id in self._used_ids:
            suffix_number += 1
            xml_id = f"{stem}_{suffix_number}"
        self._used_ids.add(xml_id)
        return xml_id
