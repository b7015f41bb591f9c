"""Detecting a toolkit's serialization in hypotheses, which would be scored as recognition errors."""

import re
from collections.abc import Iterable, Sequence

from hmmhtr.data.lines import Line
from hmmhtr.evaluation.scoring import select_hypothesis_text

MIN_HYPOTHESIS_FRACTION = 0.8
MAX_REFERENCE_FRACTION = 0.2
ARTIFACT_PATTERNS = {
    "are lists": re.compile(r"""^\[(['"].*['"]|[\d, ]+)\]$"""),
    "are enclosed in quotation marks": re.compile(r'^".*"$'),
    "end with an id in parentheses": re.compile(r"\(\S*\d\S*\)$"),
    "contain special tokens": re.compile(r"<(/?s|pad|[bes]os|ctc|blank)>|\[(PAD|CLS|SEP)\]"),
    "have a symbol in place of the space": re.compile(r"^[^\s@|_▁]+([@|_▁][^\s@|_▁]+)+$"),
}


def describe_artifact(hypotheses: Iterable[Line], references: Iterable[Line]) -> str | None:
    """Return a description of the pattern that most `hypotheses` match and few `references` do, or None."""
    hypothesis_texts = [line.text for line in map(select_hypothesis_text, hypotheses) if line.text]
    reference_texts = [line.text for line in references if line.text]

    def compute_match_fraction(pattern: re.Pattern[str], texts: Sequence[str]) -> float:
        return sum(bool(pattern.search(text)) for text in texts) / max(len(texts), 1)

    for description, pattern in ARTIFACT_PATTERNS.items():
        if (
            compute_match_fraction(pattern, hypothesis_texts) >= MIN_HYPOTHESIS_FRACTION
            and compute_match_fraction(pattern, reference_texts) <= MAX_REFERENCE_FRACTION
        ):
            return f"its texts {description}, as in {next(filter(pattern.search, hypothesis_texts))[:60]!r}"
    return None
