"""From the items of a corpus to the images that a network reads: normalized lines, raw lines or raw paragraphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from hmmhtr.common.limits import MAX_FRAMES, MAX_RAW_PIXELS
from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.data.lines import Line
from hmmhtr.errors import LineError
from hmmhtr.execution.executor import Executor
from hmmhtr.features.raw_pixels import extract_raw_pixels
from hmmhtr.recognition.preprocessing import PreprocessedLine, preprocess_lines
from hmmhtr.settings import Settings

type NetworkType = Literal["blstm", "crnn", "mdlstm", "fcn", "attention", "van"]

NORMALIZED_LINE_NETWORKS = "blstm", "crnn"  # all others read raw pixels
ENCODER_TYPES: dict[NetworkType, NetworkType] = {"attention": "mdlstm", "van": "fcn"}  # of each paragraph reader


class NetworkImage(NamedTuple):
    line: Line
    ink: np.ndarray | None = None  # (rows, columns) uint8, in scan order; None for a blank image or an error
    problem: str | None = None
    parent: Line | None = None  # the page or text block in which `line` was detected


def load_network_images(
    network_type: NetworkType, lines: Sequence[Line], settings: Settings, executor: Executor
) -> list[NetworkImage]:
    """Return an image for each of `lines`. Unless the network reads paragraphs, a page is replaced by its lines."""
    if network_type in ENCODER_TYPES:
        images = list(map(NetworkImage, lines))
    else:
        images = [image for parent in preprocess_lines(lines, settings, executor) for image in _list_lines(parent)]
    if network_type in NORMALIZED_LINE_NETWORKS:
        return images
    loader = LineImageLoader()

    def load_raw_image(image: NetworkImage) -> NetworkImage:
        try:
            return image._replace(ink=_load_raw_pixels(loader, image.line, settings))
        except LineError as error:
            return image._replace(ink=None, problem=str(error))

    return list(executor.map(load_raw_image, images, "Scaling"))


def _list_lines(parent: PreprocessedLine) -> list[NetworkImage]:
    """Detected lines get the rows of the transcript, if there are equally many."""
    images = [
        NetworkImage(item.line, item.normalized.ink if item.normalized else None, item.problem)
        for item in parent.text_lines
    ]
    if not parent.detected_lines:
        return images
    rows = parent.line.transcript_rows
    texts = rows if len(rows) == len(images) else [None] * len(images)
    return [
        image._replace(line=replace(image.line, text=text), parent=parent.line)
        for image, text in zip(images, texts, strict=True)
    ]


def _load_raw_pixels(loader: LineImageLoader, line: Line, settings: Settings) -> np.ndarray | None:
    image = loader.load(line)
    pixels, mask, _ = image.straighten()
    if (ink := extract_raw_pixels(pixels, mask)) is None:
        return None
    if ink.size > MAX_RAW_PIXELS or max(ink.shape) > MAX_FRAMES:
        raise LineError(
            f"it has {ink.shape[1]:,} x {ink.shape[0]:,} pixels after scaling, which exceeds the limit of "
            f"{MAX_RAW_PIXELS:,}, or {MAX_FRAMES:,} a side; split it into smaller parts"
        )
    return np.ascontiguousarray(ink[:, ::-1]) if settings.direction == "rtl" else ink
