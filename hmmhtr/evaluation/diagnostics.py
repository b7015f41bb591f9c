"""Diagnostics that are reported with an error rate. Each check yields a sentence for each finding."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from hmmhtr.data.lines import Corpus, Line
from hmmhtr.data.provenance import MACHINE_TEXT_REASON
from hmmhtr.errors import format_truncated_list
from hmmhtr.evaluation.scoring import Evaluation
from hmmhtr.lm.tokenization import is_punctuation

MIN_EXPECTED_COUNT = 20  # expected occurrences of a training character, from which its absence is reported
MIN_DISTINCTIVE_LENGTH = 5  # words; shorter lines recur by chance


def format_code_points(symbols: Iterable[str]) -> list[str]:
    return [f"{symbol} (U+{ord(symbol):04X})" if len(symbol) == 1 else symbol for symbol in symbols]


def check_skipped_lines(corpus: Corpus) -> Iterator[str]:
    line_ids = {line.id for line in corpus}
    if unscored_items := [item for item in corpus.skipped if item.id not in line_ids]:
        details = format_truncated_list(unscored_items)
        yield f"{len(unscored_items)} of its lines or files are not in the score: {details}."


def check_machine_references(evaluation: Evaluation) -> Iterator[str]:
    if count := sum(item.reason == MACHINE_TEXT_REASON for item in evaluation.skipped):
        yield (
            f"{count} reference lines hold unedited machine text, and are not in the score. "
            "If a person has checked them, `hmmhtr convert --verified` makes them transcripts."
        )


def check_punctuation_spacing(evaluation: Evaluation) -> Iterator[str]:
    errors = evaluation.count_errors_with("split-punctuation")
    if errors.word_errors < 0.75 * evaluation.errors.word_errors - 2:
        yield (
            "Many errors are only in the spaces around punctuation. "
            f"With --convention split-punctuation the WER is {errors.wer:.2%}."
        )


def check_character_coverage(
    evaluation: Evaluation, transcripts: Sequence[str], known_symbols: Iterable[str] = ()
) -> Iterator[str]:
    """`known_symbols` have a model even if `transcripts` lack them."""
    training_counts = Counter("".join(transcripts))
    reference_counts = Counter("".join(pair.reference for pair in evaluation.pairs))
    if unseen_symbols := sorted(reference_counts.keys() - training_counts.keys() - set(known_symbols)):
        symbol_list = format_truncated_list(format_code_points(unseen_symbols), 50)
        yield f"Not in training: {symbol_list}. Their lines are scored."
    size_ratio = reference_counts.total() / max(training_counts.total(), 1)
    expected_symbols = (symbol for symbol, count in training_counts.items() if count * size_ratio >= MIN_EXPECTED_COUNT)
    if absent_symbols := sorted(symbol for symbol in expected_symbols if not reference_counts[symbol]):
        suggested_option = (
            "--convention ignore-punctuation" if all(map(is_punctuation, absent_symbols)) else "a `replace` rule"
        )
        yield (
            f"Common in training but absent here: {format_truncated_list(format_code_points(absent_symbols), 50)}. "
            f"If the two were transcribed differently, {suggested_option} removes the difference."
        )


def check_training_overlap(
    evaluation: Evaluation, training_lines: Sequence[Line], lm_texts: Sequence[Sequence[str]]
) -> Iterator[str]:
    writers = {pair.line.writer for pair in evaluation.pairs} - {None}
    if shared_writers := writers & {line.writer for line in training_lines}:
        yield f"{len(shared_writers)} of its {len(writers)} writers also wrote training lines."
    references = [pair.reference for pair in evaluation.pairs]
    transcripts = [line.text or "" for line in training_lines]
    for name, text_lines in [("training transcripts", transcripts), ("language-model text", list(chain(*lm_texts)))]:
        if count := _count_recurring_lines(references, text_lines):
            yield f"{count} of its {len(references)} lines also occur in the {name}."


def _count_recurring_lines(references: Sequence[str], text_lines: Sequence[str]) -> int:
    """Count the `references` that equal one of `text_lines`, or are long and occur anywhere in their running text."""
    references_by_prefix = defaultdict(list)
    for words in map(str.split, set(references)):
        if len(words) >= MIN_DISTINCTIVE_LENGTH:
            references_by_prefix[tuple(words[:MIN_DISTINCTIVE_LENGTH])].append(words)
    running_text, matches = " ".join(text_lines).split(), set(text_lines)
    prefixes = zip(*(running_text[offset:] for offset in range(MIN_DISTINCTIVE_LENGTH)), strict=False)
    for start, prefix in enumerate(prefixes):
        for words in references_by_prefix.get(prefix, ()):
            if running_text[start : start + len(words)] == words:
                matches.add(" ".join(words))
    return sum(reference in matches for reference in references if reference)
