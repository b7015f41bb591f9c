"""The meaning of a table's columns: which one names the line, which is the reference, and which the hypothesis."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from hmmhtr.common.tables import NUMBER_PATTERN
from hmmhtr.data.identifiers import has_image_suffix
from hmmhtr.data.provenance import Provenance, compute_line_checksum
from hmmhtr.errors import InputError
from hmmhtr.formats.delimited import Record

# Headings are compared in lower case, without spaces or punctuation.
KEY_HEADINGS = {
    "image": "image imagepath imagefile imagename filename filepath file path img imgpath".split(),
    "id": "id lineid".split(),
    "writer": "writer writerid author scribe hand".split(),
    "page": "page pageid".split(),
}
REFERENCE_HEADINGS = "groundtruth gt gttext truth truetext reference references ref gold target".split()
NEUTRAL_HEADINGS = "text transcription transcript sentence".split()
LABEL_HEADINGS = [
    "label",
    "labels",
]  # a reference, unless a neutral column contains the text and this one a class label
HYPOTHESIS_HEADINGS = """prediction predictions pred preds predtext predicted predictedtext predictedlabel hypothesis
    hyp reading recognized recognizedtext decoded generatedtext output""".split()
TEXT_HEADINGS = {*REFERENCE_HEADINGS, *NEUTRAL_HEADINGS, *LABEL_HEADINGS, *HYPOTHESIS_HEADINGS}

MIN_SIMILARITY = 0.4  # threshold for two columns to be versions of one text; unrelated lines score about 0.2
SIMILARITY_SAMPLE_SIZE = 200  # rows
_COLUMN_OPTIONS_HINT = "Name the columns with --hypothesis-column and --reference-column"


class RawTable(NamedTuple):
    header: Sequence[str]
    records: Sequence[Record]


class Row(NamedTuple):
    """The fields of one line in a manifest or a transcript table."""

    line_number: int
    id: str | None = None
    image: str | None = None
    text: str | None = None
    writer: str | None = None
    page: str | None = None
    error_message: str | None = None
    provenance: Provenance = "unknown"  # of `text`
    machine_text: str | None = None


@dataclass(frozen=True)
class TextColumn:
    """The column of text that the reader of a table needs."""

    role: Literal["transcript", "reference", "hypothesis"] = "transcript"  # the last two are for scoring
    name: str | None = None  # the user-specified column name
    opposite_name: str | None = None  # the column name for the other role, if this table contains both roles


def normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def select_rows(table: RawTable, text_column: TextColumn) -> Iterator[Row]:
    """Yield a `Row` for each record. Raise `InputError` if it is ambiguous which column `text_column` means."""
    headings = list(map(normalize_heading, table.header))
    key_indices = _find_key_columns(headings)
    text_indices = _find_text_columns(table, headings, set(key_indices.values()), text_column)
    for line_number, cells, error_message in table.records:
        if [normalize_heading(cell or "") for cell in cells[:1]] == headings[:1] and cells == table.header:
            continue  # a repeated header, in concatenated files
        if not error_message and any(cell and cell.strip() for cell in cells[len(headings) :]):
            error_message = f"row {line_number} has more cells than there are columns: is the delimiter in its text?"

        def get_cell(index: int | None, cells: Sequence[str | None] = cells) -> str | None:
            cell = cells[index] if index is not None and index < len(cells) else None
            return cell and cell.strip()

        key_cells = {name: get_cell(index) or None for name, index in key_indices.items()}
        text = None if error_message else get_cell(text_indices.text)
        machine_text = None if error_message or text_indices.machine is None else get_cell(text_indices.machine) or ""
        if not key_indices.keys() & {"id", "image"}:  # only the reference text identifies the line
            key_cells["id"] = f"row{line_number}-{compute_line_checksum(text or '')}"
        provenance = "machine" if text is None and machine_text is not None else text_indices.provenance
        yield Row(
            line_number,
            text=text,
            error_message=error_message,
            provenance=provenance,
            machine_text=machine_text,
            **key_cells,
        )


def _find_key_columns(headings: Sequence[str]) -> dict[str, int]:
    key_indices = {}
    for key, names in KEY_HEADINGS.items():
        indices = [index for index, heading in enumerate(headings) if heading in names]
        indices = [index for index in indices if headings[index] == key] or indices
        if len(indices) > 1 and key == "image":
            column_list = " and ".join(headings[index] for index in indices)
            raise InputError(f"the columns {column_list} could each be the image. Call just one of them 'image'")
        if indices:
            key_indices[key] = indices[0]
    return key_indices


class _TextIndices(NamedTuple):
    text: int | None  # a column that is not known to contain machine text
    provenance: Provenance
    machine: int | None


def _find_text_columns(
    table: RawTable, headings: Sequence[str], key_indices: set[int], text_column: TextColumn
) -> _TextIndices:
    def find_columns_by_name(name: str | None) -> list[int]:
        if name is None:
            return []
        indices = [index for index, heading in enumerate(table.header) if heading.strip() == name]
        indices = indices or [index for index, heading in enumerate(headings) if heading == normalize_heading(name)]
        if indices:
            return indices
        raise InputError(f"it has no column '{name}', only {', '.join(table.header)}")

    def find_columns_by_heading(names: Sequence[str]) -> list[int]:
        return [
            index
            for index, heading in enumerate(headings)
            if heading in names and index not in named_indices + opposite_indices
        ]

    def require_unique_column(indices: list[int], role: str) -> None:
        if len(indices) > 1:
            column_list = " and ".join(table.header[index].strip() for index in indices)
            raise InputError(f"the columns {column_list} could each be the {role}. {_COLUMN_OPTIONS_HINT}")

    named_indices, opposite_indices = (
        find_columns_by_name(text_column.name),
        find_columns_by_name(text_column.opposite_name),
    )
    if named_indices and named_indices == opposite_indices:
        raise InputError(f"the column '{text_column.name}' cannot be both the reference and the hypothesis")
    is_hypothesis = text_column.role == "hypothesis"
    reference_indices = (opposite_indices if is_hypothesis else named_indices) or find_columns_by_heading(
        REFERENCE_HEADINGS
    )
    hypothesis_indices = (named_indices if is_hypothesis else opposite_indices) or find_columns_by_heading(
        HYPOTHESIS_HEADINGS
    )
    neutral_indices = find_columns_by_heading(["text"]) or find_columns_by_heading(NEUTRAL_HEADINGS)
    if hypothesis_indices or not neutral_indices:
        reference_indices = reference_indices or neutral_indices or find_columns_by_heading(LABEL_HEADINGS)
        neutral_indices = [index for index in neutral_indices if index not in reference_indices]
    elif reference_indices:
        hypothesis_indices, neutral_indices = neutral_indices, []

    def find_similar_columns(index: int) -> list[int]:
        excluded_indices = {index, *key_indices, *reference_indices, *hypothesis_indices}
        return [
            other_index
            for other_index in range(len(headings))
            if other_index not in excluded_indices and _are_columns_similar(table, index, other_index)
        ]

    if is_hypothesis:
        candidate_indices = hypothesis_indices or neutral_indices
        if not candidate_indices:
            raise InputError(
                f"none of its columns ({', '.join(table.header)}) is known as a hypothesis. {_COLUMN_OPTIONS_HINT}"
            )
        require_unique_column(
            candidate_indices if named_indices else candidate_indices + find_similar_columns(candidate_indices[0]),
            "hypothesis",
        )
    else:
        candidate_indices = reference_indices or neutral_indices
        if (
            text_column.role == "reference"
            and not named_indices
            and candidate_indices
            and headings[candidate_indices[0]] in NEUTRAL_HEADINGS
        ):
            candidate_indices = candidate_indices + find_similar_columns(candidate_indices[0])
        require_unique_column(candidate_indices, "reference")
    text_index = next(iter(reference_indices or neutral_indices), None)
    return _TextIndices(
        text_index,
        "human" if reference_indices else "unknown",
        hypothesis_indices[0] if len(hypothesis_indices) == 1 else None,
    )


def _are_columns_similar(table: RawTable, first_index: int, second_index: int) -> bool:
    """Return whether the second column is, by edit similarity, a version of the text in the first."""
    rows = [record.cells for record in table.records[:SIMILARITY_SAMPLE_SIZE]]
    pairs = [(row[first_index], row[second_index]) for row in rows if len(row) > max(first_index, second_index)]
    similarities = [
        Levenshtein.normalized_similarity(first_text, second_text)
        for first_text, second_text in pairs
        if first_text and second_text and not has_image_suffix(second_text)
        if bool(NUMBER_PATTERN.fullmatch(first_text)) == bool(NUMBER_PATTERN.fullmatch(second_text))
    ]
    return sum(similarities) > MIN_SIMILARITY * len(pairs)
