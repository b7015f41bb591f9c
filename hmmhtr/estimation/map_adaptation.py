"""Writer adaptation: CMLLR, then maximum a posteriori (MAP) estimation of means and weights (Gauvain and Lee, 1994)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from hmmhtr.estimation.cmllr import AlignedLine, CmllrEstimator, TransformedModel, assign_aligned_gaussians
from hmmhtr.estimation.shards import Shard
from hmmhtr.estimation.statistics import GaussianStatistics, find_best_gaussians
from hmmhtr.features.projection import Projection
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.gmm import Mixtures, MixtureUpdate
from hmmhtr.hmm.model import OpticalModel

# Prior weights (tau), in frames.
STATE_TAU = 15.0  # for the mean shift that is common to all Gaussians of a state, in all its contexts
MEAN_TAU = 5.0  # for the mean of one Gaussian
WEIGHT_TAU = 4.0  # for the weights of one mixture
VARIANCE_TAU = 20.0  # for the variances of one Gaussian
OTHER_CONTEXT_WEIGHT = 0.3  # of a frame, for the mixtures that its state has next to other characters


class MapStatistics(NamedTuple):
    """Statistics of a writer's transformed frames x_t, for the Gaussians that have any."""

    gaussian_indices: np.ndarray  # (observed Gaussians,)
    occupancy: np.ndarray  # (observed Gaussians,) sum_t gamma(t)
    sums: np.ndarray  # (observed Gaussians, dimensions) sum_t gamma(t) x_t


class WriterAdaptations(NamedTuple):
    pooled: Adaptation  # from all lines of the adaptation data, for the writer's other lines
    leave_one_out: Sequence[Adaptation]  # one per line of the adaptation data, without that line's MAP statistics


