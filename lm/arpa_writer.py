"""Writing a model in the strict form of the ARPA format. A kernel formats the rows, of which there are millions."""

from collections.abc import Iterator

import numpy as np

from .jit import inlined, kernel
from .ngrams import NgramModel

NGRAMS_PER_CHUNK = 10_000
LN_10 = np.log(10)
DECIMAL_COUNT = 7
MAX_NUMBER_LENGTH = 16  # bytes, with the separator; costs are below `trie.MAX_VALID_COST`
TAB, NEWLINE, SPACE, MINUS, POINT, ZERO = b"\t\n -.0"


def format_arpa(model: NgramModel) -> Iterator[str]:
    """Yield the ARPA file of `model` in chunks, each of which ends with a newline."""
    yield "\\data\\\n"
    yield from (f"ngram {order}={count}\n" for order, count in enumerate(model.ngram_counts, 1))
    words = [word.encode() for word in model.vocabulary]
    word_bytes, word_lengths = np.frombuffer(b"".join(words), np.uint8), np.array(list(map(len, words)))
    word_offsets = np.append(0, np.cumsum(word_lengths))
    for order, ngrams in enumerate(model.iterate_ngram_lists(), 1):
        yield f"\n\\{order}-grams:\n"
        for start in range(0, len(ngrams.cost), NGRAMS_PER_CHUNK):
            tokens, costs, backoffs = (array[start : start + NGRAMS_PER_CHUNK] for array in ngrams)
            output = np.empty(word_lengths[tokens].sum() + len(tokens) * (order + 2 * MAX_NUMBER_LENGTH), np.uint8)
            length = _write_rows(word_bytes, word_offsets, tokens, costs, backoffs, order < model.order, output)
            yield str(output[:length].data, "utf-8")
    yield "\n\\end\\\n"


@kernel
def _write_rows(
    word_bytes: np.ndarray,
    word_offsets: np.ndarray,
    tokens: np.ndarray,
    costs: np.ndarray,
    backoffs: np.ndarray,
    has_backoffs: bool,
    output: np.ndarray,
) -> int:
    """Write a row for each n-gram to the bytes `output`, and return their number.

    word_bytes, word_offsets: token k is word_bytes[word_offsets[k] : word_offsets[k + 1]], in UTF-8.
    tokens: (n-grams, order) token ids.
    costs, backoffs: (n-grams,) negative natural logarithms. The latter are written only if `has_backoffs`.
    """
    length = 0
    for row in range(len(tokens)):
        length = _write_decimal(-costs[row] / LN_10, output, length)
        for column in range(tokens.shape[1]):
            output[length] = SPACE if column else TAB
            length += 1
            for byte in word_bytes[word_offsets[tokens[row, column]] : word_offsets[tokens[row, column] + 1]]:
                output[np.uint64(length)] = byte
                length += 1
        if has_backoffs:
            output[length] = TAB
            length = _write_decimal(-backoffs[row] / LN_10, output, length + 1)
        output[length] = NEWLINE
        length += 1
    return length


@inlined
def _write_decimal(value: float, output: np.ndarray, start: int) -> int:
    """Write `value` with DECIMAL_COUNT decimals to `output` from index `start` on, and return the index after it."""
    digits = np.uint64(abs(value) * 10**DECIMAL_COUNT + 0.5)
    output[start] = MINUS
    start += bool(value < 0 and digits > 0)
    point_index = start + 1
    while digits >= 10 ** (DECIMAL_COUNT + point_index - start):
        point_index += 1
    output[point_index] = POINT
    for index in range(point_index + DECIMAL_COUNT, start - 1, -1):
        if index != point_index:
            output[index] = ZERO + np.uint8(digits % np.uint64(10))
            digits //= np.uint64(10)
    return point_index + DECIMAL_COUNT + 1
