"""Language-model files: ARPA models, training text and lexicons."""

import re
from itertools import islice
from pathlib import Path

from hmmhtr.common.files import PathLike, read_text_lines
from hmmhtr.data.text import TextRules, normalize_text
from hmmhtr.errors import InputError
lazy from hmmhtr.lm.arpa import ArpaError, parse_arpa
lazy from hmmhtr.lm.ngrams import NgramModel

_SENTENCE_MARKER = re.compile(r"</?s>", re.IGNORECASE)
_MAX_HEADER_LINE = 50


def is_arpa(path: Path, encoding: str = "utf-8") -> bool:
    try:
        return any(line.strip() == "\\data\\" for line in islice(read_text_lines(path, encoding), _MAX_HEADER_LINE))
    except InputError:
        return False


def read_arpa(path: PathLike, encoding: str = "utf-8") -> NgramModel:
    try:
        return parse_arpa(read_text_lines(path, encoding))
    except ArpaError as error:
        raise InputError(f"{path}: {error}. `hmmhtr lm` makes an ARPA file from text.") from None


def read_lm_text(path: PathLike, rules: TextRules, encoding: str = "utf-8") -> list[str]:
    """Return the non-empty lines of `path` after `rules`. The sentence markers <s> and </s> count as line breaks."""
    sentences = (sentence for line in read_text_lines(path, encoding) for sentence in _split_sentences(line))
    text_lines = [text for sentence in sentences if (text := rules.apply_rules(normalize_text(sentence)))]
    if not text_lines:
        raise InputError(f"{path} holds no text.")
    if "\\data\\" in text_lines[:_MAX_HEADER_LINE]:
        raise InputError(f"{path} is an ARPA model, not text. Pass it with --lm.")
    return text_lines


def read_lexicon(path: PathLike, encoding: str = "utf-8") -> set[str]:
    """Return the words of `path`. Text after a tab, such as a count, is ignored."""
    words = {word for entry in read_list_entries(path, encoding) for word in entry.split()}
    if not words:
        raise InputError(f"{path} holds no words.")
    return words


def read_list_entries(path: PathLike, encoding: str = "utf-8") -> set[str]:
    """Return each line of `path` up to its first tab."""
    return {normalize_text(line.strip().partition("\t")[0]) for line in read_text_lines(path, encoding)}


def _split_sentences(text_line: str) -> list[str]:
    return _SENTENCE_MARKER.split(text_line) if "<" in text_line else [text_line]
