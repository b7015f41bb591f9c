"""The images of an experiment with a network, checked and loaded before any training starts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from hmmhtr.corpus.paragraphs import get_paragraph_id, group_into_paragraphs
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.execution.executor import Executor
from hmmhtr.posteriors.decoder import NetworkOutputs
from hmmhtr.recognition.network_inputs import (
    ENCODER_TYPES,
    NORMALIZED_LINE_NETWORKS,
    NetworkImage,
    NetworkType,
    load_network_images,
)
from hmmhtr.recognition.preprocessing import BLANK_IMAGE
from hmmhtr.settings import Settings
from hmmhtr.training.datasets import check_images, merge_skipped, resolve_direction, resolve_frame_rate
from hmmhtr.training.splits import Splits, separate_splits

HELD_OUT_STRIDE = 10  # of the training lines, if no validation paragraph has known lines
UNPAIRED_REASON = "the lines that were detected in its image are not as many as the rows of its transcript"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageSet:
    corpus: Corpus  # the lines or the paragraphs, as they were read
    images: list[NetworkImage]
    usable_images: list[NetworkImage]  # those with ink and a transcript
    skipped: list[SkippedItem]


class NetworkDatasets(NamedTuple):
    lines: dict[str, ImageSet]  # "train", "val" and optionally "test"; for a paragraph reader, its encoder's
    paragraphs: dict[str, ImageSet]  # the same splits for a paragraph reader, and else none
    settings: Settings  # with the script's direction and the frame rate resolved

    @property
    def evaluation(self) -> dict[str, ImageSet]:
        return {name: image_set for name, image_set in (self.paragraphs or self.lines).items() if name != "train"}

    @property
    def training_texts(self) -> list[str]:
        """The text of each training line, including the rows of paragraphs whose lines are unknown."""
        lines = self.lines["train"].usable_images
        covered_items = {image.parent or image.line for image in lines}
        other_items = set(self.lines["train"].corpus) - covered_items
        paragraphs = self.paragraphs["train"].usable_images if self.paragraphs else []
        images = [*lines, *(image for image in paragraphs if image.line in other_items)]
        return [row for image in images for row in get_transcript_rows(image.line, self.settings)]

    @property
    def skipped(self) -> list[SkippedItem]:
        """A paragraph whose lines cannot be detected is still used as a whole."""
        items = merge_skipped(*(item.skipped for item in (*self.lines.values(), *self.paragraphs.values())))
        return [item for item in items if not (self.paragraphs and item.reason == UNPAIRED_REASON)]


# Trains a BLSTM for a number of epochs, and returns the function that applies it.
type BlstmTrainer = Callable[[NetworkDatasets, int, Executor], Callable[[Corpus], NetworkOutputs]]


def prepare_network_datasets(
    network_type: NetworkType, splits: Splits, settings: Settings, executor: Executor
) -> NetworkDatasets:
    settings = resolve_direction(settings, splits.training)
    if network_type in ENCODER_TYPES and splits.validation is None:
        splits = _hold_out_paragraphs(splits, settings.seed)
    corpora = separate_splits(splits, settings.seed).to_dict()
    if network_type in NORMALIZED_LINE_NETWORKS:
        settings = resolve_frame_rate(settings, corpora["train"], executor)
    datasets = NetworkDatasets({}, {}, settings)
    for name, corpus in corpora.items():
        if name != "train":
            check_images(name, corpus.select_transcribed(settings))
        if network_type in ENCODER_TYPES:
            paragraphs = group_into_paragraphs(corpus)
            datasets.paragraphs[name] = _load_image_set(network_type, name, paragraphs, settings, executor)
        if network_type not in ENCODER_TYPES or name != "test":
            line_network_type = ENCODER_TYPES.get(network_type, network_type)
            datasets.lines[name] = _load_image_set(line_network_type, name, corpus, settings, executor)
    return _require_usable_images(datasets)


def _hold_out_paragraphs(splits: Splits, seed: int) -> Splits:
    held_out = separate_splits(Splits(group_into_paragraphs(splits.training)), seed).to_dict()["val"]
    held_out_ids, lines = {paragraph.id for paragraph in held_out}, splits.training
    training = replace(lines, lines=[line for line in lines if get_paragraph_id(line) not in held_out_ids])
    validation = Corpus([line for line in lines if get_paragraph_id(line) in held_out_ids])
    return splits._replace(training=training, validation=validation)


def _require_usable_images(datasets: NetworkDatasets) -> NetworkDatasets:
    """A paragraph reader needs no training paragraph, which it can stack from lines, and no validation line."""
    training = datasets.lines["train"]
    for name, image_set in ({"train": training} | datasets.evaluation).items():
        if not image_set.usable_images:
            reasons = format_truncated_list(merge_skipped(image_set.skipped)) or UNPAIRED_REASON
            remedy = " Add images of single lines, or XML with lines." if UNPAIRED_REASON in reasons else ""
            unit = "paragraph" if datasets.paragraphs and name != "train" else "line"
            raise InputError(f"no {name} {unit} can be used: {reasons}.{remedy}")
    if not datasets.lines["val"].usable_images:
        images = training.usable_images
        datasets.lines["val"] = replace(datasets.lines["val"], usable_images=images[::HELD_OUT_STRIDE])
        remaining_images = [image for index, image in enumerate(images) if index % HELD_OUT_STRIDE]
        datasets.lines["train"] = replace(training, usable_images=remaining_images or images)
    return datasets


def get_transcript_rows(line: Line, settings: Settings) -> list[str]:
    """Return the text of each row of a line or a paragraph, after the rules' replacements."""
    return list(filter(None, map(settings.apply_replacements, line.transcript_rows or [line.text or ""])))


def _load_image_set(
    network_type: NetworkType, name: str, corpus: Corpus, settings: Settings, executor: Executor
) -> ImageSet:
    transcribed = corpus.select_transcribed(settings)
    transcribed_ids = {line.id for line in transcribed}
    lines = [line for line in corpus if name != "train" or line.id in transcribed_ids]
    images = load_network_images(network_type, lines, settings, executor)
    usable_images, skipped = [], list(transcribed.skipped)
    for image in images:
        if (item := image.parent or image.line).id not in transcribed_ids:
            continue
        if image.line.text is None:
            skipped += [item.to_skipped_item(UNPAIRED_REASON)] if name == "train" else []
        elif image.ink is None:
            skipped.append(image.line.to_skipped_item(image.problem or BLANK_IMAGE))
        elif not get_transcript_rows(image.line, settings):
            skipped += [image.line.to_skipped_item("its transcript is empty")] if name == "train" else []
        else:
            usable_images.append(image)
    unit = "paragraph" if network_type in ENCODER_TYPES else "line"
    logger.info("%s: %s usable %ss", name, f"{len(usable_images):,}", unit)
    return ImageSet(corpus, images, usable_images, skipped)
