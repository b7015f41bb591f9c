"""Reading the confidences and n-best lists that a system has written beside its texts."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from hmmhtr.corpus.manifest_reader import ManifestFile, assign_row_ids
from hmmhtr.data.lines import Line
from hmmhtr.data.results import Alternative, Hypothesis
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError
from hmmhtr.evaluation.scoring import select_hypothesis_text
from hmmhtr.formats.columns import TextColumn, normalize_heading
from hmmhtr.formats.layout_documents import read_layout_document
from hmmhtr.formats.xml_common import parse_xml

CONFIDENCE_HEADINGS = ("confidence", "conf")
MAX_PERCENTAGE = 100
# PyLaia writes the id, then optionally the line's confidence and a list of its words', and then the text.
_LEADING_CONFIDENCES = re.compile(r"\S+\s+(?:(?P<line>\d*\.\d+)(?:\s+|$))?(?:\[(?P<words>[\d.,' ]*)\])?")
_TRAILING_CONFIDENCE = re.compile(r"\s(\d*\.\d+)\s*$")


class _Annotations(NamedTuple):
    """The values in a file for one line, before validation."""

    word_confidences: Sequence[object] = ()
    line_confidence: object = None
    alternatives: Sequence[Alternative] = ()


type _Lookup = Callable[[Line], _Annotations]


class _JsonAlternative(msgspec.Struct):
    text: str
    score: Annotated[float, msgspec.Meta(gt=-1e30, lt=1e30)]


def read_confidences(lines: Sequence[Line], text_column: TextColumn, encoding: str) -> list[Hypothesis]:
    """Return the text of each of `lines`, which `HypothesisReader` has read, with its confidences and alternatives."""

    @cache
    def read_source(path: Path) -> _Lookup:
        is_xml = path.suffix.lower() == ".xml"
        return _read_xml(path) if is_xml else _read_table(ManifestFile(path, encoding, None, text_column))

    hypotheses = [
        _create_hypothesis(line, read_source(line.source)(line) if line.source else _Annotations()) for line in lines
    ]
    if all(value <= 1 for hypothesis in hypotheses for value in hypothesis.confidences):
        return hypotheses
    return [
        item._replace(confidences=tuple(value / MAX_PERCENTAGE for value in item.confidences)) for item in hypotheses
    ]


def _create_hypothesis(line: Line, annotations: _Annotations) -> Hypothesis:
    """The words' confidences apply if there is one for each word of the text. Otherwise each word has the line's."""

    def parse_value(value: object) -> float:
        with suppress(ValueError):
            if 0 <= (number := float(str(value).replace(",", "."))) <= MAX_PERCENTAGE:
                return number
        raise InputError(f"{line.source}: '{line.id}' has the confidence {value!r}. Expected 0 to 1, or a percentage.")

    text = select_hypothesis_text(line).text or ""
    values, word_count = annotations.word_confidences, len(text.split())
    if len(values) != word_count or None in values:
        values = [] if annotations.line_confidence in (None, "") else [annotations.line_confidence] * word_count
    alternatives = sorted(annotations.alternatives, key=lambda entry: -entry.score)
    return Hypothesis(text, tuple(map(parse_value, values)), tuple(alternatives))


def _read_xml(path: Path) -> _Lookup:
    root = parse_xml(path)
    document, elements = read_layout_document(root), list(root.iter("{*}TextLine"))

    def look_up_line(line: Line) -> _Annotations:
        # Where a line has both a transcript and a machine's text, its words are those of the transcript.
        if not (document and line.region) or line.region.element_index is None or (line.text and line.machine_text):
            return _Annotations()
        element = elements[line.region.element_index]
        words = [word.confidence for word in document.format.read_words(element) for _ in word.text.split()]
        # ALTO has no confidence of a line, but its only String may be the whole line.
        line_values = element.xpath("*[local-name()='TextEquiv']/@conf | *[local-name()='String'][last()=1]/@WC")
        return _Annotations(words, next(iter(line_values), None))

    return look_up_line


def _read_table(manifest: ManifestFile) -> _Lookup:
    if manifest.table is None:
        return _read_rows_without_header(manifest.text_lines)
    header, rows = manifest.table.header, manifest.rows or []
    cells = {record.line_number: record.cells for record in manifest.table.records}
    line_numbers = dict(zip(map(normalize_text, assign_row_ids(rows)), (row.line_number for row in rows), strict=True))

    def look_up_line(line: Line) -> _Annotations:
        line_number = line_numbers[line.id]
        if not manifest.is_json_lines:
            return _Annotations((), _get_confidence(dict(zip(header, cells[line_number], strict=False))))
        record = json.loads(manifest.text_lines[line_number - 1])
        words = record.get("words") if isinstance(record.get("words"), list) else []
        try:
            entries = msgspec.convert(record.get("alternatives") or [], list[_JsonAlternative])
        except msgspec.ValidationError as error:
            raise InputError(f"{manifest.path}: the alternatives in row {line_number}: {error}.") from None
        alternatives = [Alternative(normalize_text(entry.text), entry.score) for entry in entries]
        return _Annotations(list(map(_get_confidence, words)), _get_confidence(record), alternatives)

    return look_up_line


def _get_confidence(record: object) -> object:
    items = record.items() if isinstance(record, dict) else ()
    return next((value for key, value in items if normalize_heading(key) in CONFIDENCE_HEADINGS), None)


def _read_rows_without_header(text_lines: Sequence[str]) -> _Lookup:
    rows = {normalize_text(row.split()[0].replace("\\", "/")): row for row in text_lines if row.strip()}

    def look_up_line(line: Line) -> _Annotations:
        """A number is a confidence only if `HypothesisReader` has removed it from the text."""
        row = rows.get(line.id) or rows.get(line.image_path.as_posix() if line.image_path else "") or ""
        text, leading = select_hypothesis_text(line).text or "", _LEADING_CONFIDENCES.match(row)
        if leading and (value := leading["line"] or leading["words"]) and value not in text:
            return _Annotations(re.findall(r"[\d.]+", leading["words"] or ""), leading["line"])
        trailing = _TRAILING_CONFIDENCE.search(row)
        return _Annotations((), trailing[1] if trailing and not text.endswith(trailing[1]) else None)

    return look_up_line
