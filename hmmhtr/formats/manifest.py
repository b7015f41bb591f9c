"""Manifests: tables of lines with named columns, saved as TSV, CSV or JSON Lines."""

import json
from collections.abc import Callable, Iterable, Sequence

from hmmhtr.common.tables import NUMBER_PATTERN
from hmmhtr.data.identifiers import has_image_suffix
from hmmhtr.errors import InputError
from hmmhtr.formats.columns import HYPOTHESIS_HEADINGS, KEY_HEADINGS, TEXT_HEADINGS, RawTable, normalize_heading
from hmmhtr.formats.delimited import Record, split_records

DELIMITERS = "\t,;|"
MAX_HEADER_LINE = 20  # a title may precede the header


def parse_manifest(text_lines: Sequence[str], column_names: Iterable[str | None] = ()) -> RawTable | None:
    """Return the table if it has a header, with known headings or one of `column_names`; else None."""
    text_headings = TEXT_HEADINGS | {normalize_heading(name) for name in column_names if name}
    for index, text_line in enumerate(text_lines[:MAX_HEADER_LINE]):
        for delimiter in DELIMITERS:
            if _is_header(text_lines, index, delimiter, text_headings):
                records = _split_manifest(text_lines, index + 1, delimiter)
                return RawTable([cell.strip('" ') for cell in text_line.split(delimiter)], records)
    return None


def parse_headerless_manifest(
    text_lines: Sequence[str], is_line_id: Callable[[str], bool] | None = None
) -> RawTable | None:
    """Return the table if most rows start with an image name, or an id that `is_line_id`; else None.

    A table of ids, which contains hypotheses, may have further columns of numbers, such as confidences.
    """
    sample_lines = [text_line for text_line in text_lines[:MAX_HEADER_LINE] if text_line.strip(f" {DELIMITERS}")]
    for delimiter in DELIMITERS:
        first_cells = [
            text_line.split(delimiter)[0].strip('" ') for text_line in sample_lines if delimiter in text_line
        ]
        if 2 * sum(map(has_image_suffix, first_cells)) > len(sample_lines):
            key_heading = "image"
        elif is_line_id and delimiter != "|" and 2 * sum(map(is_line_id, first_cells)) > len(sample_lines):
            key_heading = "id"
        else:
            continue
        records = _split_manifest(text_lines, 0, delimiter)
        return RawTable([key_heading, *(_infer_column_headings(records) if is_line_id else ["text"])], records)
    return None


def parse_json_lines(text_lines: Sequence[str]) -> RawTable:
    """Return a table with a column for each key. A list of one string is unwrapped; other lists are missing values."""
    objects = {}
    for line_number, text_line in enumerate(text_lines, 1):
        if text_line.strip():
            try:
                objects[line_number] = json.loads(text_line, parse_float=str, parse_int=str).items()
            except ValueError, AttributeError, RecursionError:
                raise InputError(f'row {line_number}: expected {{"id": …, "text": …}}') from None
    header = list(dict.fromkeys(key for items in objects.values() for key, _ in items))
    if header and not _has_required_headings(set(map(normalize_heading, header))):
        raise InputError(f'expected {{"id": …, "text": …}}, but its keys are {", ".join(header)}')
    records = [
        Record(line_number, [_convert_to_cell(value) for value in map(dict(items).get, header)])
        for line_number, items in objects.items()
    ]
    for line_number, items in objects.items():
        for key, value in items:
            if normalize_heading(key) in HYPOTHESIS_HEADINGS and value and _convert_to_cell(value) is None:
                raise InputError(f"row {line_number}: its {key} is not one text")
    return RawTable(header, records)


def _convert_to_cell(value: object) -> str | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value if isinstance(value, str) else None


def _has_required_headings(headings: set[str]) -> bool:
    return not headings.isdisjoint([*KEY_HEADINGS["id"], *KEY_HEADINGS["image"], *HYPOTHESIS_HEADINGS])


def _is_header(text_lines: Sequence[str], index: int, delimiter: str, text_headings: set[str]) -> bool:
    headings = [normalize_heading(cell) for cell in text_lines[index].split(delimiter)]
    if (len(headings) == 1 and headings != ["image"]) or _contains_image_name(text_lines[index], delimiter):
        return False
    text_column_count = len(text_headings.intersection(headings))
    if text_column_count and not {*KEY_HEADINGS["id"], *KEY_HEADINGS["image"]}.isdisjoint(headings):
        return True
    if index == 0 and (text_column_count > 1 or headings[0] in KEY_HEADINGS["id"]):
        return True
    # "path" or "file" alone may be a word of a transcript.
    following_lines = text_lines[index + 1 : index + 1 + MAX_HEADER_LINE]
    has_image_heading = not set(KEY_HEADINGS["image"]).isdisjoint(headings)
    return has_image_heading and any(_contains_image_name(text_line, delimiter) for text_line in following_lines)


def _split_manifest(text_lines: Sequence[str], start: int, delimiter: str) -> list[Record]:
    return list(
        split_records(text_lines, start, delimiter, lambda text_line: _contains_image_name(text_line, delimiter))
    )


def _contains_image_name(text_line: str, delimiter: str) -> bool:
    return any(has_image_suffix(cell.strip('" ')) for cell in text_line.split(delimiter))


def _infer_column_headings(records: Sequence[Record]) -> list[str]:
    """Return a heading for each column after the first, of which only one may be non-numeric."""
    column_count = min(len(record.cells) for record in records)
    if column_count <= 2:
        return ["text"]
    is_numeric = [
        all(NUMBER_PATTERN.fullmatch((record.cells[index] or "").strip() or "0") for record in records)
        for index in range(1, column_count)
    ]
    if is_numeric.count(False) != 1:
        raise InputError(f"it has {column_count} columns and no header. Add one, such as 'id<TAB>text<TAB>prediction'")
    return ["number" if numeric else "text" for numeric in is_numeric]
