"""Finding the lines of one split that also occur in another, by file and by image content."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_hexdigest

from hmmhtr.common.output_log import hash_file
from hmmhtr.corpus.images import load_grayscale, read_image_header
from hmmhtr.data.identifiers import split_id
from hmmhtr.data.lines import DocumentPage, ImageSource, Line, compute_region_overlap
from hmmhtr.errors import LineError

MIN_REGION_OVERLAP = 0.7  # intersection over union of two bounding boxes on one page


def find_shared_lines(lines: Iterable[Line], evaluation_lines: Sequence[Line]) -> list[Line]:
    """Return the `lines` that duplicate one of `evaluation_lines`.

    Two images are the same if their files or their pixels are. Two lines of one page are the same if their regions
    overlap. Without images, two lines are the same if they come from one entry of one file. So are two lines
    with one id and one text of several words, which finds the rescaled copies that `export` writes.
    """
    lines = list(lines)
    get_image_size = cache(lambda path: (header := read_image_header(path)) and frozenset(header[0]))

    def get_image_sizes(split_lines: Iterable[Line]) -> set[object]:
        return {get_image_size(line.image) for line in split_lines if isinstance(line.image, Path)}

    # Decoding is slow, so it is limited to images of a size that occurs in both splits.
    has_arrays = any(
        line.image is not None and not isinstance(line.image, Path) for line in (*lines, *evaluation_lines)
    )
    shared_sizes = (get_image_sizes(lines) & get_image_sizes(evaluation_lines)) - {None}

    @cache
    def hash_image_file(source: Path | DocumentPage) -> str:
        if isinstance(source, Path) and not (has_arrays or get_image_size(source) in shared_sizes):
            return "" if get_image_size(source) else hash_file(source)  # pen strokes have no size
        return _hash_pixels(source)

    def get_content_key(line: Line) -> Hashable:
        digest = (
            hash_image_file(line.image) if isinstance(line.image, Path | DocumentPage) else _hash_pixels(line.image)
        )
        return digest or (line.source and (line.source.resolve(), split_id(line.id)[-1], line.text)) or line

    evaluation_lines_by_key = defaultdict(list)
    for line in evaluation_lines:
        evaluation_lines_by_key[get_content_key(line)].append(line)
    evaluation_labels = {(line.id, line.text) for line in evaluation_lines if " " in (line.text or "")}
    return [
        line
        for line in lines
        if (line.id, line.text) in evaluation_labels
        or any(
            _has_region_overlap(line, evaluation_line)
            for evaluation_line in evaluation_lines_by_key.get(get_content_key(line), ())
        )
    ]


def _hash_pixels(source: ImageSource | None) -> str:
    try:
        pixels = np.ascontiguousarray(load_grayscale(source))
    except LineError:
        return ""
    return f"{pixels.shape}{xxh3_128_hexdigest(pixels.data)}"


def _has_region_overlap(first_line: Line, second_line: Line) -> bool:
    """Return whether two lines of one image cover the same area. A line without a region covers the whole image."""
    min_overlap = 0 if first_line.spans_lines or second_line.spans_lines else MIN_REGION_OVERLAP
    return (
        not (first_line.region and second_line.region) or compute_region_overlap(first_line, second_line) > min_overlap
    )
