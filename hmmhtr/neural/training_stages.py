"""From datasets to a trained network: a stage on lines, and for a paragraph reader a second one on paragraphs."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from hmmhtr.data.bidi import to_scan_order
from hmmhtr.data.lines import Corpus
from hmmhtr.decoding.tuning import subsample_evenly
from hmmhtr.evaluation.scoring import evaluate
from hmmhtr.execution.executor import Executor
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.experiments.network_results import TrainingHistory
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.ctc import BLANK
from hmmhtr.neural.ctc_recognizer import CtcRecognizer
from hmmhtr.neural.training import TrainingTask, train_network
from hmmhtr.posteriors.decoder import NetworkOutputs
from hmmhtr.recognition.network_inputs import (
    ENCODER_TYPES,
    NORMALIZED_LINE_NETWORKS,
    NetworkImage,
    NetworkType,
    load_network_images,
)
from hmmhtr.training.network_batches import (
    LINES_PER_BATCH,
    Example,
    generate_line_batches,
    generate_paragraph_batches,
)
from hmmhtr.training.network_datasets import ImageSet, NetworkDatasets, get_transcript_rows

MAX_VALIDATION_LINE_COUNT = 300  # after each epoch
VALIDATION_BATCH_SIZE = 16


class TrainedNetwork(NamedTuple):
    recognizer: CtcRecognizer
    history: TrainingHistory


def train_stages(
    network_type: NetworkType, datasets: NetworkDatasets, max_epoch_count: int, executor: Executor
) -> list[TrainedNetwork]:
    """Return the trained network, after its encoder if it is a paragraph reader."""
    settings, alphabet = datasets.settings, Alphabet.from_texts(datasets.training_texts)
    torch.manual_seed(settings.seed)

    def create_example(image: NetworkImage, *, is_line: bool) -> Example:
        rows = get_transcript_rows(image.line, settings)
        rows = [" ".join(rows)] if is_line else rows
        rows = list(map(to_scan_order, rows)) if settings.direction == "rtl" else rows
        assert image.ink is not None
        # Without the margins' spaces, and offset by 1 for the blank.
        return Example(image.ink, [alphabet.encode_line(row.split())[1:-1] + 1 for row in rows])

    lines = [create_example(image, is_line=True) for image in datasets.lines["train"].usable_images]
    recognizer = CtcRecognizer(ENCODER_TYPES.get(network_type, network_type), [BLANK, *alphabet.model_names], settings)
    is_raw = network_type not in NORMALIZED_LINE_NETWORKS
    if not is_raw:
        frames = np.hstack([recognizer.compute_input(line.ink) for line in subsample_evenly(lines, 100)])
        recognizer.network.set_input_statistics(frames.mean(1), frames.std(1) + 0.1)
    generate_batches = partial(generate_line_batches, lines, is_raw=is_raw)
    task = _create_task(recognizer, generate_batches, lines, len(lines), datasets.lines["val"], executor)
    line_network = TrainedNetwork(recognizer, train_network(task, max_epoch_count, settings.seed, executor))
    if network_type not in ENCODER_TYPES:
        return [line_network]

    paragraphs = [create_example(image, is_line=False) for image in datasets.paragraphs["train"].usable_images]
    paragraphs = [paragraph for paragraph in paragraphs if len(paragraph.transcripts) > 1]
    torch.manual_seed(settings.seed)
    reader = replace(recognizer, network_type=network_type)
    reader.network.encoder.load_state_dict(recognizer.network.state_dict())
    generate_batches = partial(generate_paragraph_batches, lines, paragraphs)
    task = _create_task(reader, generate_batches, lines + paragraphs, len(lines), datasets.paragraphs["val"], executor)
    return [line_network, TrainedNetwork(reader, train_network(task, max_epoch_count, settings.seed, executor))]


def train_blstm(datasets: NetworkDatasets, epoch_count: int, executor: Executor) -> Callable[[Corpus], NetworkOutputs]:
    """Train a BLSTM, and return the function that applies it to lines."""
    recognizer = train_stages("blstm", datasets, epoch_count, executor)[0].recognizer
    return lambda lines: recognizer.compute_outputs(
        load_network_images("blstm", lines, recognizer.settings, executor), executor
    )


def _create_task(
    recognizer: CtcRecognizer,
    generate_batches: Callable[[np.random.Generator], Iterable[list[Example]]],
    examples: Sequence[Example],
    line_count: int,
    validation: ImageSet,
    executor: Executor,
) -> TrainingTask:
    images, settings = validation.usable_images, recognizer.settings
    rows_per_image = np.mean([len(image.line.transcript_rows) or 1 for image in images])
    images = subsample_evenly(images, math.ceil(MAX_VALIDATION_LINE_COUNT / rows_per_image))

    def compute_validation_cer() -> float:
        readings = recognizer.compute_outputs(images, executor, VALIDATION_BATCH_SIZE).decode_best_paths(settings)
        return evaluate([image.line for image in images], readings, rules=settings).cer

    weights = [tensor.cpu().numpy() for tensor in recognizer.network.state_dict().values()]
    return TrainingTask(
        recognizer.network_type,
        recognizer.network,
        lambda rng: map(recognizer.create_batch, generate_batches(rng)),
        math.ceil(line_count / LINES_PER_BATCH),
        compute_validation_cer,
        hash_values(settings, weights, examples, [(image.ink, image.line.text) for image in images]),
    )
