"""Constrained MLLR (Gales, 1998; fMLLR in Kaldi): the maximum-likelihood affine transform of one writer's frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmhtr.estimation.shards import Shard
from hmmhtr.estimation.statistics import GaussianAssignment, find_best_gaussians
from hmmhtr.estimation.transforms import estimate_constrained_transform, sum_weighted_outer_products
from hmmhtr.features.projection import Projection
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.forward_backward import run_viterbi
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.pruning import retry_with_wider_beam
from hmmhtr.hmm.topology import Topology

PRIOR_FRAME_COUNT = 1000  # the weight of the prior, which keeps the transform near the identity if data is scarce
ALIGNMENT_BEAMS = (150.0, 1200.0)


class AlignedLine(NamedTuple):
    characters: np.ndarray  # the transcript or the hypothesis; see `Alphabet.encode_line`
    frames: np.ndarray  # (frames, dimensions) untransformed
    emission_ids: np.ndarray  # (frames,) of the Viterbi path; all WHITESPACE if there is none
    score: float  # of that path, or NaN


def align_line(topology: Topology, characters: np.ndarray, frames: np.ndarray, scores: EmissionScores) -> AlignedLine:
    """Return `frames` with the best path of their `scores` through the HMM of `characters`."""
    graph = build_training_graph(topology, characters).graph
    if path := retry_with_wider_beam(lambda beam: run_viterbi(graph, scores, beam=beam), ALIGNMENT_BEAMS):
        return AlignedLine(characters, frames, graph.emission_ids[path.nodes], path.score)
    return AlignedLine(characters, frames, np.full(len(frames), WHITESPACE), np.nan)


def assign_aligned_gaussians(
    mixtures: Mixtures, frames: np.ndarray, lines: Sequence[AlignedLine]
) -> GaussianAssignment:
    """Return the best Gaussian of each frame's state, except for whitespace. `frames` are those of all `lines`."""
    emission_ids = np.concatenate([line.emission_ids for line in lines])
    frame_indices = np.argsort(emission_ids, kind="stable").astype(np.int32)[
        np.count_nonzero(emission_ids == WHITESPACE) :
    ]
    return GaussianAssignment(
        frame_indices, find_best_gaussians(mixtures, frames, frame_indices, emission_ids[frame_indices])
    )


@dataclass(frozen=True, eq=False)
class TransformedModel:
    """The `FrameScorer` that applies `transform` to the frames. Its scores omit the Jacobian, which all paths share."""

    model: OpticalModel
    transform: Projection

    def score_frames(self, frames: np.ndarray) -> EmissionScores:
        return self.model.score_frames(self.transform(frames))

    def align_lines(self, adaptation_data: Shard) -> list[AlignedLine]:
        return [
            align_line(self.model.topology, sample.characters, frames, self.score_frames(frames))
            for sample, frames in adaptation_data
        ]


class CmllrEstimate(NamedTuple):
    transform: Projection
    log_likelihood_gain: float  # of the first EM iteration, per frame and dimension, less that from overfitting


class CmllrStatistics(NamedTuple):
    """Sufficient statistics of CMLLR, in the notation of Gales (1998).

    zeta_t is the extended frame [x_t, 1], and mu_t and var_t are the mean and variance of its Gaussian.
    """

    frame_count: float  # beta
    quadratic_terms: np.ndarray  # (dimensions, dimensions + 1, dimensions + 1) G_d = sum_t zeta_t zeta_t^T / var_td
    linear_terms: np.ndarray  # (dimensions, dimensions + 1) k_d = sum_t mu_td zeta_t / var_td


@dataclass(frozen=True, eq=False)
class CmllrEstimator:
    """Estimates CMLLR transforms for `model`."""

    model: OpticalModel

    def estimate_transform(self, adaptation_data: Shard) -> CmllrEstimate:
        """Return the transform A x + b for the writer of `adaptation_data`, after two EM iterations.

        The transcripts may be first-pass hypotheses. Each iteration aligns the frames under the current transform.
        """
        identity = np.eye(adaptation_data.frames.shape[1], dtype=np.float32)
        transform = Projection(np.zeros_like(identity[0]), identity)
        initial_lines = TransformedModel(self.model, transform).align_lines(adaptation_data)
        transform = self.update_transform(initial_lines, transform)
        lines = TransformedModel(self.model, transform).align_lines(adaptation_data)
        log_jacobian = np.linalg.slogdet(transform.matrix)[1]
        gains = [
            line.score + len(line.frames) * log_jacobian - initial_line.score
            for line, initial_line in zip(lines, initial_lines, strict=True)
        ]
        chance_gain = len(identity) / (len(adaptation_data.frames) + PRIOR_FRAME_COUNT)
        gain = np.nansum(gains) / adaptation_data.frames.size - chance_gain
        return CmllrEstimate(self.update_transform(lines, transform), gain)

    def update_transform(self, lines: Sequence[AlignedLine], transform: Projection) -> Projection:
        """Return the result of one EM iteration from `transform`; see `estimate_constrained_transform`."""
        statistics, prior = self._accumulate_statistics(lines, transform), self._prior_statistics
        extended_matrix = estimate_constrained_transform(
            statistics.quadratic_terms + prior.quadratic_terms,
            statistics.linear_terms + prior.linear_terms,
            statistics.frame_count + prior.frame_count,
        )
        matrix, bias = extended_matrix[:, :-1], extended_matrix[:, -1]
        # A Projection subtracts a mean and then multiplies row vectors: A x + b = A (x - mean), mean = -A^-1 b.
        return Projection(-np.linalg.solve(matrix, bias).astype(np.float32), matrix.T.astype(np.float32))

    def _accumulate_statistics(self, lines: Sequence[AlignedLine], transform: Projection) -> CmllrStatistics:
        """Return the statistics of the untransformed frames, with the Gaussians that fit them under `transform`."""
        mixtures, frames = self.model.mixtures, np.concatenate([line.frames for line in lines], dtype=np.float32)
        frame_indices, gaussian_indices = assign_aligned_gaussians(mixtures, transform(frames), lines)
        extended_frames = _append_ones(frames[frame_indices])
        precisions = (1 / mixtures.variances[gaussian_indices]).astype(np.float32)
        linear_terms = (precisions * mixtures.means[gaussian_indices]).T @ extended_frames
        return CmllrStatistics(
            len(frame_indices), sum_weighted_outer_products(extended_frames, precisions), linear_terms
        )

    @cached_property
    def _prior_statistics(self) -> CmllrStatistics:
        """The expected statistics of PRIOR_FRAME_COUNT frames from a subsample of the non-whitespace Gaussians."""
        mixtures = self.model.mixtures
        character_gaussians = np.flatnonzero(mixtures.emission_of_component != WHITESPACE)
        subsample = character_gaussians[:: 1 + len(character_gaussians) // (4 * PRIOR_FRAME_COUNT)]
        means = mixtures.means[subsample]
        variances = mixtures.variances[subsample]
        weights = mixtures.weights[subsample]
        weighted_precisions = PRIOR_FRAME_COUNT * weights[:, None] / weights.sum() / variances
        # E[x x^T] = mu mu^T + diag(var)
        quadratic_terms = sum_weighted_outer_products(_append_ones(means), weighted_precisions)
        diagonal = np.arange(means.shape[1])
        quadratic_terms[:, diagonal, diagonal] += weighted_precisions.T @ variances
        linear_terms = (weighted_precisions * means).T @ _append_ones(means)
        return CmllrStatistics(PRIOR_FRAME_COUNT, quadratic_terms, linear_terms)


def _append_ones(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)
