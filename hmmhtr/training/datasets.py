"""The lines of an experiment, checked and normalized before any training starts."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from hmmhtr.corpus.fingerprints import hash_lines
from hmmhtr.data.bidi import is_right_to_left
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.decoding.tuning import subsample_evenly
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.execution.executor import Executor
from hmmhtr.features.front_end import MAX_FRAMES_PER_STROKE
from hmmhtr.lm.tokenization import split_symbols
from hmmhtr.recognition.preprocessing import PreprocessedLine, preprocess_lines
from hmmhtr.settings import Settings
from hmmhtr.training.line_batches import LineBatch, partition_round_robin
from hmmhtr.training.splits import Splits, is_image_missing, separate_splits

MAX_MISSING_FRACTION = 0.01  # of the images of an evaluation set
FRAME_RATE_LINE_COUNT = 40

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    corpus: Corpus  # as it was read
    lines: list[Line]  # those with both a usable image and a transcript, after the text rules
    batches: Sequence[LineBatch]
    skipped: list[SkippedItem]

    @property
    def texts(self) -> list[str]:
        return [line.text or "" for line in self.lines]


@dataclass(frozen=True)
class EvaluationSet:
    corpus: Corpus  # as it was read
    lines: list[PreprocessedLine]  # the transcribed ones, after the text rules
    all_lines: list[PreprocessedLine]  # one for each line of `corpus`
    skipped: list[SkippedItem]

    @property
    def texts(self) -> list[str]:
        return [preprocessed.line.text or "" for preprocessed in self.lines]


class Datasets(NamedTuple):
    training: TrainingSet
    evaluation: dict[str, EvaluationSet]  # "val", and optionally "test"
    settings: Settings  # with the script's direction and the frame rate resolved
    unlabeled: Corpus | None = None

    @property
    def validation(self) -> EvaluationSet:
        return self.evaluation["val"]

    @property
    def skipped(self) -> list[SkippedItem]:
        return merge_skipped(self.training.skipped, *(dataset.skipped for dataset in self.evaluation.values()))


def prepare_datasets(splits: Splits, settings: Settings, executor: Executor) -> Datasets:
    settings = resolve_direction(settings, splits.training)
    splits = separate_splits(splits, settings.seed)
    corpora = splits.to_dict()
    training = corpora.pop("train")
    settings = resolve_frame_rate(settings, training, executor)
    evaluation = {name: build_evaluation_set(name, corpus, settings, executor) for name, corpus in corpora.items()}
    return Datasets(build_training_set(training, settings, executor), evaluation, settings, splits.unlabeled)


def resolve_direction(settings: Settings, corpus: Corpus) -> Settings:
    if settings.direction != "auto":
        return settings
    return replace(settings, direction="rtl" if is_right_to_left(line.text or "" for line in corpus) else "ltr")


def resolve_frame_rate(settings: Settings, corpus: Corpus, executor: Executor) -> Settings:
    """Raise `frames_per_stroke` if the median line of a sample has fewer than `min_frames_per_character`."""
    if not settings.min_frames_per_character:
        return settings
    lines = subsample_evenly([line for line in corpus.select_transcribed(settings) if line.text], FRAME_RATE_LINE_COUNT)
    ratios = [
        item.normalized.ink.shape[1] / len(split_symbols(item.line.text or ""))
        for item in preprocess_lines(lines, settings, executor, "Measuring")
        if item.normalized
    ]
    if not ratios or (ratio := median(ratios)) >= settings.min_frames_per_character:
        return settings
    frame_rate = min(
        math.ceil(2 * settings.frames_per_stroke * settings.min_frames_per_character / ratio) / 2, MAX_FRAMES_PER_STROKE
    )
    logger.info("a character has only %.1f frames, so frames_per_stroke is raised to %g", ratio, frame_rate)
    return settings.with_changes({"frames_per_stroke": frame_rate})


def build_training_set(corpus: Corpus, settings: Settings, executor: Executor) -> TrainingSet:
    transcribed = corpus.select_transcribed(settings)
    normalization_settings = settings.to_normalization_settings()
    index_batches = partition_round_robin(transcribed)
    line_batches = [[transcribed[index] for index in indices] for indices in index_batches]
    unchecked_batches = [LineBatch(lines, normalization_settings, hash_lines(lines)) for lines in line_batches]
    batches, skip_reasons = [], dict[int, str]()
    statuses = executor.map_distributed(LineBatch.check_lines, unchecked_batches, "Normalizing")
    for indices, batch, status in zip(index_batches, unchecked_batches, statuses, strict=True):
        if status.frame_count:
            batches.append(replace(batch, frame_count=status.frame_count))
        skip_reasons |= {indices[index]: reason for index, reason in status.skip_reasons.items()}
    lines = [line for index, line in enumerate(transcribed) if index not in skip_reasons]
    skipped = transcribed.skipped + [
        transcribed[index].to_skipped_item(skip_reasons[index]) for index in sorted(skip_reasons)
    ]
    _report_usable_count("train", corpus, len(lines), skipped)
    return TrainingSet(corpus, lines, batches, skipped)


def build_evaluation_set(name: str, corpus: Corpus, settings: Settings, executor: Executor) -> EvaluationSet:
    """Return every transcribed line. One that cannot be recognized is kept, and counts as deleted."""
    transcribed = corpus.select_transcribed(settings)
    check_images(name, transcribed)
    transcribed_by_id = {line.id: line for line in transcribed}
    all_lines = preprocess_lines((transcribed_by_id.get(line.id, line) for line in corpus), settings, executor)
    lines = [item for item in all_lines if item.line.id in transcribed_by_id]
    skipped = transcribed.skipped + [item.line.to_skipped_item(item.problem) for item in lines if item.problem]
    _report_usable_count(name, corpus, sum(bool(item.normalized and item.line.text) for item in lines), skipped)
    return EvaluationSet(corpus, lines, all_lines, skipped)


def check_images(name: str, corpus: Corpus) -> None:
    lines_without_image = list(filter(is_image_missing, corpus))
    if len(lines_without_image) > MAX_MISSING_FRACTION * len(corpus):
        raise InputError(
            f"{len(lines_without_image)} of the {len(corpus)} {name} lines have no image, "
            "so an error rate would be meaningless: "
            f"{format_truncated_list(line.image or line.id for line in lines_without_image)}. "
            "Restore them, or name their directory with --images."
        )


def merge_skipped(*groups: Iterable[SkippedItem]) -> list[SkippedItem]:
    return list(dict.fromkeys(item for group in groups for item in group))


def _report_usable_count(name: str, corpus: Corpus, usable_count: int, skipped: Sequence[SkippedItem]) -> None:
    line_ids = {line.id for line in corpus}
    total_count = len(corpus) + sum(bool(item.id) and item.id not in line_ids for item in corpus.skipped)
    file_count = sum(not item.id for item in corpus.skipped)
    file_note = f"; {file_count} files skipped" if file_count else ""
    logger.info("%s: %s usable lines of %s listed%s", name, f"{usable_count:,}", f"{total_count:,}", file_note)
    if not usable_count:
        reasons = format_truncated_list(skipped) or "all images are blank, or hold several lines"
        raise InputError(f"no {name} line can be used: {reasons}.")
