"""Delimited text (TSV and CSV): splitting it into cells, and writing TSV."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from hmmhtr.common.tables import escape_formula

MAX_RECORD_LINES = 10  # text lines that one quoted record may span
MAX_IMAGE_RECORD_LINES = 200  # the same where image names delimit the records, as for the transcript of a page

# A cell that starts with a quotation mark, and its content if it is well-formed. Content has no tab, so an unbalanced
# mark never matches into the next record.
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])(?:"((?:[^"\t]|"")*+)" *(?![^\t\n])|"[^\t\n]*)')
_WHITESPACE_TO_SPACE = str.maketrans("\t\r\n", "   ")


class Record(NamedTuple):
    line_number: int  # from 1
    cells: Sequence[str | None]
    error_message: str | None = None


def split_records(
    text_lines: Sequence[str], start: int, delimiter: str, names_image: Callable[[str], bool]
) -> Iterator[Record]:
    """Yield the non-empty records from index `start`. At most one text line of a record `names_image`."""
    is_quoted = delimiter != "\t" or _uses_quoting(text_lines[max(start - 1, 0) :])
    index = start
    while index < len(text_lines):
        record = Record(index + 1, text_lines[index].split(delimiter))
        line_count = 1
        if is_quoted and '"' in text_lines[index]:
            candidate_lines = _iter_candidate_lines(text_lines, index, names_image)
            reader = csv.reader(
                (f"{line.rstrip(' ')}\n" for line in candidate_lines),
                delimiter=delimiter,
                strict=True,
                skipinitialspace=delimiter != "\t",
            )
            try:
                record, line_count = record._replace(cells=next(reader)), reader.line_num
            except csv.Error:
                message = f"row {index + 1} has an unbalanced quotation mark; quote the cell and double the mark"
                record = Record(index + 1, [cell.strip('"') for cell in text_lines[index].split(delimiter)], message)
        if any(cell and cell.strip() for cell in record.cells):
            yield record
        index += line_count


def _iter_candidate_lines(text_lines: Sequence[str], start: int, names_image: Callable[[str], bool]) -> Iterator[str]:
    """Yield the lines that the record at index `start` may span. An unbalanced quote then harms no other."""
    window, image_count = text_lines[start : start + MAX_IMAGE_RECORD_LINES], 0
    for offset, text_line in enumerate(window):
        image_count += names_image(text_line)
        if image_count > 1 or (offset == MAX_RECORD_LINES and not any(map(names_image, window))):
            return
        yield text_line


def _uses_quoting(text_lines: Sequence[str]) -> bool:
    """Return whether the quotation marks that start cells of this TSV are quoting, rather than part of the text.

    They are quoting if every such cell is well-formed, and the file contains evidence that a CSV writer quoted it.
    """
    # A line with extra tabs may have one inside a quoted cell, so it is excluded.
    tab_count = text_lines[0].count("\t") if text_lines else 0
    content = "\n".join(text_line for text_line in text_lines if text_line.count("\t") <= tab_count)
    matches = list(_QUOTED_TSV_CELL.finditer(content)) if '"' in content else []
    if not matches or any(match[1] is None for match in matches):
        return False
    if matches[0].start() == 0 and "\t" in content[matches[0].end() :][:1]:  # even the first heading or id is quoted
        return True
    if any('""' in match[1] or "\n" in match[1] for match in matches):
        return True
    # A spreadsheet quotes every cell that has a separator. Tokenized text such as IAM's has spaces inside its marks.
    unquoted_content = _QUOTED_TSV_CELL.sub("", content)
    separators = [separator for separator in ",;" if separator not in unquoted_content]
    return all(match[1][:1] != " " and any(map(match[1].__contains__, separators)) for match in matches)


def format_tsv(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Yield TSV lines that `csv`, pandas, spreadsheets and `split_records` all read as the same cells."""
    return ("\t".join(map(_format_cell, row)) + "\n" for row in rows)


def _format_cell(value: object) -> str:
    text = escape_formula(str(value).translate(_WHITESPACE_TO_SPACE))
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text
