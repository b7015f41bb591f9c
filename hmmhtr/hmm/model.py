"""Emission models: character HMMs whose frame likelihoods come from GMMs or from a neural network (hybrid HMM)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import EmissionScores, create_gmm_scores, wrap_score_matrix
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.optical_lookahead import LookaheadModel
from hmmhtr.hmm.topology import Topology

MIN_LOOKAHEAD_MIXTURE_SIZE = 2  # the mean number of components
MAX_LOOKAHEAD_STATE_COUNT = 4000


class FrameScorer(Protocol):
    """An emission model, or its adaptation for one line."""

    def score_frames(self, frames: np.ndarray) -> EmissionScores: ...


@dataclass(frozen=True, eq=False)
class EmissionModel(ABC):
    """One HMM for each character model of `alphabet`. Subclasses define the emission likelihoods."""

    alphabet: Alphabet
    topology: Topology

    @abstractmethod
    def score_frames(self, frames: np.ndarray) -> EmissionScores:
        """Return the emission scores of `frames`, of shape (frames, dimensions)."""

    def add_lookahead(self, scores: EmissionScores, weight: float) -> EmissionScores:
        """Return `scores` with optical look-ahead of `weight`, if this kind of model has any."""
        return scores


@dataclass(frozen=True, eq=False)
class OpticalModel(EmissionModel):
    """A GMM-HMM, with one Gaussian mixture for each emission id (the acoustic model of speech recognition)."""

    mixtures: Mixtures

    def score_frames(self, frames: np.ndarray) -> EmissionScores:
        return create_gmm_scores(self.mixtures, frames)

    def add_lookahead(self, scores: EmissionScores, weight: float) -> EmissionScores:
        return self._lookahead_model.add_lookahead(scores, weight) if weight and self.has_lookahead else scores

    @cached_property
    def has_lookahead(self) -> bool:
        """Look-ahead scores every state, so it saves time only if those are few, and fewer than the Gaussians.

        It also requires that no two states share a mixture, which holds for every trained model.
        """
        state_count, mixtures = len(self.topology.emission_ids), self.mixtures
        is_small = state_count <= MAX_LOOKAHEAD_STATE_COUNT
        is_small &= MIN_LOOKAHEAD_MIXTURE_SIZE * len(mixtures) <= len(mixtures.weights)
        return is_small and len(np.unique(self.topology.state_of_emission)) == state_count

    @cached_property
    def _lookahead_model(self) -> LookaheadModel:
        return LookaheadModel.from_full_model(self.topology, self.mixtures)


@dataclass(frozen=True, eq=False)
class HybridModel(EmissionModel):
    """A hybrid HMM, whose frames are a neural network's log likelihoods, with one column for each emission id."""

    def score_frames(self, frames: np.ndarray) -> EmissionScores:
        return wrap_score_matrix(frames)
