"""InkML (W3C Recommendation, 2011): traces, the contexts that define their channels, and annotations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmhtr.errors import InputError
from hmmhtr.formats.xml_common import Element, get_local_name

XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
# The annotation types of a transcript, by priority. The last two are MathWriting's.
TRANSCRIPT_TYPES = ("truth", "transcription", "normalizedlabel", "label")
# A prefix specifies that this and the channel's later values are explicit (!), or first (') or second (") differences.
_CHANNEL_VALUE = re.compile(r"""([!'"]?)\s*(-?\s*(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[TF*?])""")


class Annotations(NamedTuple):
    transcript: str | None = None
    writer: str = ""


class _Context(NamedTuple):
    trace_format: Element | None = None
    canvas_transform: Element | None = None


def parse_annotations(root: Element) -> Annotations:
    """Return the annotations of the document, or else of its only trace group."""
    groups = root.findall("{*}traceGroup")
    parents = [*groups, root] if len(groups) == 1 else [root]
    texts = {
        annotation.get("type", "").lower(): "".join(annotation.itertext())
        for parent in parents
        for annotation in parent.iterfind("{*}annotation")
    }
    return Annotations(next((texts[key] for key in TRANSCRIPT_TYPES if key in texts), None), texts.get("writer", ""))


def parse_strokes(root: Element) -> list[np.ndarray]:
    """Return the visible pen-down traces, as rows of x, y and time on the canvas."""
    document = _Document(root)
    traces = dict(document.iter_traces(root, document.get_initial_context(), ()))
    return [
        _parse_trace(trace.text, context)
        for trace, context in traces.items()
        if trace.get("type") != "penUp" and (trace.text or "").strip()
    ]


class _Document:
    def __init__(self, root: Element) -> None:
        self.root = root
        self.elements = {element.get(XML_ID, element.get("id")): element for element in root.iter("{*}*")}

    def get_initial_context(self) -> _Context:
        """Many files declare a single trace format and never refer to it. A canvas's format describes no trace."""
        formats = {
            tuple(_parse_channels(element).items()): element
            for element in self.root.iter("{*}traceFormat")
            if get_local_name(element.getparent()) != "canvas"
        }
        return _Context(*formats.values()) if len(formats) == 1 else _Context()

    def iter_traces(
        self, element: Element, context: _Context, ancestors: tuple[Element, ...]
    ) -> Iterator[tuple[Element, _Context]]:
        """Yield the traces that `element` draws. One under `definitions` is drawn only through a `traceView`."""
        if element in ancestors:
            raise InputError("a traceView refers to itself")
        if (referenced_context := self._resolve_reference(element, "contextRef")) is not None:
            context = self._resolve_context(referenced_context, self.get_initial_context())
        if get_local_name(element) == "trace":
            yield element, context
        target = self._resolve_reference(element, "traceDataRef")
        if target is not None and next(target.iterancestors("{*}definitions"), None) is not None:
            if element.get("from") or element.get("to"):
                raise InputError("a traceView selects part of a trace, which is not supported")
            yield from self.iter_traces(target, context, (*ancestors, element))
        for child in element.iterchildren("{*}context", "{*}traceFormat", "{*}trace", "{*}traceGroup", "{*}traceView"):
            if get_local_name(child) == "context":
                context = self._resolve_context(child, context)
            elif get_local_name(child) == "traceFormat":
                context = context._replace(trace_format=child)
            else:
                yield from self.iter_traces(child, context, (*ancestors, element))

    def _resolve_context(self, element: Element, inherited_context: _Context, depth: int = 0) -> _Context:
        if depth > len(self.elements):
            raise InputError("a context refers to itself")
        if (parent := self._resolve_reference(element, "contextRef")) is not None:
            inherited_context = self._resolve_context(parent, inherited_context, depth + 1)
        trace_format, transform = (self._find_property(element, name) for name in ("traceFormat", "canvasTransform"))
        if trace_format is None and (source := self._find_property(element, "inkSource")) is not None:
            trace_format = source.find("{*}traceFormat")
        return _Context(
            inherited_context.trace_format if trace_format is None else trace_format,
            inherited_context.canvas_transform if transform is None else transform,
        )

    def _find_property(self, context: Element, name: str) -> Element | None:
        child = context.find(f"{{*}}{name}")
        return self._resolve_reference(context, f"{name}Ref") if child is None else child

    def _resolve_reference(self, element: Element, attribute: str) -> Element | None:
        reference = element.get(attribute)
        return self.elements.get(reference.removeprefix("#")) if reference else None


def _parse_channels(trace_format: Element | None) -> dict[str, int]:
    """Return the sign of each channel's orientation, by name and in order."""
    channels = [] if trace_format is None else trace_format.findall("{*}channel")
    return {channel.get("name"): -1 if channel.get("orientation") == "-ve" else 1 for channel in channels} or {
        "X": 1,
        "Y": 1,
    }


def _parse_trace(text: str, context: _Context) -> np.ndarray:
    signs = _parse_channels(context.trace_format)
    channel_names = list(signs)
    points = [_CHANNEL_VALUE.findall(point) for point in text.split(",") if point.strip()]
    x, y = (_decode_channel(points, channel_names.index(name)) for name in "XY")
    if (matrix := _parse_transform(context.canvas_transform)) is None:
        x, y = x * signs["X"], y * signs["Y"]
    else:
        x, y = matrix[:2, [channel_names.index("X"), channel_names.index("Y"), -1]] @ np.stack([x, y, np.ones_like(x)])
    has_time = "T" in channel_names and min(map(len, points)) > channel_names.index("T")
    return np.column_stack([x, y, _decode_channel(points, channel_names.index("T")) if has_time else range(len(x))])


def _parse_transform(transform: Element | None) -> np.ndarray | None:
    """Return the affine matrix, with a row per canvas channel and a column per trace channel, then the offsets."""
    mapping = None if transform is None else transform.find("{*}mapping")
    if mapping is None or mapping.get("type", "unknown") in ("identity", "unknown"):
        return None
    rows = (mapping.findtext("{*}affine") or mapping.findtext("{*}matrix") or "").split(",")
    if mapping.get("type") != "affine" or len(rows) < 2:
        raise InputError(f"its canvasTransform has the type {mapping.get('type')!r}, and no affine matrix")
    return np.array([row.split() for row in rows if row.strip()], float)


def _decode_channel(points: list[list[tuple[str, str]]], index: int) -> np.ndarray:
    values = []
    qualifier = "!"
    number = value = first_difference = 0.0
    for prefix, text in (point[index] for point in points):
        qualifier = prefix or qualifier
        number = number if text in "*?" else float("".join(text.split()))
        first_difference = {"!": number - value, "'": number, '"': first_difference + number}[qualifier]
        values.append(value := value + first_difference)
    return np.array(values)
