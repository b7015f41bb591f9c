"""Supervised adaptation of a trained system to a new writer, from a few transcribed lines."""

import logging
from dataclasses import replace

from hmmhtr.data.lines import Corpus
from hmmhtr.errors import InputError
from hmmhtr.estimation.alphabet_extension import add_characters, estimate_new_gaussians
from hmmhtr.estimation.map_adaptation import Adapter
from hmmhtr.estimation.shards import Sample, Shard
from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.forced_alignment import force_align
from hmmhtr.lm.adaptation import adapt_language_model
from hmmhtr.recognition.line_alignment import ALIGNMENT_FAILED
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.training.datasets import build_training_set
from hmmhtr.training.line_batches import TrainingLine
from hmmhtr.training.pipeline import NetworkTrainer, TrainingResult

logger = logging.getLogger(__name__)


def adapt_system[System: RecognitionSystem](
    system: System, corpus: Corpus, executor: Executor, train_network: NetworkTrainer | None = None
) -> TrainingResult[System]:
    """Return `system` after CMLLR and MAP adaptation to `corpus`, with its new characters, n-grams and spacing.

    `train_network` fine-tunes the network of a hybrid.
    """
    front_end, model = system.front_end, system.optical_model
    dataset = build_training_set(corpus, system.settings, executor)
    aligned_lines, skipped = [], list(dataset.skipped)
    for training_line in (training_line for batch in dataset.batches for training_line in batch.iter_usable_lines()):
        if _can_align(system, training_line):
            aligned_lines.append(training_line)
        else:
            skipped.append(training_line.line.to_skipped_item(ALIGNMENT_FAILED))
    if not aligned_lines:
        raise InputError("no line could be aligned with its transcript. Check that each text belongs to its image.")

    texts = [training_line.line.text or "" for training_line in aligned_lines]
    if new_symbols := model.alphabet.find_unknown_symbols(" ".join(texts)):
        logger.info("new characters: %s", " ".join(new_symbols))
        model = add_characters(model, new_symbols)
    samples = [Sample(line.id, ink, model.alphabet.encode_line(words)) for line, ink, words in aligned_lines]
    adaptation_data = Shard.from_samples(samples, front_end.compute_frames)
    if new_symbols:
        model = estimate_new_gaussians(model, len(system.optical_model.mixtures.weights), adaptation_data)
    adaptation, _ = Adapter(model).adapt_to_transcripts(adaptation_data)
    adapted_system = replace(
        system,
        front_end=front_end.compose_transform(adaptation.transform),
        optical_model=replace(model, mixtures=adaptation.compute_adapted_mixtures().to_single_precision()),
        language_model=adapt_language_model(
            system.language_model, texts, keeps_lexicon=system.record.has_given_lexicon
        ),
    )
    if system.network:
        assert train_network, "a hybrid requires train_network"
        adapted_system = replace(adapted_system, network=train_network(adapted_system, dataset, executor).network)
    return TrainingResult(adapted_system.with_record(adaptation_line_count=len(aligned_lines)), skipped)


def _can_align(system: RecognitionSystem, training_line: TrainingLine) -> bool:
    """A line of only new characters cannot be checked, and is accepted."""
    model = system.optical_model
    if len(model.alphabet.encode_line(training_line.words)) == 1:
        return True
    return (
        force_align(model, model.score_frames(system.front_end.compute_frames(training_line.ink)), training_line.words)
        is not None
    )
