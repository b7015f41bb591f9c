"""Right-to-left scripts. Text is stored in logical order; the models process it in *scan order*, from right to left.

Scan order is the reverse of the display order of the Unicode bidirectional algorithm (UAX #9). Its rule L3 displays a
combining mark to the right of its base letter, so the mark comes first in scan order. kraken omits that rule, which
`marks_follow_base` emulates.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from bidi import get_display

_NAMED_SYMBOL = re.compile(r"⟬[^⟬⟭\s]+⟭")
_FIRST_PLACEHOLDER = 0x10C00  # Old Turkic: right-to-left letters that replace named symbols during reordering


def is_right_to_left(texts: Iterable[str]) -> bool:
    class_counts = Counter(unicodedata.bidirectional(character) for text in texts for character in text)
    return class_counts["R"] + class_counts["AL"] > class_counts["L"]


def to_scan_order(text: str, *, marks_follow_base: bool = False) -> str:
    """Return `text` in scan order: runs of digits and Latin letters are reversed."""
    scanned = _reorder_text(text, reverse_input=False)
    return _reverse_clusters(scanned, "M+R") if marks_follow_base else scanned


def to_logical_order(scanned: str, *, marks_follow_base: bool = False) -> str:
    """Return a text whose scan order is `scanned`. Where several texts match, return the most common form."""
    if marks_follow_base:
        scanned = _reverse_clusters(scanned, "RM+")
    candidates = [_reorder_text(scanned, reverse_input=True), to_scan_order(scanned)]
    return next((text for text in candidates if to_scan_order(text) == scanned), candidates[0])


def detect_marks_follow_base(scanned_texts: Iterable[str]) -> bool | None:
    """Return whether more words in scan order end with a combining mark than start with one; None for a tie."""
    words = [_classify_characters(word) for text in scanned_texts for word in text.split()]
    count_difference = sum(word.endswith("M") - word.startswith("M") for word in words)
    return count_difference > 0 if count_difference else None


def map_scan_indices(logical: Sequence[str], scanned: Sequence[str]) -> list[int]:
    """Return the index in `scanned` of each symbol of `logical`.

    Scan order reverses disjoint segments in place: left-to-right runs, and letters with their combining marks.
    """

    def get_comparison_key(symbol: str) -> str:
        return "(" if len(symbol) == 1 and unicodedata.mirrored(symbol) else symbol

    logical_keys, scanned_keys = list(map(get_comparison_key, logical)), list(map(get_comparison_key, scanned))
    indices: list[int] = []
    while (start := len(indices)) < len(logical):
        end_indices = list(range(start + 1, len(logical) + 1))
        if unicodedata.bidirectional(logical[start][0]) in ("L", "EN", "AN"):  # prefer the longest run
            run_end = next(
                (end - 1 for end in end_indices if _classify_characters(logical[end - 1][0]) == "R"), len(logical)
            )
            end_indices = end_indices[: run_end - start][::-1]
        end = next((end for end in end_indices if scanned_keys[start:end] == logical_keys[start:end][::-1]), start + 1)
        indices += range(end - 1, start - 1, -1)
    return indices


def _reorder_text(text: str, *, reverse_input: bool) -> str:
    """Apply the bidirectional algorithm, and reverse either its input or its output. Named symbols are atomic."""
    placeholders = {
        name: chr(_FIRST_PLACEHOLDER + index) for index, name in enumerate(set(_NAMED_SYMBOL.findall(text)))
    }
    text = _NAMED_SYMBOL.sub(lambda match: placeholders[match[0]], text)
    text = get_display(text[::-1], base_dir="R") if reverse_input else get_display(text, base_dir="R")[::-1]
    return text.translate({ord(placeholder): name for name, placeholder in placeholders.items()})


def _classify_characters(text: str) -> str:
    """Return the class of each character: "R" for a right-to-left letter, "M" for a combining mark, else "."."""
    return "".join({"R": "R", "AL": "R", "NSM": "M"}.get(unicodedata.bidirectional(symbol), ".") for symbol in text)


def _reverse_clusters(text: str, class_pattern: str) -> str:
    """Reverse each segment of `text` whose character classes match `class_pattern`."""
    characters = list(text)
    for match in re.finditer(class_pattern, _classify_characters(text)):
        characters[match.start() : match.end()] = text[match.start() : match.end()][::-1]
    return "".join(characters)