@dataclass(frozen=True, eq=False)
class Adapter:
    """Estimates writer adaptations of `model`."""

    model: OpticalModel

    def adapt_to_transcripts(self, adaptation_data: Shard) -> WriterAdaptations:
        transform = self.cmllr_estimator.estimate_transform(adaptation_data).transform
        return self.estimate_adaptations(
            TransformedModel(self.model, transform).align_lines(adaptation_data), transform
        )

    def estimate_adaptations(self, lines: Sequence[AlignedLine], transform: Projection) -> WriterAdaptations:
        """Return the adaptations for the writer of `lines`, after a further CMLLR iteration from `transform`.

        A line's frames are excluded from the means and weights that decode it. Otherwise the next pass would reproduce
        the hypothesis that the line was aligned with, including its errors.
        """
        transform = self.cmllr_estimator.update_transform(lines, transform)
        frames = transform(np.concatenate([line.frames for line in lines], dtype=np.float32))
        frame_weights = self._compute_frame_weights(frames, lines)
        gaussian_indices = np.flatnonzero(np.diff(frame_weights.indptr))
        frame_weights = frame_weights[gaussian_indices].tocsc()
        statistics = MapStatistics(gaussian_indices, frame_weights.sum(axis=1), frame_weights @ frames)
        line_offsets = np.cumsum([0, *(len(line.frames) for line in lines)])
        pooled, *leave_one_out = (
            Adaptation(self, transform, statistics, frames[start:stop], frame_weights[:, start:stop])
            for start, stop in [(0, 0), *pairwise(line_offsets)]
        )
        return WriterAdaptations(pooled, leave_one_out)

    def compute_map_update(self, statistics: MapStatistics) -> MixtureUpdate:
        """Return the MAP update of all means and weights (Gauvain and Lee, 1994).

        The prior of a mean is first shifted with its state, as in structural MAP (Shinoda and Lee, 2001):

            shift_s = sum_m c_m / (sum_m gamma_m + STATE_TAU)
            mu_m'   = mu_m + (c_m + MEAN_TAU shift_s) / (gamma_m + MEAN_TAU)
            w_m'    = WEIGHT_TAU w_m + gamma_m, normalized within the mixture

        Gaussian m has mean mu_m and weight w_m, occupancy gamma_m, and c_m = sum_t gamma_m(t) (x_t - mu_m). The sums
        range over the Gaussians of its state s in all contexts, so shift_s also adapts the Gaussians without frames.
        """
        mixtures = self.model.mixtures
        gaussian_indices, occupancy, sums = statistics
        centered_sums = sums - occupancy[:, None] * mixtures.means[gaussian_indices]
        states = self._state_of_gaussian[gaussian_indices]
        state_gaussians = _build_indicator_matrix(states, self._state_count)
        state_shifts = state_gaussians @ centered_sums / (state_gaussians @ occupancy + STATE_TAU)[:, None]
        observed_shifts = (centered_sums + (MEAN_TAU * state_shifts)[states]) / (occupancy + MEAN_TAU)[:, None]
        shift_indices = self._state_of_gaussian.copy()
        shift_indices[gaussian_indices] = self._state_count + np.arange(len(gaussian_indices))

        weights = WEIGHT_TAU * mixtures.weights
        weights[gaussian_indices] += occupancy
        weights /= np.bincount(mixtures.emission_of_component, weights)[mixtures.emission_of_component]
        return MixtureUpdate(np.concatenate([state_shifts, observed_shifts]), shift_indices, weights / mixtures.weights)

    def estimate_mixtures(self, statistics: GaussianStatistics, variance_floor: np.ndarray) -> Mixtures:
        """Return the MAP mixtures for the `statistics` of a corpus, which suffice for the variances too.

        With mu' from `compute_map_update`, and the symbols of `GaussianStatistics`,

            var' = max((sum_t gamma(t) (x_t - mu')^2 + VARIANCE_TAU var) / (sum_t gamma(t) + VARIANCE_TAU), floor)

        where floor is the smaller of `variance_floor` and the prior variance var.
        """
        prior = self.model.mixtures
        occupancy, sums, squared_sums = statistics.occupancy[:, None], statistics.sums, statistics.squared_sums
        update = self.compute_map_update(MapStatistics(np.arange(len(sums)), statistics.occupancy, sums))
        mixtures = prior.apply_update(update)
        means = mixtures.means
        scatter = squared_sums - 2 * means * sums + occupancy * means**2
        variances = (scatter + VARIANCE_TAU * prior.variances) / (occupancy + VARIANCE_TAU)
        variances = np.maximum(variances, np.minimum(variance_floor, prior.variances))
        return replace(mixtures, variances=variances)

    def _compute_frame_weights(self, frames: np.ndarray, lines: Sequence[AlignedLine]) -> csr_array:
        """Return the (Gaussians, frames) matrix gamma(t), which has an entry for each mixture of a frame's state.

        A writer's few lines cover few contexts, so a frame also counts for the best Gaussian of each other context.
        """
        mixtures = self.model.mixtures
        frame_indices, aligned_gaussians = assign_aligned_gaussians(mixtures, frames, lines)
        aligned_emissions = mixtures.emission_of_component[aligned_gaussians]
        frame_states = _build_indicator_matrix(
            self.model.topology.state_of_emission[aligned_emissions], self._state_count
        )
        emission_ids, entries = frame_states[self.model.topology.state_of_emission].nonzero()
        gaussian_indices = find_best_gaussians(mixtures, frames, frame_indices[entries], emission_ids)
        weights = np.where(emission_ids == aligned_emissions[entries], 1, OTHER_CONTEXT_WEIGHT).astype(np.float32)
        shape = len(mixtures.weights), len(frames)
        return csr_array((weights, (gaussian_indices, frame_indices[entries])), shape=shape)

    @cached_property
    def cmllr_estimator(self) -> CmllrEstimator:
        return CmllrEstimator(self.model)

    @property
    def _state_count(self) -> int:
        return len(self.model.topology.emission_ids)

    @cached_property
    def _state_of_gaussian(self) -> np.ndarray:
        return self.model.topology.state_of_emission[self.model.mixtures.emission_of_component]


def _build_indicator_matrix(labels: np.ndarray, label_count: int) -> csr_array:
    """Return the (`label_count`, items) matrix that is 1 at each item's entry of `labels`."""
    coordinates = labels, np.arange(len(labels))
    return csr_array((np.ones(len(labels), np.float32), coordinates), shape=(label_count, len(labels)))


@dataclass(frozen=True, eq=False)
class Adaptation:
    """One writer's CMLLR transform and MAP statistics, and the part of those that is to be left out."""

    adapter: Adapter
    transform: Projection
    statistics: MapStatistics
    held_out_frames: np.ndarray  # (frames, dimensions) transformed
    held_out_weights: csc_array  # (observed Gaussians, frames) gamma(t)

    def score_frames(self, frames: np.ndarray) -> EmissionScores:
        """Return the adapted emission scores of one line's untransformed `frames`."""
        model = self.adapter.model
        gaussians = model.mixtures.packed_gaussians.apply_update(self._compute_map_update())
        return model.score_frames(self.transform(frames))._replace(gaussians=gaussians)

    def compute_adapted_mixtures(self) -> Mixtures:
        """Return the mixtures with MAP means and weights. They model transformed frames."""
        return self.adapter.model.mixtures.apply_update(self._compute_map_update())

    def _compute_map_update(self) -> MixtureUpdate:
        gaussian_indices, occupancy, sums = self.statistics
        occupancy = np.maximum(occupancy - self.held_out_weights.sum(axis=1), 0)
        sums = sums - self.held_out_weights @ self.held_out_frames
        return self.adapter.compute_map_update(MapStatistics(gaussian_indices, occupancy, sums))
