"""HTK master label files (MLF)."""

import re
from collections.abc import Iterator
from pathlib import Path

from hmmhtr.common.files import read_text_lines
from hmmhtr.data.identifiers import split_id
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError
from hmmhtr.formats.transcript_tables import to_single_symbol

# IAM-OnDB's label names. Its garbage label `ga`, as for a struck-out word, maps to offline IAM's symbol `#`.
SYMBOLS = {
    "sp": " ", "pt": ".", "cm": ",", "ti": "'", "qu": '"', "mi": "-", "cl": ":", "sc": ";", "qm": "?", "ex": "!",
    "lb": "(", "rb": ")", "ls": "[", "rs": "]", "sl": "/", "am": "&", "pl": "+", "sr": "*", "ga": "#",
    **{f"n{digit}": str(digit) for digit in range(10)},
}  # fmt: skip
_ESCAPE_SEQUENCE = re.compile(r"((?:\\[0-3][0-7]{2})+)|\\(.)")


def read_labels(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    """Yield each name and text. An entry is a quoted name, a row per label with optional times, and a full stop."""
    rows = [row.strip() for row in read_text_lines(path, encoding) if row.strip()]
    if rows[:1] != ["#!MLF!#"] or rows[-1] != ".":
        raise InputError(
            f"{path} is not a complete HTK label file, which starts with #!MLF!# and ends with a full stop."
        )
    entries = [entry.split("\n") for entry in "\n".join([*rows[1:], ""]).split("\n.\n")[:-1]]
    has_character_labels = any(row.split()[-1] == "sp" for entry in entries for row in entry) or all(
        len(row) == 1 or row in SYMBOLS for entry in entries for row in entry[1:]
    )
    for pattern, *label_rows in entries:
        label_names = [_parse_label(row, encoding) for row in label_rows]
        text = (
            "".join(SYMBOLS.get(name) or to_single_symbol(name) for name in label_names)
            if has_character_labels
            else " ".join(label_names)
        )
        yield Path(split_id(pattern.strip('"'))[-1]).stem, normalize_text(text)


def _parse_label(row: str, encoding: str) -> str:
    """Return the label of `row`, without HTK's quotes and backslash escapes (special characters, octal bytes)."""
    label = re.sub(r"^\d+\s+\d+\s+", "", row).split()[0]
    label = label[1:-1] if len(label) > 2 and label[0] == label[-1] in "'\"" else label
    return _ESCAPE_SEQUENCE.sub(
        lambda match: match[2] or bytes(int(code, 8) for code in match[1].split("\\")[1:]).decode(encoding, "replace"),
        label,
    )
