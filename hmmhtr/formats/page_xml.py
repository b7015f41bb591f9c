"""PAGE XML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from urllib.parse import quote, unquote

import numpy as np
from lxml import etree

from hmmhtr.formats.xml_common import (
    SCHEMA_LOCATION,
    Element,
    IdAllocator,
    RecognitionMark,
    XmlLine,
    XmlPage,
    XmlWord,
    add_child,
    find_index_after,
    find_inherited_number,
    format_points,
    get_local_name,
    get_namespace,
    make_rectangle,
    parse_confidence,
    parse_number,
    parse_points,
    parse_size,
)

_NAMESPACE_PREFIX = "http://schema.primaresearch.org/PAGE/gts/pagecontent/"
_ELEMENTS_BEFORE_WORDS = ("AlternativeImage", "Coords", "Baseline")
_RECOGNITION_MARK = re.compile(r"recognition \{by:hmmhtr;(?: checksum:(\w+);)?(?: reading:([^;}]*);)?\}\s*")


@dataclass(frozen=True)
class PageFormat:
    """A `LayoutFormat`. New documents use the schema `version`; so must updated ones if `requires_version`."""

    version: str = "2019-07-15"
    requires_version: bool = False
    root_name: str = "PcGts"

    def read_pages(self, root: Element) -> list[XmlPage]:
        return list(map(_read_page, root.iterfind("{*}Page")))

    def read_words(self, line: Element) -> list[XmlWord]:
        return [
            XmlWord(
                _read_text(word),
                _read_points(word.find("{*}Coords")),
                next((parse_confidence(version.get("conf")) for version in _sort_text_versions(word)), None),
            )
            for word in line.iterfind("{*}Word")
        ]

    def can_update(self, root: Element) -> bool:
        has_version = get_namespace(root).endswith(self.version) or not self.requires_version
        return get_local_name(root) == self.root_name and has_version

    def create_document(self, size: tuple[float, float]) -> Element:
        namespace = _NAMESPACE_PREFIX + self.version
        root = etree.Element(etree.QName(namespace, self.root_name), nsmap={None: namespace})
        metadata = add_child(root, "Metadata")
        timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        for name, value in [("Creator", "hmmhtr"), ("Created", timestamp), ("LastChange", timestamp)]:
            add_child(metadata, name).text = value
        page = add_child(root, "Page", imageFilename="", imageWidth=round(size[0]), imageHeight=round(size[1]))
        region = add_child(page, "TextRegion", id="region")
        add_child(region, "Coords", points=format_points(make_rectangle(0, 0, *size), ","))
        return root

    def set_image_name(self, root: Element, name: str) -> None:
        root.find("{*}Page").set("imageFilename", name)

    def add_line(self, block: Element, line_id: str, polygon: np.ndarray) -> Element:
        trailing_count = sum(get_local_name(child) in ("TextEquiv", "TextStyle") for child in block[-8:])
        line = add_child(block, "TextLine", len(block) - trailing_count, id=line_id)
        add_child(line, "Coords", points=format_points(polygon, ","))
        return line

    def set_default_baseline(self, line: Element, baseline: np.ndarray) -> None:
        if line.find("{*}Baseline") is None and _is_2013_or_later(line):
            index = find_index_after(line, _ELEMENTS_BEFORE_WORDS)
            add_child(line, "Baseline", index, points=format_points(baseline, ","))

    def set_text(self, line: Element, text: str) -> None:
        for child in list(line.iterchildren("{*}Word", "{*}TextEquiv")):
            line.remove(child)
        _add_text(line, find_index_after(line, _ELEMENTS_BEFORE_WORDS), text)

    def set_words(self, line: Element, words: Sequence[XmlWord], ids: IdAllocator) -> None:
        for child in line.findall("{*}Word"):
            line.remove(child)
        first_index = find_index_after(line, _ELEMENTS_BEFORE_WORDS)
        for offset, word in enumerate(words):
            assert word.polygon is not None
            word_id = ids.allocate(f"{line.get('id', 'line')}_word{offset + 1}")
            element = add_child(line, "Word", first_index + offset, id=word_id)
            add_child(element, "Coords", points=format_points(word.polygon, ","))
            version = _add_text(element, None, word.text)
            if word.confidence is not None and _is_2013_or_later(line):
                version.set("conf", f"{word.confidence:.3f}")

    def set_marks(self, root: Element, marks: dict[Element, RecognitionMark | None]) -> None:
        for line, mark in marks.items():
            # The mark comes first: eScriptorium parses all text after `structure {type:` as the line's type.
            unmarked_custom = _RECOGNITION_MARK.sub("", line.attrib.pop("custom", ""))
            custom = f"{_format_mark(mark) if mark else ''} {unmarked_custom}".strip()
            if custom:
                line.set("custom", custom)

    def finalize(self, root: Element, changed_lines: Sequence[Element], *, replace: bool, right_to_left: bool) -> None:
        if (namespace := get_namespace(root)) and root.get(SCHEMA_LOCATION) is None:
            root.set(SCHEMA_LOCATION, f"{namespace} {namespace}/pagecontent.xsd")
        for region in root.iter("{*}TextRegion"):
            is_inherited = any(parent.get("readingDirection") for parent in (region, *region.iterancestors()))
            if not is_inherited and region.find("{*}TextLine") is not None:
                region.set("readingDirection", "right-to-left" if right_to_left else "left-to-right")
        changed_line_set = set(changed_lines)
        for region in {region for line in changed_line_set for region in line.iterancestors()}:
            _refresh_region_text(region, changed_line_set, replace)


def _read_page(page: Element) -> XmlPage:
    region_ids = [name for order in page.iterfind("{*}ReadingOrder") for name in _iter_region_ids(order)]
    if not region_ids:
        regions = list(page.iter("{*}TextRegion"))
        region_ids = (
            [region.get("id", "") for region in _sort_by_index(regions)] if _have_reading_indices(regions) else []
        )
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(region_ids))}

    def get_rank(element: Element) -> int:
        ids = (ancestor.get("id") for ancestor in (element, *element.iterancestors()))
        return next((ranks[name] for name in ids if name in ranks), len(ranks))

    sibling_groups = (list(lines) for _, lines in groupby(page.iter("{*}TextLine"), lambda line: line.getparent()))
    elements = sorted((line for lines in sibling_groups for line in _sort_by_index(lines)), key=get_rank)
    # In LAREX and OCR4all, index 0 is human text and higher indices are machine text. An n-best list also starts
    # at index 0, but has confidences.
    versions = [version for line in elements for version in line.iterfind("{*}TextEquiv")]
    has_corrections = any(version.get("index") == "0" and version.get("conf") is None for version in versions)
    has_machine_versions = has_corrections and any(parse_number(version.get("index"), 0) > 0 for version in versions)
    lines = [_read_line(line, has_machine_versions) for line in elements]
    leaf_regions = [region for region in page.iter("{*}TextRegion") if region.find("{*}TextRegion") is None]
    blocks = [_read_line(region, False) for region in sorted(leaf_regions, key=get_rank)]
    return XmlPage(page.get("imageFilename", ""), parse_size(page, "imageWidth", "imageHeight"), lines, blocks)


def _get_reading_index(element: Element) -> str | None:
    """Return the `index` attribute, or else Transkribus's `readingOrder {index:N;}`."""
    match = re.search(r"readingOrder\s*\{[^}]*?index:\s*(\d+)", element.get("custom", ""))
    return element.get("index") or (match[1] if match else None)


