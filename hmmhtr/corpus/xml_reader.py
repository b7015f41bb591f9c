"""Reading lines from PAGE and ALTO files. Where several files describe one image, one of them is used."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from hmmhtr.corpus.images import read_image_header
from hmmhtr.corpus.page_images import PageImageFinder, get_document_directory
from hmmhtr.data.identifiers import make_file_ids, number_duplicates, split_id
from hmmhtr.data.lines import Corpus, Line, LineRegion, SkippedItem, TextBlock
from hmmhtr.data.text import normalize_text, split_rows
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.formats.layout_documents import read_layout_document
from hmmhtr.formats.xml_common import XmlLine, XmlPage, get_local_name, make_rectangle, parse_xml

MAX_SPACING_RATIO = 1.3  # to the median of the page; a larger distance is the gap between paragraphs
_METADATA_ROOTS = ("mets", "trpDocMetadata", "trpDoc")  # root elements of an export's metadata files


class _XmlFile(NamedTuple):
    path: Path
    image: Path | None
    image_key: object  # equal for files that describe the same image
    lines: list[Line]  # with ids that lack the page's name
    has_marks: bool  # hmmhtr has recognized some of its lines


def read_xml_pages(paths: Iterable[Path], image_directory: Path | None) -> Corpus:
    """Return the lines of the PAGE and ALTO files among `paths`. `source_files` has those files and their images."""
    image_finder = PageImageFinder(image_directory)
    skipped = []
    versions_by_image: dict[object, list[_XmlFile]] = defaultdict(list)
    for path in paths:
        try:
            if file := _read_file(path, image_finder):
                versions_by_image[file.image_key].append(file)
        except InputError as error:
            skipped.append(SkippedItem(str(path), "", str(error)))

    files = list(map(_select_version, versions_by_image.values()))
    lines = []
    for file, page_id in zip(files, make_file_ids(file.path for file in files), strict=True):
        if not file.lines:
            skipped.append(SkippedItem(str(file.path), "", "the page has no lines and no text regions"))
        lines += [replace(line, id=normalize_text(f"{page_id}/{line.id}"), page=page_id) for line in file.lines]
    images = [file.image for versions in versions_by_image.values() for file in versions if file.image]
    return Corpus(lines, skipped, [*(file.path for file in files), *images])


def _read_file(path: Path, image_finder: PageImageFinder) -> _XmlFile | None:
    root = parse_xml(path)
    if (document := read_layout_document(root)) is None:
        if get_local_name(root) in _METADATA_ROOTS:
            return None
        raise InputError(f"its root element <{get_local_name(root)}> is neither PAGE nor ALTO")
    page = document.page
    image = image_finder.find_image(path, document.page.image_name)
    if image is None and document.image_path and (recorded_image_path := Path(unquote(document.image_path))).is_file():
        image = recorded_image_path

    page_size = page.size or _derive_page_size(page, image)
    xml_lines = page.lines or page.blocks
    elements = root.iter("{*}TextLine") if page.lines else root.iter("{*}TextRegion", "{*}TextBlock")
    indices = {element: index for index, element in enumerate(elements)}
    prefix = "line" if page.lines else "region"
    ids = number_duplicates(xml_line.id or f"{prefix}{indices[xml_line.element] + 1}" for xml_line in xml_lines)
    block_ids = number_duplicates(block.id or f"region{index}" for index, block in enumerate(page.blocks, 1))
    blocks = {
        block.element: TextBlock(name, _complete_polygon(block, None), len(block.element.findall("{*}TextLine")))
        for block, name in zip(page.blocks, block_ids, strict=True)
    }
    lines = []
    for xml_line, line_id, line_spacing in zip(xml_lines, ids, _estimate_line_spacings(xml_lines), strict=True):
        polygon = _complete_polygon(xml_line, line_spacing)
        index = indices[xml_line.element]
        element_index, block_index = (index, None) if page.lines else (None, index)
        region = LineRegion(
            page_size,
            polygon,
            xml_line.baseline,
            xml_line.orientation,
            element_index,
            block_index,
            page.image_name,
            line_spacing,
            blocks.get(xml_line.element.getparent()),
        )
        text = normalize_text(xml_line.text)
        machine_text = xml_line.machine_text and normalize_text(xml_line.machine_text)
        if xml_line.provenance == "machine":
            text, machine_text = "", text
        line = Line(line_id, image, text or None, source=path, region=region, type=xml_line.type or "default")
        line = replace(line, provenance=xml_line.provenance, machine_text=machine_text, spans_lines=not page.lines)
        lines.append(replace(line, transcript_rows=split_rows(xml_line.text)) if text and line.spans_lines else line)

    fallback_key = get_document_directory(path), split_id(page.image_name)[-1], path.name.split(".")[0]
    return _XmlFile(
        path, image, image.resolve() if image else fallback_key, lines, any(xml_line.mark for xml_line in xml_lines)
    )


def _derive_page_size(page: XmlPage, image: Path | None) -> tuple[float, float] | None:
    """Return the size of a page without a declared size, in its physical units. None if its units are pixels."""
    if not (page.units_per_inch and image and (header := read_image_header(image))):
        return None
    (width, height), dpi = header
    if not dpi:
        raise InputError("its MeasurementUnit is not pixel, and it states no page size, nor its image a resolution")
    return width / dpi * page.units_per_inch, height / dpi * page.units_per_inch


def _estimate_line_spacings(lines: Sequence[XmlLine]) -> Iterator[float | None]:
    """Yield the distance from each line's baseline to the nearest one above or below it; None without a baseline.

    A line without such a neighbor gets the page's median, or else a tenth of its length.
    """
    centers = np.reshape([line.baseline.mean(axis=0) for line in lines if line.baseline is not None], (-1, 2))
    nearest_distances, lengths = {}, {}
    for index, line in enumerate(lines):
        if line.baseline is not None:
            direction, lengths[index] = _compute_baseline_direction(line.baseline, line.orientation)
            offsets = centers - line.baseline.mean(axis=0)
            distances = np.abs(offsets @ [direction[1], -direction[0]])
            is_neighbor = (np.abs(offsets @ direction) < lengths[index] / 2) & (distances > lengths[index] / 100)
            if is_neighbor.any():
                nearest_distances[index] = float(distances[is_neighbor].min())
    median_distance = float(np.median(list(nearest_distances.values()))) if nearest_distances else None
    for index in range(len(lines)):
        if index not in lengths:
            yield None
        elif median_distance is None:
            yield lengths[index] / 10
        else:
            yield min(nearest_distances.get(index, median_distance), MAX_SPACING_RATIO * median_distance)


def _compute_baseline_direction(baseline: np.ndarray, orientation: float) -> tuple[np.ndarray, float]:
    """Return the unit vector along `baseline` that has the writing on its left, and the baseline's length."""
    direction = baseline[-1] - baseline[0]
    length, angle = max(float(np.hypot(*direction)), 1.0), np.radians(-orientation)
    is_reversed = direction @ [np.cos(angle), np.sin(angle)] < -length * np.sqrt(0.5)
    return direction / length * (-1 if is_reversed else 1), length


