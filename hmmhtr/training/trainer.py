"""Embedded Baum-Welch training over a corpus: the flat start, EM iterations and mixture splitting."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hmmhtr.errors import InputError
from hmmhtr.estimation.e_step import Alignment
from hmmhtr.estimation.m_step import estimate_single_gaussians, split_mixtures, update_mixtures, update_transitions
from hmmhtr.estimation.shards import Shard
from hmmhtr.estimation.statistics import (
    GaussianStatistics,
    accumulate_context_statistics,
    accumulate_shard_statistics,
    sum_statistics,
)
from hmmhtr.execution.cache import delete_entries
from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.alphabet import WHITESPACE, Alphabet
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import FIXED_ROW_COUNT, Topology
from hmmhtr.settings import TrainingSettings
from hmmhtr.training.shard_store import Aligner, ShardPair, StoredShard, select_first_shards

FLAT_START_FRAME_COUNT = 100_000
FLAT_START_ITERATION_COUNT = 10
SUFFICIENT_FRAMES_PER_GAUSSIAN = 150  # more data does not improve a model that is still being split
UPDATES_PER_ALIGNMENT = 3  # state posteriors change slowly, and are the most expensive step
MAX_GAUSSIAN_COUNT = 50_000  # approximate; beyond it, more data raises the frames per Gaussian instead


class IterationSummary(NamedTuple):
    gaussian_count: int
    log_likelihood: float  # per frame
    failed_line_ids: list[str]  # the ids of the lines that could not be aligned


class GlobalStatistics(NamedTuple):
    mean: np.ndarray  # (dimensions,)
    variance: np.ndarray  # (dimensions,)


class AlignmentCounts(NamedTuple):
    """The fields of an Alignment other than its posteriors, additive over shards."""

    transition_counts: np.ndarray  # shaped like Topology.transitions
    character_counts: np.ndarray
    log_likelihood: np.ndarray  # 0-dimensional
    failed_line_ids: list[str]

    @classmethod
    def from_alignment(cls, _: Shard, alignment: Alignment) -> AlignmentCounts:
        log_likelihood = np.array(alignment.log_likelihood)
        return cls(alignment.transition_counts, alignment.character_counts, log_likelihood, alignment.failed_line_ids)

    @property
    def occupancy(self) -> np.ndarray:
        """The expected frame count of each emission id."""
        return self.transition_counts[FIXED_ROW_COUNT:].sum(axis=1)


class EStepResult(NamedTuple):
    aligner: Aligner  # loads each shard's posteriors
    shards: Sequence[StoredShard]  # the aligned prefix of the corpus, which may be all of it
    counts: AlignmentCounts


@dataclass(eq=False)
class Trainer:
    """Runs Baum-Welch on `shards`, and appends a summary of every E-step to `history`."""

    shards: Sequence[StoredShard]
    settings: TrainingSettings
    executor: Executor = field(default_factory=Executor)
    history: list[IterationSummary] = field(default_factory=list)

    @cached_property
    def global_statistics(self) -> GlobalStatistics:
        """The mean and variance of the frames of the flat start."""
        shards = select_first_shards(self.shards, FLAT_START_FRAME_COUNT)
        frame_count, sums, squared_sums = sum_statistics(
            self.executor.map_distributed(_accumulate_global_statistics, shards)
        )
        mean = sums / frame_count
        return GlobalStatistics(mean, np.maximum(squared_sums / frame_count - mean**2, 1e-8))

    @property
    def variance_floor(self) -> np.ndarray:
        return self.settings.variance_floor * self.global_statistics.variance

    def estimate_frames_per_state(self, state_counts: np.ndarray) -> float:
        """Return the median over lines of the frames per state, given the `state_counts` of the characters."""
        shards = select_first_shards(self.shards, FLAT_START_FRAME_COUNT)
        samples = (sample for shard in shards for sample in shard.load_samples())
        return float(np.median([sample.ink.shape[1] / state_counts[sample.characters].sum() for sample in samples]))

    def build_topology(self, state_counts: np.ndarray) -> Topology:
        """Return a context-independent topology whose transition probabilities match the median state duration."""
        frames_per_state = self.estimate_frames_per_state(state_counts)
        return Topology.create_context_independent(
            state_counts, frames_per_state=frames_per_state, skips=self.settings.skips
        )

    def run_flat_start(self, alphabet: Alphabet, state_counts: np.ndarray) -> list[OpticalModel]:
        """Return the initial single-Gaussian model, followed by the model after each Baum-Welch iteration.

        All character states start with the global mean and variance.
        """
        means = np.tile(self.global_statistics.mean, (state_counts.sum(), 1))
        variances = np.tile(self.global_statistics.variance, (state_counts.sum(), 1))
        # The first and last frame of a line are background, and suffice to initialize the whitespace model.
        shard = self.shards[0].load_shard()
        margin_frame_indices = [*shard.line_offsets[:-1], *shard.line_offsets[1:] - 1]
        means[: state_counts[WHITESPACE]] = shard.frames[margin_frame_indices].mean(axis=0)
        models = [
            OpticalModel(alphabet, self.build_topology(state_counts), Mixtures.from_single_gaussians(means, variances))
        ]
        for _ in range(FLAT_START_ITERATION_COUNT):
            models.append(self.run_iteration(models[-1], FLAT_START_FRAME_COUNT, update_count=1))
        return models

    def initialize_from_posteriors(self, alphabet: Alphabet, topology: Topology, e_step: EStepResult) -> OpticalModel:
        """Return a single-Gaussian model from the `e_step` of an earlier model, whose features and tying may differ."""
        statistics = self.accumulate_over_shards(
            partial(accumulate_context_statistics, topology.emission_ids.ravel()), e_step
        )
        mean, variance = self.global_statistics
        mixtures = estimate_single_gaussians(statistics, mean, variance, self.variance_floor)
        return OpticalModel(alphabet, topology, mixtures)

    def split_and_reestimate(self, model: OpticalModel, max_mixture_size: int) -> OpticalModel:
        """Double the mixture sizes up to `max_mixture_size` components, with one E-step and an M-step per doubling.

        The occupancy of each state limits the size of its mixture.
        """
        initial_size = int(model.mixtures.component_counts.max())
        frame_counts = {
            mixture_size: max(
                FLAT_START_FRAME_COUNT, SUFFICIENT_FRAMES_PER_GAUSSIAN * len(model.mixtures.weights) << doubling_count
            )
            for doubling_count, mixture_size in enumerate(generate_mixture_sizes(initial_size, max_mixture_size), 1)
        }
        if not frame_counts:
            return model
        with self.run_e_step(model, max(frame_counts.values())) as e_step:
            for mixture_size, frame_count in frame_counts.items():
                shards = select_first_shards(e_step.shards, frame_count)
                occupancy = e_step.counts.occupancy * len(shards) / len(e_step.shards)
                frames_per_gaussian = max(
                    self.settings.frames_per_gaussian, occupancy.sum() / (1.5 * MAX_GAUSSIAN_COUNT)
                )
                target_sizes = np.minimum(occupancy // frames_per_gaussian, mixture_size).astype(int)
                rng = np.random.default_rng([self.settings.seed, mixture_size])
                mixtures = split_mixtures(model.mixtures, target_sizes, rng)
                model = self.run_m_step(replace(model, mixtures=mixtures), e_step._replace(shards=shards))
        return model

    def run_iteration(
        self, model: OpticalModel, min_frame_count: float = np.inf, update_count: int = UPDATES_PER_ALIGNMENT
    ) -> OpticalModel:
        """Return `model` after one Baum-Welch iteration, without splitting: `run_e_step`, then `run_m_step`."""
        with self.run_e_step(model, min_frame_count) as e_step:
            return self.run_m_step(model, e_step, update_count)

    @contextmanager
    def run_e_step(self, model: OpticalModel, min_frame_count: float = np.inf) -> Iterator[EStepResult]:
        """Align the first shards, enough for `min_frame_count` frames. Their posteriors are cached until the exit."""
        aligner = Aligner(model, self.settings.training_beam, uuid.uuid4().hex)
        shards = select_first_shards(self.shards, min_frame_count)
        shard_pairs = [ShardPair(shard, shard) for shard in shards]
        gaussian_count = len(model.mixtures.weights)
        try:
            task = partial(aligner.run_task, AlignmentCounts.from_alignment)
            label = f"Baum-Welch, {gaussian_count:,} Gaussians"
            counts = sum_statistics(self.executor.map_distributed(task, shard_pairs, label))
            if not counts.occupancy.any():
                raise InputError(
                    f"no training line could be aligned with its transcript (training_beam={aligner.beam:g}). "
                    "Check that each transcript matches its image."
                )
            frame_log_likelihood = float(counts.log_likelihood / counts.occupancy.sum())
            self.history.append(IterationSummary(gaussian_count, frame_log_likelihood, counts.failed_line_ids))
            yield EStepResult(aligner, shards, counts)
        finally:
            delete_entries(map(aligner.get_cache_key, shards))

    def run_m_step(
        self, model: OpticalModel, e_step: EStepResult, update_count: int = UPDATES_PER_ALIGNMENT
    ) -> OpticalModel:
        """Return `model` with its transitions reestimated from `e_step`, and its mixtures `update_count` times.

        Each update recomputes the component responsibilities, and keeps the state posteriors fixed.
        """
        mixtures = model.mixtures
        for _ in range(update_count):
            statistics = self.accumulate_over_shards(partial(accumulate_shard_statistics, mixtures), e_step)
            mixtures = update_mixtures(mixtures, statistics, self.variance_floor)
        return OpticalModel(
            model.alphabet, update_transitions(model.topology, e_step.counts.transition_counts), mixtures
        )

    def accumulate_over_shards[Statistics: tuple[Any, ...]](
        self, task: Callable[[Shard, Alignment], Statistics], e_step: EStepResult
    ) -> Statistics:
        """Return the sum of `task` over the shards of `e_step`, with its posteriors and this trainer's features."""
        shard_pairs = map(ShardPair, e_step.shards, self.shards, strict=False)
        return sum_statistics(self.executor.map_distributed(partial(e_step.aligner.run_task, task), shard_pairs))


def _accumulate_global_statistics(shard: StoredShard) -> GaussianStatistics:
    frames = shard.load_shard().frames.astype(float)
    return GaussianStatistics(np.array(len(frames)), frames.sum(axis=0), (frames**2).sum(axis=0))


def generate_mixture_sizes(initial_size: int, final_size: int) -> Iterator[int]:
    """Yield successive doublings of `initial_size`, the last of which is capped at `final_size`."""
    size = initial_size
    while size < final_size:
        size = min(2 * size, final_size)
        yield size
