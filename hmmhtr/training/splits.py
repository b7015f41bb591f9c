"""The training, validation and test lines of an experiment, as disjoint sets."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hmmhtr.corpus.directory_reader import CorpusOptions
from hmmhtr.corpus.leakage import find_shared_lines
from hmmhtr.corpus.reader import read_lines
from hmmhtr.data.lines import Corpus, Line
from hmmhtr.data.splits import split_corpus
from hmmhtr.data.text import TextRules
from hmmhtr.errors import InputError, format_truncated_list

VALIDATION_FRACTION = 0.1
MAX_HELD_OUT_LINES = 500

logger = logging.getLogger(__name__)


class Splits(NamedTuple):
    training: Corpus
    validation: Corpus | None = None
    test: Corpus | None = None
    unlabeled: Corpus | None = None  # for self-training; any transcripts in it are ignored

    def to_dict(self) -> dict[str, Corpus]:
        """Return the splits that exist, other than `unlabeled`, by their names in output files."""
        return {
            name: corpus for name, corpus in zip(("train", "val", "test"), self, strict=False) if corpus is not None
        }

    def list_files(self) -> list[Path]:
        return [path for corpus in filter(None, self) for path in corpus.iter_files()]


def read_splits(
    training_data: Sequence[Path],
    evaluation_data: tuple[Path | None, Path | None],
    id_lists: tuple[Path | None, Path | None, Path | None],
    options: CorpusOptions,
) -> Splits:
    """Read the three splits. An id list without data of its own moves its lines out of `training_data`."""
    training = read_lines(training_data, options, id_lists[0])
    if not id_lists[0]:
        _check_test_directories(training_data, training, evaluation_data)
    evaluation_corpora, evaluation_ids = [], set[str]()
    for path, id_list in zip(evaluation_data, id_lists[1:], strict=True):
        corpus = read_lines(path or training_data, options, id_list) if path or id_list else None
        evaluation_corpora.append(corpus)
        if corpus and id_list and (path is None or [path] == training_data):
            evaluation_ids.update(line.id for line in corpus)
    shared_lines = [line for line in training if line.id in evaluation_ids]
    reason = "it is listed for evaluation too" if id_lists[0] else None
    return Splits(_remove_lines(training, shared_lines, reason), *evaluation_corpora)


def _check_test_directories(
    training_data: Sequence[Path], training: Corpus, evaluation_data: Iterable[Path | None]
) -> None:
    """Refuse to train on the directory `test` of a data set that also has `train`, unless it is evaluation data."""
    evaluation_paths = [path.resolve() for path in evaluation_data if path]
    for directory in (path for path in training_data if (path / "train").is_dir()):
        test_directory = (directory / "test").resolve()
        if not any(path.is_relative_to(test_directory) for path in evaluation_paths) and any(
            line.source and line.source.resolve().is_relative_to(test_directory) for line in training
        ):
            raise InputError(
                f"{directory / 'test'} would be trained on. Pass it as --test, or name the directories to train on, "
                f"such as {directory / 'train'}."
            )


def separate_splits(splits: Splits, seed: int) -> Splits:
    """Return disjoint splits. Test lines have priority, then validation lines, which are held out if there are none."""
    training, validation, test, unlabeled = splits
    if validation is None:
        training, validation = _hold_out_validation(remove_evaluation_lines(training, test or []), seed)
    training = remove_evaluation_lines(training, [*validation, *(test or [])])
    # If validation and test are the same lines, both are kept, and the test results are marked as tuned on.
    shared_lines = find_shared_lines(validation, test) if test else []
    if shared_lines and len(shared_lines) == len(validation):
        logger.warning("All validation lines are also test lines, so tuning on them makes the test figures optimistic.")
    elif shared_lines:
        logger.warning("%d validation lines are also test lines, and are left out of validation.", len(shared_lines))
        validation = _remove_lines(validation, shared_lines, "it is also a test line")
    if unlabeled is not None:
        transcribed_lines = [line for line in training if line.text]
        unlabeled = _prepare_unlabeled(unlabeled, [*transcribed_lines, *validation, *(test or [])])
    return Splits(training, validation, test, unlabeled)


def _prepare_unlabeled(corpus: Corpus, other_lines: Sequence[Line]) -> Corpus:
    """Return `corpus` without its transcripts, and without `other_lines` and the bare page images that contain them."""
    shared_lines = find_shared_lines(corpus, other_lines)
    if len(shared_lines) == len(corpus):
        raise InputError("--unlabeled has no line that is not a training or evaluation line. Pass other lines.")
    if shared_lines:
        logger.info("%d unlabeled items are, or contain, training or evaluation lines: left out", len(shared_lines))
    corpus = _remove_lines(corpus, shared_lines, None)
    return replace(corpus, lines=[replace(line, text=None) for line in corpus])


def remove_evaluation_lines(training: Corpus, evaluation_lines: Sequence[Line]) -> Corpus:
    shared_lines = find_shared_lines(training, evaluation_lines) if evaluation_lines else []
    if shared_lines and len(shared_lines) == len(training):
        raise InputError(
            f"all {len(training)} training lines are also evaluation lines. "
            "Pass other lines for evaluation, or omit --val to hold some out."
        )
    if shared_lines:
        logger.warning("%d training lines are also evaluation lines, and are left out of training.", len(shared_lines))
    return _remove_lines(training, shared_lines, "it is also an evaluation line, so it was not trained on")


def is_image_missing(line: Line) -> bool:
    return line.image is None or (line.image_path is not None and not line.image_path.is_file())


def _hold_out_validation(corpus: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """Return training and validation lines. A line without a transcript or an image file is never held out."""
    eligible_lines = [line for line in corpus if line.text and not is_image_missing(line)]
    if len(eligible_lines) < 2:
        transcribed = corpus.select_transcribed(TextRules())
        missing_image_items = [
            line.to_skipped_item("its image is missing") for line in transcribed if is_image_missing(line)
        ]
        reasons = format_truncated_list([*transcribed.skipped, *missing_image_items]) or "none"
        raise InputError(f"training requires at least two transcribed lines with images. Skipped: {reasons}.")
    _, validation = split_corpus(
        Corpus(eligible_lines), [min(VALIDATION_FRACTION, MAX_HELD_OUT_LINES / len(eligible_lines))], seed=seed
    )
    return _remove_lines(corpus, validation, None), validation


def _remove_lines(corpus: Corpus, lines: Sequence[Line], reason: str | None) -> Corpus:
    """Return `corpus` without `lines`, which are listed as skipped if there is a `reason`."""
    removed_lines = set(lines)
    skipped = [line.to_skipped_item(reason) for line in lines if reason]
    return replace(
        corpus, lines=[line for line in corpus if line not in removed_lines], skipped=corpus.skipped + skipped
    )
