"""Random line breaking and hyphenation of paragraphs, so that language model training text matches transcripts.

A handwritten line can end at any position in a sentence, and sometimes inside a word.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, Self

MAX_LINE_WORDS = 24  # a text line with more words is a paragraph
MAX_HYPHENATION_DISTANCE = 20  # words by which a line is extended to reach one that can be hyphenated
HYPHENS = "-¬=‐⸗"


class Hyphenation(NamedTuple):
    hyphen: str = "-"
    rate: float = 0.0  # the fraction of lines that end inside a word

    @classmethod
    def from_transcripts(cls, transcripts: Sequence[str]) -> Self:
        """Return the most frequent line-final hyphen of `transcripts`, with its relative frequency."""
        counts = Counter(text[-1] for text in transcripts if text[-2:-1].isalpha() and text[-1] in HYPHENS)
        return next((cls(hyphen, count / len(transcripts)) for hyphen, count in counts.most_common(1)), cls())


def break_into_lines(text_lines: Sequence[str], hyphenation: Hyphenation) -> Iterator[list[str]]:
    """Yield the words of `text_lines` as lines of random length, hyphenated according to `hyphenation`.

    If paragraphs contain at most a quarter of the words, yield the words of each non-empty line of `text_lines`.
    """
    word_counts = [text_line.count(" ") + 1 for text_line in text_lines]
    if 4 * sum(count for count in word_counts if count > MAX_LINE_WORDS) <= sum(word_counts):
        yield from map(str.split, filter(None, text_lines))
        return
    unread_words, words = chain.from_iterable(map(str.split, text_lines)), list[str]()
    rng = random.Random(0)
    while words := [*words, *islice(unread_words, 2 * MAX_LINE_WORDS + MAX_HYPHENATION_DISTANCE - len(words))]:
        end = rng.randint(MAX_LINE_WORDS // 2, 2 * MAX_LINE_WORDS)
        line = words[:end]
        if rng.random() < hyphenation.rate:
            candidates = range(end, min(end + MAX_HYPHENATION_DISTANCE, len(words)))
            end = next((index for index in candidates if len(words[index]) > 5), end)
            line = words[:end]
            if end < len(words) and len(word := words[end]) > 5 and word.isalpha():
                split_index = rng.randint(2, len(word) - 3)
                line.append(word[:split_index] + hyphenation.hyphen)
                words[end] = word[split_index:]
        yield line
        del words[:end]
