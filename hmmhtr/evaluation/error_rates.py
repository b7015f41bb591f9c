"""Character and word error rates (CER, WER): the summed edit distance over the summed reference length."""

from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein


class ErrorCounts(NamedTuple):
    character_errors: int = 0
    character_count: int = 0
    word_errors: int = 0
    word_count: int = 0
    line_count: int = 0

    @classmethod
    def sum(cls, counts: Iterable[ErrorCounts]) -> ErrorCounts:
        return cls(*map(sum, zip(*counts, strict=True)))

    @property
    def cer(self) -> float:
        return self.character_errors / max(self.character_count, 1)

    @property
    def wer(self) -> float:
        return self.word_errors / max(self.word_count, 1)

    @property
    def tuning_objective(self) -> float:
        """The geometric mean of both error counts, in which a relative change of either has the same weight."""
        return ((self.character_errors + 1) * (self.word_errors + 1)) ** 0.5

    def to_dict(self) -> dict[str, float]:
        """Return the counts under their keys in `results.json`."""
        return {
            "cer": self.cer,
            "wer": self.wer,
            "character_errors": self.character_errors,
            "characters": self.character_count,
            "word_errors": self.word_errors,
            "words": self.word_count,
            "lines": self.line_count,
        }


def count_errors(reference: str, hypothesis: str) -> ErrorCounts:
    """Characters are code points, spaces included. Words are separated by spaces."""
    words = reference.split()
    character_errors = Levenshtein.distance(reference, hypothesis)
    word_errors = Levenshtein.distance(words, hypothesis.split())
    return ErrorCounts(character_errors, len(reference), word_errors, len(words), 1)
