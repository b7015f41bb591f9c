"""A system's errors by edit type, by confusion, by writer, and by whether a word is in the vocabulary."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from hmmhtr.common.tables import Cell, Table
from hmmhtr.evaluation.error_rates import ErrorCounts
from hmmhtr.evaluation.scoring import Evaluation

EDIT_TYPES = {"replace": "substitutions", "delete": "deletions", "insert": "insertions"}
MAX_CONFUSIONS = 20


class MarkedWord(NamedTuple):
    text: str
    is_error: bool


class MarkedPair(NamedTuple):
    reference: list[MarkedWord]
    hypothesis: list[MarkedWord]


class Breakdown(NamedTuple):
    edit_counts: dict[str, Counter[str]]  # by unit ("character" or "word"), then by edit type
    confusions: dict[str, Counter[tuple[str, str]]]  # by unit, then by reference and hypothesis
    writers: dict[str, ErrorCounts]
    word_counts: Counter[tuple[bool, bool]] | None  # by whether a word is in the vocabulary, and whether it is correct

    def to_dict(self) -> dict[str, object]:
        """Return the keys that `evaluate --json` adds."""
        result: dict[str, object] = {}
        for unit, counts in self.edit_counts.items():
            result[f"{unit}_edits"] = {edit_type: counts[edit_type] for edit_type in EDIT_TYPES.values()}
            result[f"{unit}_confusions"] = [
                [*texts, count] for texts, count in self.confusions[unit].most_common(MAX_CONFUSIONS)
            ]
        result["writers"] = {writer: errors.to_dict() for writer, errors in self.writers.items()}
        for name, word_count, correct_count in self._iter_vocabulary_counts():
            result[f"{name}_words"] = {"words": word_count, "correct": correct_count}
        return result

    def to_tables(self) -> Iterator[Table]:
        rows: list[list[Cell]] = [
            [f"{unit}s", *map(counts.__getitem__, EDIT_TYPES.values())] for unit, counts in self.edit_counts.items()
        ]
        yield Table(["edits", *EDIT_TYPES.values()], rows)
        if counts := list(self._iter_vocabulary_counts()):
            yield Table(
                ["words", "count", "correct"],
                [
                    [name, word_count, f"{correct_count / max(word_count, 1):.1%}"]
                    for name, word_count, correct_count in counts
                ],
            )
        for unit, confusions in self.confusions.items():
            rows = [[*map(repr, texts), count] for texts, count in confusions.most_common(MAX_CONFUSIONS)]
            yield Table([unit, "recognized as", "count"], rows)
        if writers := sorted(self.writers.items(), key=lambda item: -item[1].cer):
            rows = [[name, errors.line_count, f"{errors.cer:.2%}", f"{errors.wer:.2%}"] for name, errors in writers]
            yield Table(["writer", "lines", "CER", "WER"], rows)

    def _iter_vocabulary_counts(self) -> Iterator[tuple[str, int, int]]:
        if (counts := self.word_counts) is not None:
            for name, is_in_vocabulary in ("known", True), ("unknown", False):
                correct_count = counts[is_in_vocabulary, True]
                yield name, correct_count + counts[is_in_vocabulary, False], correct_count


def compute_breakdown(evaluation: Evaluation, is_in_vocabulary: Callable[[str], bool] | None = None) -> Breakdown:
    edit_counts = defaultdict[str, Counter[str]](Counter)
    confusions = defaultdict[str, Counter[tuple[str, str]]](Counter)
    for unit, split_text in ("character", list), ("word", str.split):
        unit_edits, unit_confusions = edit_counts[unit], confusions[unit]
        for pair in evaluation.pairs:
            reference, hypothesis = split_text(pair.reference), split_text(pair.hypothesis)
            for edit in Levenshtein.editops(reference, hypothesis):
                unit_edits[EDIT_TYPES[edit.tag]] += 1
                expected = "" if edit.tag == "insert" else reference[edit.src_pos]
                actual = "" if edit.tag == "delete" else hypothesis[edit.dest_pos]
                unit_confusions[expected, actual] += 1

    errors_by_writer = defaultdict(list)
    for pair in evaluation.pairs:
        if pair.line.writer:
            errors_by_writer[pair.line.writer].append(pair.errors)
    writers = {writer: ErrorCounts.sum(errors) for writer, errors in errors_by_writer.items()}

    word_counts = None
    if is_in_vocabulary:
        marked_pairs = (mark_word_errors(pair.reference.split(), pair.hypothesis.split()) for pair in evaluation.pairs)
        word_counts = Counter(
            (is_in_vocabulary(word.text), not word.is_error) for pair in marked_pairs for word in pair.reference
        )
    return Breakdown(edit_counts, confusions, writers, word_counts)


def mark_word_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> MarkedPair:
    """Return the words of `reference` and `hypothesis`, each with whether an edit affects it."""
    edits = Levenshtein.editops(reference, hypothesis)
    reference_errors = {edit.src_pos for edit in edits if edit.tag != "insert"}
    hypothesis_errors = {edit.dest_pos for edit in edits if edit.tag != "delete"}
    return MarkedPair(
        [MarkedWord(word, index in reference_errors) for index, word in enumerate(reference)],
        [MarkedWord(word, index in hypothesis_errors) for index, word in enumerate(hypothesis)],
    )
