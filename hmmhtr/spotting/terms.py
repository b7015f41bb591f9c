"""Index terms: the parts of words between punctuation marks, without case."""

import unicodedata
from functools import lru_cache

from hmmhtr.lm.tokenization import is_punctuation


def extract_terms(text: str, *, match_case: bool = False) -> list[str]:
    """Return the index terms of `text`. Punctuation separates terms, so that "homme" matches "l'homme"."""
    folded_text = text if match_case else unicodedata.normalize("NFC", text.casefold())
    return [term for word in folded_text.split() for term in _split_at_punctuation(word)]


@lru_cache(maxsize=1 << 16)
def _split_at_punctuation(word: str) -> list[str]:
    return "".join(" " if is_punctuation(symbol) else symbol for symbol in word).split()
