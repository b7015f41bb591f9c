"""ALTO XML."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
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

_NAMESPACE = "http://www.loc.gov/standards/alto/ns-v4#"
_SCHEMAS = {
    _NAMESPACE: "http://www.loc.gov/standards/alto/v4/alto-4-2.xsd",  # the latest that eScriptorium accepts
    "http://www.loc.gov/standards/alto/ns-v3#": "http://www.loc.gov/standards/alto/v3/alto-3-1.xsd",
    "http://www.loc.gov/standards/alto/ns-v2#": "http://www.loc.gov/standards/alto/v2/alto-2-1.xsd",
}
_UNITS_PER_INCH = {"mm10": 254.0, "inch1200": 1200.0}
# A TextLine has no custom attribute, and importers interpret its tags as its type. The marks of all lines are
# therefore stored, by line id, as the settings of one processing step.
_PROCESSING_ID = "hmmhtr_recognition"
_MARKS_PATH = f"{{*}}Description/{{*}}OCRProcessing[@ID='{_PROCESSING_ID}']"
_VERSION_0_1_TAG = "recognized_by_hmmhtr"  # the mark in files from hmmhtr 0.1


@dataclass(frozen=True)
class AltoFormat:
    """A `LayoutFormat`."""

    root_name: str = "alto"

    def read_pages(self, root: Element) -> list[XmlPage]:
        image_name = (root.findtext("{*}Description/{*}sourceImageInformation/{*}fileName") or "").strip()
        units_per_inch = _UNITS_PER_INCH.get((root.findtext("{*}Description/{*}MeasurementUnit") or "").strip())
        labels = {tag.get("ID"): tag.get("LABEL") for tag in root.iterfind("{*}Tags/{*}*")} | {_VERSION_0_1_TAG: None}
        references = root.iterfind("{*}ReadingOrder//{*}ElementRef")
        ordered_ids = dict.fromkeys(name for reference in references for name in reference.get("REF", "").split())
        ranks = {name: rank for rank, name in enumerate(ordered_ids)}
        marks = _read_marks(root)

        def get_rank(element: Element) -> int:
            ids = (ancestor.get("ID") for ancestor in (element, *element.iterancestors()))
            return next((ranks[name] for name in ids if name in ranks), len(ranks))

        def read_sorted_lines(page: Element, name: str) -> list[XmlLine]:
            return [_read_line(element, labels, marks) for element in sorted(page.iter(name), key=get_rank)]

        pages = []
        for page in root.iterfind("{*}Layout/{*}Page"):
            lines = read_sorted_lines(page, "{*}TextLine")
            blocks = read_sorted_lines(page, "{*}TextBlock")
            pages.append(XmlPage(image_name, parse_size(page, "WIDTH", "HEIGHT"), lines, blocks, units_per_inch))
        return pages

    def read_words(self, line: Element) -> list[XmlWord]:
        words: list[XmlWord] = []
        for child in line.iterchildren("{*}String", "{*}HYP"):
            if get_local_name(child) == "String":
                words.append(XmlWord(child.get("CONTENT", ""), _read_polygon(child), parse_confidence(child.get("WC"))))
            elif words:
                words[-1] = words[-1]._replace(text=words[-1].text + _read_hyphen(child))
        # Most tools store a whole line as a single String element.
        return words if len(words) > 1 or line.find("{*}HYP") is not None else []

    def can_update(self, root: Element) -> bool:
        return get_local_name(root) == self.root_name

    def create_document(self, size: tuple[float, float]) -> Element:
        root = etree.Element(etree.QName(_NAMESPACE, self.root_name), nsmap={None: _NAMESPACE})
        add_child(add_child(root, "Description"), "MeasurementUnit").text = "pixel"
        layout = add_child(root, "Layout")
        box = _format_box(make_rectangle(0, 0, *size))
        page = add_child(layout, "Page", ID="page", PHYSICAL_IMG_NR=1, WIDTH=round(size[0]), HEIGHT=round(size[1]))
        add_child(add_child(page, "PrintSpace", None, **box), "TextBlock", None, ID="block", **box)
        return root

    def set_image_name(self, root: Element, name: str) -> None:
        source = _find_or_add_child(
            _find_or_add_child(root, "Description"), "sourceImageInformation", preceding_names=["MeasurementUnit"]
        )
        _find_or_add_child(source, "fileName").text = name

    def add_line(self, block: Element, line_id: str, polygon: np.ndarray) -> Element:
        line = add_child(block, "TextLine", None, ID=line_id, **_format_box(polygon))
        if get_namespace(block) == _NAMESPACE:
            add_child(add_child(line, "Shape"), "Polygon", POINTS=format_points(polygon, " "))
        add_child(line, "String", CONTENT="")
        return line

    def set_default_baseline(self, line: Element, baseline: np.ndarray) -> None:
        # Points are allowed from version 4.2 on; earlier, a baseline is one number.
        schema = line.getroottree().getroot().get(SCHEMA_LOCATION, "")
        allows_points = get_namespace(line) == _NAMESPACE and not schema.endswith(("4-0.xsd", "4-1.xsd"))
        if allows_points and parse_points(line.get("BASELINE"), 2) is None:
            line.set("BASELINE", format_points(baseline, " "))
        elif line.get("BASELINE") is None:
            line.set("BASELINE", str(round(baseline[:, 1].mean())))

    def set_text(self, line: Element, text: str) -> None:
        _remove_text(line)
        add_child(line, "String", CONTENT=text)

    def set_words(self, line: Element, words: Sequence[XmlWord], ids: IdAllocator) -> None:
        _remove_text(line)
        for word_number, word in enumerate(words, 1):
            assert word.polygon is not None
            if word_number > 1:
                add_child(line, "SP")
            word_id = ids.allocate(f"{line.get('ID', 'line')}_word{word_number}")
            element = add_child(line, "String", None, ID=word_id, CONTENT=word.text, **_format_box(word.polygon))
            if word.confidence is not None:
                element.set("WC", f"{word.confidence:.3f}")

    def set_marks(self, root: Element, marks: dict[Element, RecognitionMark | None]) -> None:
        marks_by_id = _read_marks(root)
        ids = IdAllocator(root)
        for line, mark in marks.items():
            if tags := [tag for tag in line.attrib.pop("TAGREFS", "").split() if tag != _VERSION_0_1_TAG]:
                line.set("TAGREFS", " ".join(tags))
            if marks_by_id.pop(line.get("ID"), None):
                line.attrib.pop("CS", None)
            if mark:
                line.set("ID", line.get("ID") or ids.allocate(f"line{list(root.iter('{*}TextLine')).index(line) + 1}"))
                marks_by_id[line.get("ID")] = mark
                if mark.checksum:
                    line.set("CS", "false")  # the correction status
        for processing in root.findall(_MARKS_PATH):
            processing.getparent().remove(processing)
        if marks_by_id:
            description = _find_or_add_child(root, "Description")
            index = find_index_after(description, ["MeasurementUnit", "sourceImageInformation", "OCRProcessing"])
            step = add_child(add_child(description, "OCRProcessing", index, ID=_PROCESSING_ID), "ocrProcessingStep")
            add_child(step, "processingStepSettings").text = json.dumps(marks_by_id, ensure_ascii=False)
            add_child(add_child(step, "processingSoftware"), "softwareName").text = "hmmhtr"

    def finalize(self, root: Element, changed_lines: Sequence[Element], *, replace: bool, right_to_left: bool) -> None:
        if (namespace := get_namespace(root)) in _SCHEMAS and root.get(SCHEMA_LOCATION) is None:
            root.set(SCHEMA_LOCATION, f"{namespace} {_SCHEMAS[namespace]}")


def _read_marks(root: Element) -> dict[str, RecognitionMark]:
    settings = root.findtext(f"{_MARKS_PATH}//{{*}}processingStepSettings") or "{}"
    try:
        return msgspec.json.decode(settings, type=dict[str, RecognitionMark])
    except msgspec.DecodeError:
        return {}


def _read_line(element: Element, labels: dict[str, str | None], marks: dict[str, RecognitionMark]) -> XmlLine:
    # Strings are words, whether or not the optional SP element separates them.
    text = "".join(
        f" {child.get('CONTENT', '')}" if get_local_name(child) == "String" else _read_hyphen(child)
        for child in element.iterchildren("{*}String", "{*}HYP")
    )
    baseline = parse_points(element.get("BASELINE"), 2)
    left, width, baseline_y = (parse_number(element.get(name)) for name in ("HPOS", "WIDTH", "BASELINE"))
    if not np.isnan(baseline_y + left + width):
        baseline = np.array([[left, baseline_y], [left + width, baseline_y]])
    tags = element.get("TAGREFS", "").split()
    return XmlLine(
        element,
        element.get("ID"),
        text,
        _read_polygon(element),
        baseline,
        next(filter(None, map(labels.get, tags)), None),
        find_inherited_number(element, "ROTATION"),
        mark=marks.get(element.get("ID"), RecognitionMark() if _VERSION_0_1_TAG in tags else None),
    )


def _read_polygon(element: Element) -> np.ndarray | None:
    """Return the element's polygon, else its box, else None."""
    shape = element.find("{*}Shape/{*}Polygon")
    polygon = None if shape is None else parse_points(shape.get("POINTS"), 3)
    left, top, width, height = (parse_number(element.get(name)) for name in ("HPOS", "VPOS", "WIDTH", "HEIGHT"))
    if polygon is None and width > 0 and height > 0 and not np.isnan(left + top):
        return make_rectangle(left, top, left + width, top + height)
    return polygon


def _read_hyphen(element: Element) -> str:
    """Return the visible hyphen, for which some producers write a soft hyphen or its character code."""
    content = element.get("CONTENT", "")
    return "-" if content in ("", "\xad") or content.isdigit() else content


def _find_or_add_child(parent: Element, name: str, preceding_names: Sequence[str] = ()) -> Element:
    child = parent.find(f"{{*}}{name}")
    return add_child(parent, name, find_index_after(parent, preceding_names)) if child is None else child


def _remove_text(line: Element) -> None:
    for child in list(line.iterchildren("{*}String", "{*}SP", "{*}HYP")):
        line.remove(child)


def _format_box(polygon: np.ndarray) -> dict[str, int]:
    (left, top), (right, bottom) = np.maximum([polygon.min(axis=0), polygon.max(axis=0)], 0).round().astype(int)
    return {"HPOS": left, "VPOS": top, "WIDTH": right - left, "HEIGHT": bottom - top}
