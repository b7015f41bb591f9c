"""Unicode normalization of all text, and user-defined replacement and filter rules."""

import re
import unicodedata
from dataclasses import dataclass

from hmmhtr.errors import InputError

# Byte-order and direction marks, and the control characters that XML does not allow.
_INVISIBLE_CHARACTERS = re.compile("[\ufeff\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069\x00-\x08\x0e-\x1b\ufffe\uffff]")


def normalize_text(text: str) -> str:
    """Return `text` in NFC, without invisible characters and with single spaces between words."""
    if text.isascii() and text.isprintable() and "  " not in text:  # the usual case, several times as fast
        return text.strip()
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE_CHARACTERS.sub("", text)).split())


def split_rows(text: str) -> tuple[str, ...]:
    """Return the normalized rows of `text` that are not empty, or nothing unless there are several."""
    rows = tuple(filter(None, map(normalize_text, text.split("\n")))) if "\n" in text else ()
    return rows if len(rows) > 1 else ()


def remove_marks(text: str) -> str:
    """Return `text` without the non-spacing marks of its canonical decomposition, such as accents and vowel signs."""
    return "".join(symbol for symbol in unicodedata.normalize("NFD", text) if unicodedata.category(symbol) != "Mn")


@dataclass(frozen=True)
class TextRules:
    """Rules that remove editorial markup from transcripts. The patterns of both fields are regular expressions."""

    replace: tuple[tuple[str, str], ...] = ()
    drop_lines: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for pattern, replacement in (*self.replace, *((pattern, "") for pattern in self.drop_lines)):
            try:
                re.sub(pattern, replacement, "")
            except (re.error, IndexError) as error:
                raise InputError(f"the rule {pattern!r} is not a valid regular expression: {error}.") from None

    def apply_rules(self, text: str) -> str | None:
        """Return `text` with the replacements applied, or None if it matches a pattern in `drop_lines`."""
        if any(re.search(unicodedata.normalize("NFC", pattern), text) for pattern in self.drop_lines):
            return None
        return self.apply_replacements(text)

    def apply_replacements(self, text: str) -> str:
        for pattern, replacement in self.replace:
            text = normalize_text(re.sub(unicodedata.normalize("NFC", pattern), replacement, text))
        return text
