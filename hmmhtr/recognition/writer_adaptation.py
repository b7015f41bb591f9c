"""Unsupervised writer adaptation: a fast pass over a few lines gives CMLLR, and one over all lines gives MAP."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice

import numpy as np

from hmmhtr.data.splits import group_by_key
from hmmhtr.decoding.tuning import subsample_evenly
from hmmhtr.execution.executor import Executor
from hmmhtr.features.normalization import NormalizedLine
from hmmhtr.features.projection import Projection
from hmmhtr.features.style_clustering import cluster_styles, compute_style_vector
from hmmhtr.hmm.hybrid import HybridScorer
from hmmhtr.hmm.model import FrameScorer
from hmmhtr.recognition.line_groups import partition_usable_lines
from hmmhtr.recognition.preprocessing import PreprocessedLine
from hmmhtr.recognition.system import MIN_ADAPTATION_LINES, RecognitionSystem
lazy from hmmhtr.estimation.cmllr import AlignedLine, TransformedModel, align_line
lazy from hmmhtr.estimation.map_adaptation import Adapter
lazy from hmmhtr.estimation.shards import Sample, Shard

# The first pass takes this many frames of a group, about six lines, or this fraction of its lines if that is more.
FIRST_PASS_FRAME_COUNT, FIRST_PASS_FRACTION = 2500, 0.1
MIN_LOG_LIKELIHOOD_GAIN = 0.031  # per frame and dimension; a training writer gains about 0.025, a new one 0.055


def group_by_writer(system: RecognitionSystem, lines: Sequence[PreprocessedLine]) -> list[list[int]]:
    """Return the groups of line indices to adapt to: by writer, or else by page, or else by style."""
    groups = []
    for group in partition_usable_lines(lines):
        images = [image for index in group if isinstance(image := lines[index].normalized, NormalizedLine)]
        if lines[group[0]].line.writer_key:
            groups.append(group)
        elif not images:  # pen strokes have no style vector
            groups += [[index] for index in group]
        else:
            labels = cluster_styles([compute_style_vector(system.front_end, image) for image in images])
            groups += [np.take(group, cluster).tolist() for cluster in group_by_key(map(str, labels))]
    return groups


def adapt_to_writers(
    system: RecognitionSystem,
    lines: Sequence[PreprocessedLine],
    executor: Executor,
    groups: Sequence[list[int]] | None = None,
) -> list[FrameScorer]:
    """Return the model to decode each of `lines` with: one adapted to its group, or else the unadapted one.

    `groups` defaults to the result of `group_by_writer`. If it is given, only the models of its lines are valid.
    A hybrid adapts its mixtures, and runs its network once for all passes.
    """
    indices = range(len(lines)) if groups is None else list(chain.from_iterable(groups))
    images = {index: normalized.ink for index in indices if (normalized := lines[index].normalized)}
    models: list[FrameScorer] = [system.optical_model] * len(lines)
    if system.network:
        for index, model in zip(images, executor.map(system.create_scorer, images.values(), "Network"), strict=True):
            models[index] = model
    if not system.uses_adaptation or len(lines) < MIN_ADAPTATION_LINES:
        return models
    groups = group_by_writer(system, lines) if groups is None else groups
    groups = [group for group in groups if len(group) >= MIN_ADAPTATION_LINES]
    adapter, decode_line = Adapter(system.optical_model), partial(_decode_line, system.fast())

    def decode_groups(groups: Sequence[list[int]], label: str) -> list[list[AlignedLine]]:
        tasks = [(images[index], models[index]) for group in groups for index in group]
        hypotheses = iter(list(executor.map_batched(decode_line, tasks, label)))
        return [list(islice(hypotheses, len(group))) for group in groups]

    def set_mixtures(index: int, scorer: FrameScorer) -> None:
        model = models[index]
        models[index] = replace(model, gmm_scorer=scorer) if isinstance(model, HybridScorer) else scorer

    def estimate_transform(hypotheses: list[AlignedLine]) -> Projection | None:
        """A writer from the training set gains little likelihood, and adapting to that writer only undoes MMI."""
        samples = [Sample("", line.frames, line.characters) for line in hypotheses]
        transform, gain = adapter.cmllr_estimator.estimate_transform(Shard.from_samples(samples, np.asarray))
        return transform if gain > MIN_LOG_LIKELIHOOD_GAIN else None

    def estimate_adaptations(task: tuple[Projection, list[AlignedLine]]) -> Sequence[FrameScorer]:
        transform, hypotheses = task
        return adapter.estimate_adaptations(hypotheses, transform).leave_one_out

    subsets = [_select_first_pass_lines(group, sum(images[index].shape[1] for index in group)) for group in groups]
    estimates = list(executor.map(estimate_transform, decode_groups(subsets, "Pass 1"), "Adapting"))
    groups, transforms = list(compress(groups, estimates)), list(filter(None, estimates))
    for group, transform in zip(groups, transforms, strict=True):
        for index in group:
            set_mixtures(index, TransformedModel(system.optical_model, transform))
    tasks = list(zip(transforms, decode_groups(groups, "Pass 2"), strict=True))
    adaptations = chain.from_iterable(executor.map(estimate_adaptations, tasks, "Adapting"))
    for index, adaptation in zip(chain.from_iterable(groups), adaptations, strict=True):
        set_mixtures(index, adaptation)
    return models


def _select_first_pass_lines(group: list[int], frame_count: int) -> list[int]:
    """Return the lines of `group`, which has `frame_count` frames, for the first pass."""
    return subsample_evenly(
        group, math.ceil(len(group) * max(FIRST_PASS_FRAME_COUNT / frame_count, FIRST_PASS_FRACTION))
    )


def _decode_line(system: RecognitionSystem, task: tuple[np.ndarray, FrameScorer]) -> AlignedLine:
    """Return the best text of a normalized line, aligned with the emission scores that its search has computed."""
    ink, scorer = task
    frames = system.front_end.compute_frames(ink)
    scores, model = scorer.score_frames(frames), system.optical_model
    characters = model.alphabet.encode_line(system.language_model.detokenize(system.decode(scores).tokens).split())
    return align_line(model.topology, characters, frames, scores)