def _have_reading_indices(elements: Sequence[Element]) -> bool:
    return all(map(_get_reading_index, elements)) and len({element.getparent() for element in elements}) == 1


def _sort_by_index(elements: list[Element]) -> list[Element]:
    if not _have_reading_indices(elements):
        return elements
    return sorted(elements, key=lambda element: parse_number(_get_reading_index(element), 0))


def _iter_region_ids(group: Element) -> Iterator[str]:
    for member in sorted(group.iterchildren("{*}*"), key=lambda member: parse_number(member.get("index"), 0)):
        yield from filter(None, [member.get("regionRef")])
        yield from _iter_region_ids(member)


def _read_line(element: Element, has_machine_versions: bool) -> XmlLine:
    custom = element.get("custom", "")
    type_match, mark_match = (
        re.search(r"structure\s*\{[^}]*?type:\s*([^;}]+)", custom),
        _RECOGNITION_MARK.search(custom),
    )
    line = XmlLine(
        element,
        element.get("id"),
        _read_line_text(element),
        _read_points(element.find("{*}Coords")),
        _read_points(element.find("{*}Baseline")),
        type_match[1].strip() if type_match else element.get("production"),
        find_inherited_number(element, "orientation"),
        mark=RecognitionMark(mark_match[1], mark_match[2] and unquote(mark_match[2])) if mark_match else None,
    )
    versions = _sort_text_versions(element)
    if not (has_machine_versions and versions and versions[0].get("index")):
        return line
    if versions[0].get("index") != "0":
        return line._replace(provenance="machine")
    return line._replace(provenance="human", machine_text=_read_unicode(versions[1]) if versions[1:] else None)


def _sort_text_versions(element: Element) -> list[Element]:
    return sorted(element.iterfind("{*}TextEquiv"), key=lambda version: parse_number(version.get("index"), np.inf))


def _read_unicode(version: Element) -> str:
    return "".join(version.xpath("*[local-name()='Unicode']/text()"))


def _read_text(element: Element) -> str:
    return next(map(_read_unicode, _sort_text_versions(element)), "")


def _read_line_text(line: Element) -> str:
    return _read_text(line) or " ".join(map(_read_text, line.iterfind("{*}Word")))


def _read_points(element: Element | None) -> np.ndarray | None:
    if element is None:
        return None
    child_points = " ".join(f"{point.get('x')},{point.get('y')}" for point in element.iterfind("{*}Point"))
    return parse_points(element.get("points") or child_points, 2)


def _is_2013_or_later(element: Element) -> bool:
    return get_namespace(element)[-10:] >= "2013"  # the namespace ends with the schema's date


def _add_text(parent: Element, index: int | None, text: str) -> Element:
    version = add_child(parent, "TextEquiv", index)
    add_child(version, "Unicode").text = text
    return version


def _format_mark(mark: RecognitionMark) -> str:
    value = f"checksum:{mark.checksum}" if mark.reading is None else f"reading:{quote(mark.reading, safe='')}"
    return f"recognition {{by:hmmhtr; {value};}}"


def _refresh_region_text(region: Element, changed_lines: set[Element], replace: bool) -> None:
    """Rebuild the region's text from its lines, unless it differs from its unchanged lines and `replace` is false."""
    if not (versions := region.findall("{*}TextEquiv")):
        return
    texts = {line: _read_line_text(line) for line in region.iter("{*}TextLine")}
    unchanged_words = " ".join(text for line, text in texts.items() if line not in changed_lines).split()
    if replace or _read_text(region).split() in (unchanged_words, []):
        _add_text(region, region.index(versions[0]), "\n".join(texts.values()))
        for version in versions:
            region.remove(version)
