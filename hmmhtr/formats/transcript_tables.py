"""Transcript tables without a header: those of IAM, of the IAM historical databases, and of PyLaia and Kaldi."""

import re
from collections.abc import Callable, Iterable, Sequence

from hmmhtr.data.identifiers import has_image_suffix
from hmmhtr.formats.columns import Row

# Symbols of the IAM historical databases: Saint Gall, Washington and Parzival.
NAMED_SYMBOLS = {
    "pt": ".", "et": "&", "s_pt": ".", "s_cm": ",", "s_mi": "-", "s_sq": ";", "s_qo": ":", "s_qt": "'",
    "s_et": "&", "s_bl": "(", "s_br": ")", "s_lb": "£", "s_s": "s",
}  # fmt: skip
SPACE_SYMBOLS = ("<space>", "<SPACE>", "<sp>")

_IAM_ROW = re.compile(r"(\S+) (?:ok|err)(?: -?\d+){5} \S+ (.*)")  # words.txt has a tag as its eighth field
_SPELLED_ROW = re.compile(r"(\S+) +([^\s|-]+(?:[|-][^\s|-]+)*)(?: +\S+)? *")


def parse_database_table(text_lines: Sequence[str]) -> list[Row] | None:
    """Return the rows of a table of IAM or of its historical databases; None for any other layout."""
    numbered_lines = _enumerate_content_lines(text_lines)
    if _is_majority(_IAM_ROW.fullmatch(text_line) for text_line in numbered_lines.values()):
        return [_parse_iam_row(*item) for item in numbered_lines.items()]
    if _is_majority(map(_is_spelled_row, numbered_lines.values())):
        return [_parse_spelled_row(*item) for item in numbered_lines.items()]
    return None


def parse_id_table(text_lines: Sequence[str], is_line_id: Callable[[str], bool]) -> list[Row] | None:
    """Return the rows of a table of an id and a text, or None if `text_lines` do not look like one."""
    rows = split_id_rows(text_lines)
    ids = [row.id or "" for row in rows]
    if not _is_majority(is_id_like(name) or is_line_id(name) for name in ids) or 2 * len(set(ids)) <= len(ids):
        return None
    has_letters = any(re.search(r"[^\d\s|-]", row.text or "") for row in rows)
    if not has_letters and not _is_majority(len((row.text or "").split()) == 1 for row in rows):
        return None  # ids alone, or columns of numbers
    texts = [row.text or "" for row in rows]
    return [row._replace(text=join_symbols(row.text or "")) for row in rows] if are_spaced_symbols(texts) else rows


def split_id_rows(text_lines: Sequence[str]) -> list[Row]:
    """Return a row for each line that is not empty or a comment, with its first field as the id."""
    fields = {number: text_line.partition(" ") for number, text_line in _enumerate_content_lines(text_lines).items()}
    return [Row(number, line_id, text=text) for number, (line_id, _, text) in fields.items()]


def is_id_like(field: str) -> bool:
    return has_image_suffix(field) or any(map(str.isdigit, field))


def are_spaced_symbols(texts: Sequence[str]) -> bool:
    """Return whether `texts` have a space between all symbols, as in "t o <space> b e"."""
    fields = [text.split() for text in texts]
    if any(field in SPACE_SYMBOLS for text_fields in fields for field in text_fields):
        return True
    are_single_characters = all(len(field) == 1 for text_fields in fields for field in text_fields)
    return are_single_characters and _is_majority(len(text_fields) > 1 for text_fields in fields)


def join_symbols(text: str) -> str:
    return "".join(" " if name in SPACE_SYMBOLS else to_single_symbol(name) for name in text.split())


def to_single_symbol(name: str) -> str:
    """Return `name` in white brackets, which mark it as one symbol, unless it is one letter or already has them."""
    is_one_letter = sum(map(str.isalnum, name)) <= 1 and "<" not in name[:-1]
    return name if is_one_letter or name.startswith("⟬") else f"⟬{name}⟭"


def _enumerate_content_lines(text_lines: Sequence[str]) -> dict[int, str]:
    return {
        number: " ".join(line.split()) for number, line in enumerate(text_lines, 1) if line.strip() and line[0] != "#"
    }


def _is_majority(values: Iterable[object]) -> bool:
    flags = list(map(bool, values))
    return 2 * sum(flags) > len(flags)


def _parse_iam_row(line_number: int, text_line: str) -> Row:
    match = _IAM_ROW.fullmatch(text_line)
    if not match:
        message = f"row {line_number} is not: id, ok or err, six fields, text"
        return Row(line_number, text_line.split()[0], error_message=message)
    form_id = "-".join(match[1].split("-")[:2])
    return Row(line_number, match[1], text=match[2].replace("|", " "), page=form_id, provenance="human")


def _is_spelled_row(text_line: str) -> bool:
    match = _SPELLED_ROW.fullmatch(text_line)
    symbols = re.split(r"[|-]", match[2]) if match else []
    return len(symbols) > 1 and 2 * sum(len(symbol) == 1 or symbol[:2] == "s_" for symbol in symbols) >= len(symbols)


def _parse_spelled_row(line_number: int, text_line: str) -> Row:
    match = _SPELLED_ROW.fullmatch(text_line)
    if not match:
        message = f"row {line_number} is not: id, then words spelled as i-n|s-e"
        return Row(line_number, text_line.split()[0], error_message=message)
    words = ("".join(map(_decode_symbol, word.split("-"))) for word in match[2].split("|"))
    return Row(
        line_number, match[1], text=" ".join(words), page=match[1].rpartition("-")[0] or None, provenance="human"
    )


def _decode_symbol(name: str) -> str:
    return name[2:] if re.fullmatch(r"s_\d", name) else to_single_symbol(NAMED_SYMBOLS.get(name, name))
