"""Training from another corpus's model: CMLLR, new characters, MAP estimation and MMI, with the same tied states."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial

import numpy as np

from hmmhtr.errors import InputError
from hmmhtr.estimation.alphabet_extension import add_characters
from hmmhtr.estimation.cmllr import CmllrEstimator
from hmmhtr.estimation.m_step import split_mixtures, update_transitions
from hmmhtr.estimation.map_adaptation import Adapter
from hmmhtr.estimation.statistics import GaussianStatistics, accumulate_shard_statistics
from hmmhtr.features.front_end import FeatureSettings
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.lm.tokenization import split_symbols
from hmmhtr.settings import Settings
from hmmhtr.training.schedule import INTERMEDIATE_MIXTURE_SIZE, TrainingSchedule

# The settings that determine a model's frames and states.
STRUCTURE_SETTINGS = (
    *(field.name for field in fields(FeatureSettings)),
    *("direction", "share_case", "noise", "positional_forms", "inkless"),
    *("skips", "states", "states_per_frame", "dimensions", "semi_tied", "contexts"),
)
MAX_NEW_SYMBOL_FRACTION = 0.5  # of the transcripts' symbols; beyond it, the script is another one
MAP_ITERATION_COUNT = 3
MAP_UPDATES_PER_ALIGNMENT = 2
TRANSITION_TAU = 20.0  # the weight of the initial transition probabilities, in frames

logger = logging.getLogger(__name__)


def inherit_settings(initial_settings: Settings, preset: str | None, overrides: dict[str, object]) -> Settings:
    """Return the settings for training from a model that has `initial_settings`, and the user's choices."""
    inherited_values = {name: getattr(initial_settings, name) for name in STRUCTURE_SETTINGS}
    inherited_values["min_frames_per_character"] = 0  # the frame rate is already chosen
    overrides = dict(overrides)
    configured_preset = overrides.pop("preset", None)
    preset = str(preset or configured_preset or initial_settings.preset)
    if preset == initial_settings.preset:
        overrides.setdefault("network", initial_settings.network)
    elif {preset, initial_settings.preset} != {"strong", "hybrid"}:  # these two have the same mixtures
        raise InputError(
            f"the initial model has preset={initial_settings.preset!r}, which training from it cannot change. "
            "Omit that setting, or --init."
        )
    settings = Settings.from_preset(preset).with_changes(inherited_values | overrides)
    if conflicts := [name for name, value in inherited_values.items() if getattr(settings, name) != value]:
        raise InputError(
            f"the initial model has {conflicts[0]}={inherited_values[conflicts[0]]!r}, which training from it cannot "
            "change. Omit that setting, or --init."
        )
    return settings


def extend_alphabet(model: OpticalModel, transcripts: Sequence[str]) -> OpticalModel:
    """Return `model` with an untrained character model for each symbol that is new in `transcripts`."""
    symbols = split_symbols("".join(transcripts).replace(" ", ""))
    new_symbols = model.alphabet.find_unknown_symbols(" ".join(transcripts))
    if (new_fraction := sum(map(set(new_symbols).__contains__, symbols)) / len(symbols)) > MAX_NEW_SYMBOL_FRACTION:
        raise InputError(
            f"the initial model lacks {new_fraction:.0%} of the characters in the transcripts. "
            "Pass a model of the same script, or omit --init."
        )
    if not new_symbols:
        return model
    logger.info("new characters: %s", " ".join(new_symbols))
    return add_characters(model, new_symbols)


class TransferSchedule(TrainingSchedule):
    """Its `front_end` argument is that of the initial model."""

    def train_from(self, model: OpticalModel) -> OpticalModel:
        """Return the final model, whose prior is `model`."""
        model = self._run_stage(self._transform_features, model)
        model = prior = self._run_stage(self._split_small_mixtures, model)
        for _ in range(MAP_ITERATION_COUNT):
            model = self._run_stage(self._run_map_iteration, model, prior)
        return self._train_mmi(model)

    def _transform_features(self, model: OpticalModel) -> OpticalModel:
        """Compose one CMLLR transform for the whole corpus into the front end."""
        transform = CmllrEstimator(model).estimate_transform(self.trainer.shards[0].compute_shard()).transform
        projection = self.front_end.compose_transform(transform).projection
        self._set_stage_state(replace(self.stage_state, projection=projection))
        return model

    def _split_small_mixtures(self, model: OpticalModel) -> OpticalModel:
        """Return `model` with more components for the characters that are new, or were rare in its corpus."""
        with self.trainer.run_e_step(model) as e_step:
            target_sizes = e_step.counts.occupancy // self.settings.frames_per_gaussian
        rng = np.random.default_rng(self.settings.seed)
        target_sizes = np.minimum(target_sizes, INTERMEDIATE_MIXTURE_SIZE).astype(int)
        return replace(model, mixtures=split_mixtures(model.mixtures, target_sizes, rng))

    def _run_map_iteration(self, model: OpticalModel, prior: OpticalModel) -> OpticalModel:
        mixtures, adapter = model.mixtures, Adapter(prior)
        weight = 1 / len(self._shards[0].copy_indices)  # augmented copies are no new evidence against the prior
        with self.trainer.run_e_step(model) as e_step:
            for _ in range(MAP_UPDATES_PER_ALIGNMENT):
                statistics = self.trainer.accumulate_over_shards(partial(accumulate_shard_statistics, mixtures), e_step)
                statistics = GaussianStatistics(*(weight * array for array in statistics))
                mixtures = adapter.estimate_mixtures(statistics, self.trainer.variance_floor)
        topology = update_transitions(
            prior.topology, e_step.counts.transition_counts + TRANSITION_TAU * prior.topology.transitions, pseudocount=0
        )
        return OpticalModel(model.alphabet, topology, mixtures)