def _complete_polygon(line: XmlLine, line_spacing: float | None) -> np.ndarray | None:
    """Return the line's polygon, else its box, else a band around its baseline as high as `line_spacing`."""
    if line.polygon is not None and np.ptp(line.polygon, axis=0).all():
        return line.polygon if len(line.polygon) > 2 else make_rectangle(*line.polygon.ravel())
    if line.baseline is None or line_spacing is None:
        return line.polygon
    direction, _ = _compute_baseline_direction(line.baseline, line.orientation)
    ascent = line_spacing * np.array([direction[1], -direction[0]])
    return np.vstack([line.baseline + 0.75 * ascent, line.baseline[::-1] - 0.3 * ascent])


def _select_version(files: Sequence[_XmlFile]) -> _XmlFile:
    """Return the file to use of several that describe one image. Raise `InputError` if their texts differ."""
    transcribed_files = [file for file in files if any(line.text for line in file.lines)]
    if len({tuple(sorted(line.text for line in file.lines if line.text)) for file in transcribed_files}) > 1:
        paths = format_truncated_list(file.path for file in transcribed_files)
        raise InputError(f"{paths} describe one image, with different texts. Choose with --include GLOB.")
    return min(transcribed_files or files, key=lambda file: (-len(file.lines), file.has_marks, len(file.path.name)))
