"""Parsing the ARPA back-off n-gram format, in the dialects of the common toolkits."""

import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .ngrams import MAX_COST, UNKNOWN_TOKEN, NgramList, NgramModel, build_vocabulary

LN_10 = np.log(10)
MAX_NGRAMS = 500_000_000

NumberedLines = Iterator[tuple[int, str]]


class ArpaError(ValueError):
    """The text is not a valid ARPA model. The message includes the line number, if there is one."""


class _Heading(NamedTuple):
    line_number: int
    text: str


def parse_arpa(text_lines: Iterable[str]) -> NgramModel:
    """Parse the lines of an ARPA file. Raise ArpaError if they are malformed."""
    lines = enumerate(text_lines, 1)
    _skip_preamble(lines)
    declared_counts, (line_number, heading) = _parse_header(lines)
    file_ids: dict[str, int] = {}
    ngram_lists: list[NgramList] = []
    for order, count in enumerate(declared_counts, 1):
        if heading != f"\\{order}-grams:":
            if count == 0:
                ngram_lists.append(NgramList(np.zeros((0, order), int), np.zeros(0), np.zeros(0)))
                continue
            raise ArpaError(f"line {line_number}: expected \\{order}-grams: but found {heading}")
        ngrams, (line_number, heading) = _parse_section(lines, order, file_ids)
        if len(ngrams.cost) != count:
            raise ArpaError(
                f"line {line_number}: the header declares {count} {order}-grams, but the section has {len(ngrams.cost)}"
            )
        ngram_lists.append(ngrams)
    if heading != "\\end\\":
        raise ArpaError(f"line {line_number}: expected \\end\\ but found {heading}")
    while ngram_lists and not len(ngram_lists[-1].cost):  # an empty order below the highest stays
        ngram_lists.pop()
    if not ngram_lists:
        raise ArpaError(f"line {line_number}: the model is empty")
    ngram_lists[-1].backoff[:] = 0  # an n-gram of the highest order is never a context

    normalized_words = [UNKNOWN_TOKEN if word == "<UNK>" else unicodedata.normalize("NFC", word) for word in file_ids]
    vocabulary = build_vocabulary(normalized_words)
    token_ids = {word: index for index, word in enumerate(vocabulary)}
    id_map = np.array([token_ids[word] for word in normalized_words], np.int32)
    ngram_lists = [ngrams._replace(tokens=id_map[ngrams.tokens]) for ngrams in ngram_lists]
    return NgramModel.from_ngram_lists(vocabulary, ngram_lists)


def _skip_preamble(lines: NumberedLines) -> None:
    """Consume `lines` up to the start of the header."""
    for line_number, line in lines:
        if line.strip() == "\\data\\":
            return
        if line.split()[:1] in (["iARPA"], ["qARPA"], ["qiARPA"]):  # these look alike, but hold other quantities
            raise ArpaError(
                f"line {line_number}: this is IRSTLM's {line.split()[0]} format, whose numbers are not ARPA "
                "probabilities; convert it with `compile-lm --text=yes`"
            )
    raise ArpaError("there is no \\data\\ line, so this is not an ARPA file")


def _parse_header(lines: NumberedLines) -> tuple[list[int], _Heading]:
    """Return the declared n-gram count of each order, and the heading that follows the header."""
    counts: list[int] = []
    for line_number, line in lines:
        if line.lstrip().startswith("\\"):
            return counts, _Heading(line_number, line.strip())
        if line.strip():
            match = re.fullmatch(r"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,99})\s*", line)
            if not match or int(match[1]) != len(counts) + 1:
                raise ArpaError(f"line {line_number}: expected 'ngram {len(counts) + 1}=COUNT'")
            counts.append(int(match[2]))
            if sum(counts) > MAX_NGRAMS:
                raise ArpaError(
                    f"line {line_number}: {sum(counts):,} n-grams exceed the limit of {MAX_NGRAMS:,}; prune the model"
                )
    raise ArpaError("the file ends inside its header")


def _parse_section(lines: NumberedLines, order: int, file_ids: dict[str, int]) -> tuple[NgramList, _Heading]:
    """Return the n-grams of `order` up to the next heading, and that heading. Add unigrams to `file_ids`."""
    tokens, log_values = array("i"), array("d")
    line_number = 0
    for line_number, line in lines:
        # str.split() would also split at a no-break space, which can be a token.
        fields = line.strip(" \t\r\n").replace("\t", " ").split(" ")
        if "" in fields:
            fields = [field for field in fields if field]
            if not fields:
                continue
        if fields[0][0] == "\\":
            costs = np.clip(-LN_10 * np.array(log_values).reshape(-1, 2), -MAX_COST, MAX_COST)
            ngrams = NgramList(np.array(tokens, np.int32).reshape(-1, order), costs[:, 0], costs[:, 1])
            return ngrams, _Heading(line_number, fields[0])
        try:
            log_probability = float(fields[0])
            backoff = float(fields.pop()) if len(fields) == order + 2 else 0.0
            if len(fields) != order + 1 or not log_probability < 1e-3 or backoff != backoff:
                raise ValueError
            if order == 1:
                file_ids.setdefault(fields[1], len(file_ids))
            tokens.extend(map(file_ids.__getitem__, fields[1:]))
            log_values.extend((log_probability, backoff))
        except KeyError as word:
            raise ArpaError(f"line {line_number}: {word} is not among the 1-grams") from None
        except ValueError:
            expected = f"a log probability, {order} token(s) and an optional back-off weight"
            raise ArpaError(f"line {line_number}: expected {expected}") from None
    raise ArpaError(f"line {line_number}: the file is truncated: \\end\\ is missing")
