"""Boosted maximum mutual information (Povey et al., 2008), optimized with the extended Baum-Welch (EBW) update.

For a line with frames X and transcript W, the objective is

    F = log( p(X | W)^kappa P(W) / sum_s p(X, s)^kappa P(s) exp(-b A(s)) )

where s ranges over the paths of the denominator graph, P is the character bigram, kappa the acoustic scale, b the
boosting factor, and A(s) the expected number of frames in which s has the same emission id as the transcript.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hmmhtr.estimation.line_weights import compute_line_weights
from hmmhtr.estimation.shards import Shard
from hmmhtr.estimation.statistics import accumulate_gaussian_statistics
from hmmhtr.hmm.emissions import create_gmm_scores, subtract_from_scores
from hmmhtr.hmm.forward_backward import ForwardBackwardResult, run_forward_backward
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.graph import HmmGraph, build_training_graph
from hmmhtr.hmm.model import OpticalModel

I_SMOOTHING_TAU = 15.0  # in frames; the weight of I-smoothing toward the current parameters


class MmiStatistics(NamedTuple):
    """Numerator minus denominator statistics, additive over shards. The first three are as in GaussianStatistics."""

    occupancy: np.ndarray
    sums: np.ndarray
    squared_sums: np.ndarray
    denominator_occupancy: np.ndarray  # (Gaussians,) after cancellation against the numerator
    objective: np.ndarray  # 0-dimensional: F summed over lines, without the constant log P(W)


class _EmissionPosteriors(NamedTuple):
    """The entries of a sparse (emissions, frames) matrix of posteriors."""

    frame_indices: np.ndarray
    emission_ids: np.ndarray
    posteriors: np.ndarray


@dataclass(frozen=True)
class MmiAccumulator:
    """The E-step of boosted MMI: forward-backward over the numerator and denominator graphs."""

    denominator_graph: HmmGraph  # built with the same `acoustic_scale`
    acoustic_scale: float  # kappa, which multiplies the emission and transition log probabilities
    boost: float = 0.2  # b, the margin per frame by which the transcript should outscore other paths
    beam: float = 6.0  # for the denominator; the numerator's is twice as wide
    threshold: float = 0.01  # only posteriors above this are accumulated

    def accumulate_statistics(self, model: OpticalModel, shard: Shard) -> MmiStatistics:
        """Return the MMI statistics of `shard`. A line is skipped if either graph has no path within its beam."""
        # Denominator posteriors are negated. The empty entry keeps np.concatenate valid if every line is skipped.
        signed_posteriors = [_EmissionPosteriors(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))]
        objective, fit_scores = 0.0, []
        for line_offset, (sample, frames) in zip(shard.line_offsets.tolist(), shard, strict=False):
            emission_scores = create_gmm_scores(model.mixtures, frames, self.acoustic_scale)
            numerator_graph = build_training_graph(model.topology, sample.characters).graph
            numerator_graph.arcs["weight"] *= self.acoustic_scale
            numerator = run_forward_backward(
                numerator_graph, emission_scores, beam=2 * self.beam, threshold=self.threshold
            )
            if numerator is None:
                continue
            frame_indices, emission_ids, posteriors = _get_emission_posteriors(numerator_graph, numerator)
            # Boosting: penalize the denominator paths where they agree with the transcript.
            subtract_from_scores(emission_scores, frame_indices, emission_ids, self.boost * posteriors)
            denominator = run_forward_backward(
                self.denominator_graph, emission_scores, beam=self.beam, threshold=self.threshold / 4
            )
            if denominator is None:
                continue
            signed_posteriors.append(_EmissionPosteriors(frame_indices + line_offset, emission_ids, posteriors))
            frame_indices, emission_ids, posteriors = _get_emission_posteriors(self.denominator_graph, denominator)
            signed_posteriors.append(_EmissionPosteriors(frame_indices + line_offset, emission_ids, -posteriors))
            objective += numerator.log_likelihood - denominator.log_likelihood
            fit_scores.append((numerator.log_likelihood - denominator.log_likelihood) / len(frames))

        # MMI learns most from the lines that it gets wrong, which include those with a wrong transcript.
        for entry, weight in zip(signed_posteriors[1:], compute_line_weights(fit_scores).repeat(2), strict=True):
            entry.posteriors[:] *= weight

        # Duplicate entries are summed, so numerator and denominator posteriors cancel for each emission and frame.
        frame_indices, emission_ids, posteriors = map(np.concatenate, zip(*signed_posteriors, strict=True))
        shape = len(model.mixtures), len(shard.frames)
        differences = csr_array((posteriors, (emission_ids, frame_indices)), shape=shape)
        numerator_stats, denominator_stats = (
            accumulate_gaussian_statistics(model.mixtures, shard.frames, matrix * (matrix > self.threshold))
            for matrix in (differences, -differences)
        )
        occupancy, sums, squared_sums = map(np.subtract, numerator_stats, denominator_stats, strict=True)
        return MmiStatistics(occupancy, sums, squared_sums, denominator_stats.occupancy, np.array(objective))


def _get_emission_posteriors(graph: HmmGraph, result: ForwardBackwardResult) -> _EmissionPosteriors:
    records = result.posteriors
    return _EmissionPosteriors(records["frame"], graph.emission_ids[records["node"]], records["weight"])


def update_ebw(mixtures: Mixtures, statistics: MmiStatistics, variance_floor: np.ndarray) -> Mixtures:
    """Return `mixtures` after one extended Baum-Welch update (Woodland and Povey, 2002).

    For a Gaussian with weight w, mean mu and variance var, let gamma(t) be its numerator minus its denominator
    posterior for frame x_t, and gamma the sum over t. Then

        mu'  = mu + sum_t gamma(t) (x_t - mu) / (gamma + D)
        var' = max((sum_t gamma(t) (x_t - mu)^2 + D var) / (gamma + D) - (mu' - mu)^2, variance_floor)
        w'   = w (1 + gamma / D), normalized within the mixture

    The weight update is the growth transform of Gopalakrishnan et al. (1991) with each Gaussian's own D, instead of
    Woodland and Povey's constrained maximization. The smoothing constant D counts as that many frames drawn from the
    current Gaussian:

        D = max(2 gamma_den, 2 D_min) + I_SMOOTHING_TAU

    where gamma_den is the denominator occupancy, and D_min the value above which var' is positive in every dimension.
    """
    means, variances = mixtures.means, mixtures.variances
    occupancy = statistics.occupancy[:, None]
    centered_sums = statistics.sums - occupancy * means
    standardized_squares = (statistics.squared_sums - 2 * means * statistics.sums + occupancy * means**2) / variances
    # var' = 0 is a quadratic equation in D with these coefficients, and D_min is its larger root.
    linear_coefficient = occupancy + standardized_squares
    constant_coefficient = occupancy * standardized_squares - centered_sums**2 / variances
    discriminant = np.maximum(linear_coefficient**2 - 4 * constant_coefficient, 0)
    min_smoothing = (np.sqrt(discriminant) - linear_coefficient).max(axis=1) / 2
    smoothing_constant = (np.maximum(2 * statistics.denominator_occupancy, 2 * min_smoothing) + I_SMOOTHING_TAU)[
        :, None
    ]

    smoothed_occupancy = occupancy + smoothing_constant
    mean_shifts = centered_sums / smoothed_occupancy
    new_variances = variances * (standardized_squares + smoothing_constant) / smoothed_occupancy - mean_shifts**2
    weights = mixtures.weights * (1 + occupancy / smoothing_constant).ravel()
    weights /= np.bincount(mixtures.emission_of_component, weights)[mixtures.emission_of_component]
    return replace(
        mixtures, weights=weights, means=means + mean_shifts, variances=np.maximum(new_variances, variance_floor)
    )
