"""Detecting the lines of a page image, or of a text block on it."""

from dataclasses import replace

import numpy as np

from hmmhtr.corpus.line_extraction import LineImage
from hmmhtr.data.lines import Line, LineRegion
lazy from hmmhtr.features.segmentation.segmenter import detect_text_lines


def segment_image(parent: Line, image: LineImage, *, right_to_left: bool = False) -> list[Line]:
    """Return the untranscribed lines that are detected in `image`, which is that of `parent`, in reading order."""
    detected_lines = detect_text_lines(image.fill_background(), right_to_left=right_to_left)
    unit_scale = np.divide((parent.region and parent.region.page_size) or image.page_size, image.page_size)

    def map_to_page(points: np.ndarray) -> np.ndarray:
        return (points @ image.to_page[:, :2].T + image.to_page[:, 2]) * unit_scale

    return [
        create_child_line(parent, line_number, image.page_size, map_to_page(line.polygon), map_to_page(line.baseline))
        for line_number, line in enumerate(detected_lines, 1)
    ]


def create_child_line(
    parent: Line,
    line_number: int,
    image_size: tuple[int, int],
    polygon: np.ndarray | None,
    baseline: np.ndarray | None = None,
) -> Line:
    """Return line `line_number` of the page or text block `parent`."""
    if parent.region is None:
        region = LineRegion(image_size, polygon, baseline)
        return Line(f"{parent.id}/line{line_number}", parent.image, None, parent.writer, parent.id, region=region)
    region = replace(parent.region, polygon=polygon, baseline=baseline, line_spacing=None)
    return Line(f"{parent.id}_line{line_number}", parent.image, None, parent.writer, parent.page, parent.source, region)
