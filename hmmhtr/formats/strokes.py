"""Files of pen strokes: IAM-OnDB's XML and InkML."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from lxml import etree

from hmmhtr.errors import InputError, LineError
from hmmhtr.formats import inkml
from hmmhtr.formats.xml_common import Element, get_local_name, parse_xml

ROOT_NAMES = ("WhiteboardCaptureSession", "ink")
MAX_COORDINATE = 1e15


def is_stroke_file(path: object) -> bool:
    if not isinstance(path, Path) or path.suffix.lower() not in (".xml", ".inkml"):
        return False
    return path.suffix.lower() == ".inkml" or _read_root_name(path) in ROOT_NAMES


def read_strokes(path: Path) -> list[np.ndarray]:
    """Return each stroke as rows of x, y and time, with y increasing downwards."""
    try:
        root = parse_xml(path)
        strokes = inkml.parse_strokes(root) if get_local_name(root) == "ink" else _parse_whiteboard_strokes(root)
    except InputError as error:
        raise LineError(f"{path} cannot be read: {error}") from None
    except ValueError, TypeError, IndexError:
        raise LineError(f"{path} cannot be read: a point lacks a number for x or y") from None
    if not all((np.abs(stroke) < MAX_COORDINATE).all() for stroke in strokes):
        raise LineError(f"{path} cannot be read: a point is not finite")
    return strokes


def read_annotations(path: Path) -> inkml.Annotations:
    return inkml.parse_annotations(parse_xml(path)) if _read_root_name(path) == "ink" else inkml.Annotations()


def _read_root_name(path: Path) -> str | None:
    parser = etree.XMLPullParser(["start"], resolve_entities=False)
    with suppress(OSError, etree.XMLSyntaxError), path.open("rb") as file:
        while chunk := file.read(256):
            parser.feed(chunk)
            for _, root in parser.read_events():
                return get_local_name(root)
    return None


def _parse_whiteboard_strokes(root: Element) -> list[np.ndarray]:
    def parse_points(stroke: Element) -> np.ndarray:
        rows = [
            (float(point.get("x")), float(point.get("y")), float(point.get("time", index)))
            for index, point in enumerate(stroke.iter("{*}Point"))
        ]
        return np.reshape(rows, (-1, 3))

    return list(map(parse_points, root.iter("{*}Stroke")))
