"""The training schedule: flat start, state counts, LDA, state tying, mixture splitting, semi-tied covariances, MMI.

Settings enable the stages. A preset is only a set of values, and has no code path of its own.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from hmmhtr.decoding.metadata import ExampleAlignment, StateSummaries
from hmmhtr.estimation.denominator_graph import build_denominator_graph, compute_bigram_costs
from hmmhtr.estimation.m_step import resample_states
from hmmhtr.estimation.mmi import MmiAccumulator, update_ebw
from hmmhtr.estimation.shards import Sample
from hmmhtr.estimation.state_tying import assign_context_sides, tie_states
from hmmhtr.estimation.statistics import accumulate_context_statistics, sum_statistics
from hmmhtr.estimation.transforms import ScatterStatistics, estimate_lda, estimate_pca, estimate_semi_tied_transform
from hmmhtr.execution.executor import Executor
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.features.projection import Projection
from hmmhtr.hmm.alphabet import WHITESPACE, Alphabet
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import expand_run_lengths
from hmmhtr.settings import TrainingSettings
from hmmhtr.training import shard_tasks
from hmmhtr.training.shard_store import SampleSource, StoredShard
from hmmhtr.training.state_summaries import accumulate_pixel_statistics, compute_character_posteriors, summarize_states
from hmmhtr.training.trainer import IterationSummary, Trainer, generate_mixture_sizes

STATES_PER_FRAME_CANDIDATES = (0.65, 0.85, 1.05)  # times the frames per character: the state counts to validate
INTERMEDIATE_MIXTURE_SIZE = 8  # of the models that are used only for model selection or alignment
MAX_MIXTURE_SIZE = 128
SUBSET_FRAME_COUNT = 600_000  # for estimating transforms and durations
PCA_DIMENSION_COUNT = 24
LDA_SHARD_COUNT = 16
SEMI_TIED_MIXTURE_SIZES = (2, 8)  # the mixture sizes at which the semi-tied transform is estimated
TIED_STATE_FACTOR = 2.0  # times the square root of the frame count: the target number of tied states
MAX_TIED_STATE_COUNT = 3200
MAX_CONTEXT_COUNT = 500_000  # pairs of a state and a neighbor
MIN_TIED_STATE_OCCUPANCY = 100  # in frames
MAX_AUGMENTED_COPIES = 8  # per line
MMI_ACOUSTIC_SCALE = 1 / 20  # about the inverse of a typical language-model scale
MIN_MMI_UPDATES_PER_PASS = 4
MMI_SHARDS_PER_UPDATE = 4  # in a corpus that has enough for MIN_MMI_UPDATES_PER_PASS
MIN_SIGNIFICANT_CHANGE = 0.05  # of the validation error, relative; a smaller one is within its noise

logger = logging.getLogger(__name__)

type Validator = Callable[[FrontEnd, OpticalModel], float]  # returns the character error rate on the validation set


@dataclass(frozen=True)
class StageState:
    """All results of the stages so far, other than the model."""

    projection: Projection | None = None  # PCA or LDA
    semi_tied_matrix: np.ndarray | None = None  # applied after the projection
    iteration_history: list[IterationSummary] = field(default_factory=list)
    alignment_history: list[np.ndarray] = field(default_factory=list)  # one line's posteriors during the flat start


class TrainingSchedule:
    """Trains one model. After `train_model`, `front_end` computes the features that the model expects.

    `trial_error_rates[setting][value]` is the validation error rate of each candidate.
    """

    def __init__(
        self,
        sources: Sequence[SampleSource],
        alphabet: Alphabet,
        front_end: FrontEnd,
        settings: TrainingSettings,
        validator: Validator | None,
        executor: Executor,
    ) -> None:
        self.alphabet = alphabet
        self.settings = settings
        self.validator = validator
        self.executor = executor
        self.trial_error_rates: dict[str, dict[int, float]] = {"states": {}, "gaussians": {}, "mmi_passes": {}}
        line_count = sum(len(source.lines) for source in sources)
        augmented_copy_count = min(settings.distorted_lines // line_count, MAX_AUGMENTED_COPIES)
        self._shards = [
            StoredShard(source, alphabet, range(1 + augmented_copy_count), settings.seed, front_end)
            for source in sources
        ]
        self._set_stage_state(StageState(front_end.projection))

    def train_model(self) -> OpticalModel:
        """Run all stages that the settings enable, and return the final model."""
        settings = self.settings
        model = self._train_initial_model()
        if settings.states_per_frame:
            model = self._run_stage(self._estimate_state_counts, model)
        if settings.dimensions or settings.contexts:
            model = self._run_stage(self._reinitialize_model, model, False)
        if settings.contexts and not _has_large_alphabet(model):
            model = self._run_stage(self._reinitialize_model, model, True)
        model = self._increase_mixture_sizes(model)
        for _ in range(settings.final_passes):
            model = self._run_stage(self.trainer.run_iteration, model)
        return self._train_mmi(model)

    @property
    def front_end(self) -> FrontEnd:
        """The current front end, with the semi-tied transform composed into its projection."""
        front_end = self.trainer.shards[0].front_end
        matrix = self.stage_state.semi_tied_matrix
        if matrix is None:
            return front_end
        projection = front_end.projection or Projection(np.zeros(len(matrix), np.float32), np.eye(len(matrix)))
        return replace(front_end, projection=projection.compose_matrix(matrix))

    def summarize_states(self, model: OpticalModel) -> StateSummaries:
        """Return the mean image column and the duration of each state of the final `model`, for the report."""
        with replace(self.trainer, history=[]).run_e_step(model, SUBSET_FRAME_COUNT) as e_step:
            statistics = self.trainer.accumulate_over_shards(
                partial(accumulate_pixel_statistics, model.topology), e_step
            )
        return summarize_states(model.topology.state_counts, statistics)

    def get_example_alignment(self, model: OpticalModel) -> ExampleAlignment | None:
        """Return one line with its alignments from the flat start up to the final `model`, for the report."""
        if not self.stage_state.alignment_history:  # training had no flat start
            return None
        posteriors = np.array([*self.stage_state.alignment_history, self._align_example(model)])
        return ExampleAlignment(self._example_sample.ink, self._example_sample.characters, posteriors)

    def _run_stage(self, stage: Callable[..., OpticalModel], *arguments: Any) -> OpticalModel:
        """Return `stage(*arguments)`, checkpointed with the stage state so that a resumed job does not repeat it."""
        setting_values = [getattr(self.settings, field.name) for field in fields(TrainingSettings)]
        shard_keys = [shard.key for shard in self.trainer.shards]
        dependencies = stage.__name__, arguments, setting_values, shard_keys, self.stage_state
        model, stage_state = self.executor.checkpoints.run_checkpointed(
            dependencies, lambda: (stage(*arguments), self.stage_state)
        )
        if stage_state is not self.stage_state:
            self._set_stage_state(stage_state)
        return model

    def _set_stage_state(self, stage_state: StageState) -> None:
        """Store `stage_state`, and create a trainer whose features use its transforms."""
        front_end = replace(self._shards[0].front_end, projection=stage_state.projection)
        shards = [replace(shard, front_end=front_end, transform=stage_state.semi_tied_matrix) for shard in self._shards]
        self.stage_state = stage_state
        self.trainer = Trainer(shards, self.settings, self.executor, stage_state.iteration_history)

    def _set_projection(self, scatter: ScatterStatistics, matrix: np.ndarray) -> None:
        projection = Projection(scatter.mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32))
        self._set_stage_state(replace(self.stage_state, projection=projection))

    @cached_property
    def _example_sample(self) -> Sample:
        """The line whose alignments are recorded in `alignment_history`."""
        samples = self._shards[0].source.load_samples(self.alphabet)
        return sorted(samples, key=lambda sample: len(sample.characters))[len(samples) // 3]

    def _align_example(self, model: OpticalModel) -> np.ndarray:
        sample = self._example_sample
        return compute_character_posteriors(model, sample, self.front_end.compute_frames(sample.ink))

    def _validate_candidate(self, setting: str, value: int, model: OpticalModel) -> float:
        """Record and return the validation error rate of `model`, which was trained with `value` for `setting`."""
        assert self.validator, f"selecting a value for {setting} requires a validator"
        error_rate = self.validator(self.front_end, model)
        self.trial_error_rates[setting][value] = error_rate
        logger.info("%s=%d: validation CER %.2f%% with a low-order character n-gram", setting, value, 100 * error_rate)
        return error_rate

    def _train_initial_model(self) -> OpticalModel:
        """Return a flat-start model in which all letters have one state count; on PCA features if LDA follows.

        The count is `settings.states`, or follows from `settings.states_per_frame`, or else is chosen by validation.
        """
        settings = self.settings
        if settings.dimensions:
            scatter = sum_statistics(
                self.executor.map_distributed(shard_tasks.accumulate_pca_statistics, self._shards[:2])
            )
            self._set_projection(scatter, estimate_pca(scatter, PCA_DIMENSION_COUNT))
        ratios = [settings.states_per_frame] if settings.states_per_frame else STATES_PER_FRAME_CANDIDATES
        frames_per_character = self.trainer.estimate_frames_per_state(np.ones(len(self.alphabet)))
        candidate_counts = {settings.states or max(round(ratio * frames_per_character), 2) for ratio in ratios}
        models = {}
        for state_count in sorted(candidate_counts):
            models[state_count] = self._run_stage(self._run_flat_start, state_count)
            if len(candidate_counts) > 1:
                self._validate_candidate("states", state_count, models[state_count])
        return models[min(models, key=lambda state_count: self.trial_error_rates["states"].get(state_count, 0))]

    def _run_flat_start(self, state_count: int) -> OpticalModel:
        """Return a model with small mixtures, `state_count` states per letter and half as many per narrow symbol."""
        state_counts = np.where(self.alphabet.is_narrow, max(state_count // 2, 1), state_count)
        state_counts[WHITESPACE] = 1
        models = self.trainer.run_flat_start(self.alphabet, state_counts)
        self.stage_state.alignment_history[:] = map(self._align_example, models)
        mixture_size = min(INTERMEDIATE_MIXTURE_SIZE, self.settings.gaussians or INTERMEDIATE_MIXTURE_SIZE)
        # The first alignments are poor, so each doubling gets a new one.
        return reduce(self.trainer.split_and_reestimate, generate_mixture_sizes(1, mixture_size), models[-1])

    def _estimate_state_counts(self, model: OpticalModel) -> OpticalModel:
        """Return `model`, reestimated with each character's state count proportional to its mean duration."""
        old_state_counts = model.topology.state_counts
        character_of_state, _ = expand_run_lengths(old_state_counts)
        with self.trainer.run_e_step(model, SUBSET_FRAME_COUNT) as e_step:
            frame_counts = np.bincount(character_of_state, e_step.counts.occupancy)
            character_counts = e_step.counts.character_counts
        # One pseudo-occurrence with the old state count smooths the estimate for rare characters.
        estimates = (self.settings.states_per_frame * frame_counts + old_state_counts) / (character_counts + 1)
        state_counts = np.rint(estimates).clip(2, 3 * old_state_counts.max())
        state_counts[WHITESPACE] = 1
        model = resample_states(model, self.trainer.build_topology(state_counts.astype(int)))
        for _ in range(2):
            model = self.trainer.run_iteration(model, SUBSET_FRAME_COUNT)
        return model

    def _reinitialize_model(self, model: OpticalModel, is_context_dependent: bool) -> OpticalModel:
        """Return a new model, initialized with single Gaussians from the state posteriors of `model`.

        The same posteriors first give the state tying, if `is_context_dependent`, and the LDA projection, if
        `settings.dimensions` is set. If state tying is still to follow, the mixtures are split for its alignment.
        """
        topology = assign_context_sides(model.topology) if is_context_dependent else model.topology
        min_frame_count = np.inf if is_context_dependent else SUBSET_FRAME_COUNT
        with self.trainer.run_e_step(replace(model, topology=topology), min_frame_count) as e_step:
            if is_context_dependent:
                context_task = partial(accumulate_context_statistics, np.arange(topology.emission_ids.size))
                statistics = self.trainer.accumulate_over_shards(context_task, e_step)
                topology = tie_states(
                    topology,
                    statistics,
                    self.trainer.variance_floor,
                    max_emission_count=min(
                        int(TIED_STATE_FACTOR * statistics.occupancy.sum() ** 0.5), MAX_TIED_STATE_COUNT
                    ),
                    min_occupancy=MIN_TIED_STATE_OCCUPANCY,
                )
            if self.settings.dimensions:
                lda_task = partial(shard_tasks.accumulate_lda_statistics, self.front_end, topology)
                lda_subset = e_step._replace(shards=e_step.shards[:LDA_SHARD_COUNT])
                scatter = self.trainer.accumulate_over_shards(lda_task, lda_subset)
                self._set_projection(scatter, estimate_lda(scatter, self.settings.dimensions))
            model = self.trainer.initialize_from_posteriors(model.alphabet, topology, e_step)
        if self.settings.contexts and not (is_context_dependent or _has_large_alphabet(model)):
            return self.trainer.split_and_reestimate(model, INTERMEDIATE_MIXTURE_SIZE)
        return model

    def _increase_mixture_sizes(self, model: OpticalModel) -> OpticalModel:
        """Split the mixtures up to `settings.gaussians`, or, if that is 0, while the validation error rate falls."""
        best_model = model
        min_error_rate = np.inf
        final_size = self.settings.gaussians or MAX_MIXTURE_SIZE
        for mixture_size in generate_mixture_sizes(int(model.mixtures.component_counts.max()), final_size):
            updates_transform = self.settings.semi_tied and mixture_size in SEMI_TIED_MIXTURE_SIZES
            if self.settings.semi_tied and self.settings.gaussians > mixture_size and not updates_transform:
                continue  # this doubling shares the alignment of the next
            model = self._run_stage(self.trainer.split_and_reestimate, model, mixture_size)
            if updates_transform:
                model = self._run_stage(self._update_semi_tied_transform, model)
            if not self.settings.gaussians and mixture_size > INTERMEDIATE_MIXTURE_SIZE:
                error_rate = self._validate_candidate("gaussians", mixture_size, model)
                if error_rate >= min_error_rate:
                    break
                min_error_rate = error_rate
            best_model = model
        return best_model

    def _update_semi_tied_transform(self, model: OpticalModel) -> OpticalModel:
        """Estimate a semi-tied transform, apply it to the features, and return `model` reestimated on those."""
        mixtures = model.mixtures
        previous_matrix = self.stage_state.semi_tied_matrix
        with self.trainer.run_e_step(model, SUBSET_FRAME_COUNT / 2) as e_step:
            task = partial(shard_tasks.accumulate_semi_tied_statistics, mixtures)
            quadratic_terms, frame_count = self.trainer.accumulate_over_shards(task, e_step)
            quadratic_terms += np.eye(len(quadratic_terms)) * self.trainer.variance_floor.mean()
            matrix = np.ascontiguousarray(
                estimate_semi_tied_transform(quadratic_terms, float(frame_count) + 1).T, np.float32
            )
            composed_matrix = matrix if previous_matrix is None else previous_matrix @ matrix
            self._set_stage_state(replace(self.stage_state, semi_tied_matrix=composed_matrix))
            mixtures = replace(mixtures, means=mixtures.means @ matrix, variances=mixtures.variances @ matrix**2)
            return self.trainer.run_m_step(replace(model, mixtures=mixtures), e_step)

    def _train_mmi(self, model: OpticalModel) -> OpticalModel:
        """Run up to `settings.mmi_passes` passes of MMI, while each lowers the validation error significantly.

        A pass that raises it significantly is discarded.
        """
        if not self.settings.mmi_passes or _has_large_alphabet(model):
            return model
        bigrams = sum_statistics(self.executor.map_distributed(shard_tasks.accumulate_bigram_statistics, self._shards))
        denominator_graph = build_denominator_graph(
            model.topology, compute_bigram_costs(bigrams.counts), MMI_ACOUSTIC_SCALE
        )
        accumulator = MmiAccumulator(denominator_graph, MMI_ACOUSTIC_SCALE)
        min_error_rate = self._validate_candidate("mmi_passes", 0, model)
        for pass_number in range(1, self.settings.mmi_passes + 1):
            candidate = model
            for subset_index in range(self._mmi_update_count):
                candidate = self._run_stage(self._run_mmi_update, candidate, accumulator, pass_number, subset_index)
            error_rate = self._validate_candidate("mmi_passes", pass_number, candidate)
            if error_rate <= (1 + MIN_SIGNIFICANT_CHANGE) * min_error_rate:
                model = candidate
            if error_rate >= (1 - MIN_SIGNIFICANT_CHANGE) * min_error_rate:
                break
            min_error_rate = error_rate
        return model

    @property
    def _mmi_update_count(self) -> int:
        """The number of updates in one pass over the shards."""
        return min(max(len(self._shards) // MMI_SHARDS_PER_UPDATE, MIN_MMI_UPDATES_PER_PASS), len(self._shards))

    def _run_mmi_update(
        self, model: OpticalModel, accumulator: MmiAccumulator, pass_number: int, subset_index: int
    ) -> OpticalModel:
        """Return `model` after one extended Baum-Welch update on subset `subset_index` of the shards.

        Each `pass_number` uses new augmented copies, because the model makes few errors on the lines it was trained on.
        """
        copy_count = len(self._shards[0].copy_indices)
        copy_indices = range(pass_number * copy_count, (pass_number + 1) * copy_count)
        subset = self.trainer.shards[subset_index :: self._mmi_update_count]
        shards = [replace(shard, copy_indices=copy_indices) for shard in subset]
        task = partial(shard_tasks.accumulate_mmi_statistics, accumulator, model)
        statistics = sum_statistics(self.executor.map_distributed(task, shards, "Discriminative training"))
        return replace(model, mixtures=update_ebw(model.mixtures, statistics, self.trainer.variance_floor))


def _has_large_alphabet(model: OpticalModel) -> bool:
    """Such an alphabet has too many contexts to estimate, and too many states for the character loop of MMI."""
    return model.topology.emission_table.size > MAX_CONTEXT_COUNT
