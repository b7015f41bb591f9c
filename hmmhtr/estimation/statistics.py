"""Accumulation of the sufficient statistics of diagonal Gaussians, from the state posteriors of Baum-Welch's E-step."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hmmhtr.common.jit import inlined, kernel
from hmmhtr.estimation.e_step import Alignment
from hmmhtr.estimation.shards import Shard
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.gmm import Mixtures, PackedGaussians, score_block
from hmmhtr.hmm.simd import LANE_COUNT, exp, load_vector, store_vector

MIN_RESPONSIBILITY = 1e-4  # a frame is not accumulated for a component whose responsibility is no larger than this


class GaussianStatistics(NamedTuple):
    """Zeroth-, first- and second-order statistics of frames x_t, additive over shards.

    gamma_m(t) is the posterior of Gaussian m at frame t.
    """

    occupancy: np.ndarray  # (Gaussians,) sum_t gamma_m(t)
    sums: np.ndarray  # (Gaussians, dimensions) sum_t gamma_m(t) x_t
    squared_sums: np.ndarray  # (Gaussians, dimensions) sum_t gamma_m(t) x_t^2

    @classmethod
    def create_zeros(cls, gaussian_count: int, dimension_count: int) -> GaussianStatistics:
        shape = gaussian_count, dimension_count
        return cls(np.zeros(gaussian_count), np.zeros(shape), np.zeros(shape))


class GaussianAssignment(NamedTuple):
    """A hard alignment of some frames to Gaussians, as parallel arrays."""

    frame_indices: np.ndarray
    gaussian_indices: np.ndarray


def sum_statistics[Statistics: tuple[Any, ...]](shard_statistics: Iterable[Statistics]) -> Statistics:
    """Sum `shard_statistics` field by field, in order, and return the first element, which is updated in place.

    Every field must support in-place addition, so a scalar is stored as a 0-dimensional array.
    """
    iterator = iter(shard_statistics)
    total = next(iterator)
    for statistics in iterator:
        for accumulator, increment in zip(total, statistics, strict=True):
            accumulator += increment
    return total


def build_class_posteriors(
    class_ids: np.ndarray, class_count: int, alignment: Alignment, frame_count: int
) -> csr_array:
    """Return the (`class_count`, `frame_count`) matrix of the state posteriors, summed within each class.

    `class_ids` has the class of each entry of `alignment`.
    """
    coordinates = class_ids, alignment.frame_indices
    return csr_array((alignment.state_posteriors, coordinates), shape=(class_count, frame_count))


def accumulate_class_statistics(frames: np.ndarray, class_posteriors: csr_array) -> GaussianStatistics:
    """Return the statistics of one Gaussian per row of `class_posteriors`, of shape (classes, frames)."""
    return GaussianStatistics(
        np.asarray(class_posteriors.sum(axis=1), float),
        np.asarray(class_posteriors @ frames, float),
        np.asarray(class_posteriors @ frames**2, float),
    )


def accumulate_context_statistics(
    class_of_context: np.ndarray, shard: Shard, alignment: Alignment
) -> GaussianStatistics:
    """Return the statistics of one Gaussian per class, where `class_of_context` maps context ids to classes."""
    class_ids = class_of_context[alignment.context_ids]
    class_count = class_of_context.max() + 1
    return accumulate_class_statistics(
        shard.frames, build_class_posteriors(class_ids, class_count, alignment, len(shard.frames))
    )


def accumulate_shard_statistics(mixtures: Mixtures, shard: Shard, alignment: Alignment) -> GaussianStatistics:
    """Return the statistics of every Gaussian of `mixtures` over the frames of `shard`."""
    return accumulate_gaussian_statistics(mixtures, shard.frames, alignment.build_posterior_matrix(len(shard.frames)))


def accumulate_gaussian_statistics(mixtures: Mixtures, frames: np.ndarray, posteriors: csr_array) -> GaussianStatistics:
    """Return the statistics of every Gaussian, given the state `posteriors`, of shape (emissions, frames).

    The posterior gamma_j(t) of state j is divided among its components m by their responsibilities (Rabiner, 1989):

        gamma_jm(t) = gamma_j(t) * w_jm N(x_t; mu_jm, var_jm) / sum_k w_jk N(x_t; mu_jk, var_jk)

    where x_t is a frame, and w, mu and var are the weights, means and variances of `mixtures`.
    """
    statistics = GaussianStatistics.create_zeros(*mixtures.means.shape)
    row_offsets = posteriors.indptr.astype(np.int64)
    frame_indices = posteriors.indices.astype(np.int32, copy=False)
    block = np.zeros((frames.shape[1], LANE_COUNT), np.float32)
    gaussians = mixtures.packed_gaussians
    _accumulate_components(
        gaussians, frames, row_offsets, frame_indices, posteriors.data, block, gaussians.allocate_scratch(), statistics
    )
    return statistics


@kernel
def _accumulate_components(
    gaussians: PackedGaussians,
    frames: np.ndarray,
    row_offsets: np.ndarray,
    frame_indices: np.ndarray,
    state_posteriors: np.ndarray,
    block: np.ndarray,
    responsibilities: np.ndarray,
    statistics: GaussianStatistics,
) -> None:
    """Add each frame to the statistics of its states' components, weighted by gamma_jm(t).

    gaussians: the mixtures, packed for scoring.
    frames: (frames, dimensions) the feature vectors.
    row_offsets: (emissions + 1,) emission e has the entries row_offsets[e] : row_offsets[e + 1].
    frame_indices: (entries,) the frame of each entry.
    state_posteriors: (entries,) gamma_j(t) of each entry.
    block: (dimensions, LANE_COUNT) scratch buffer for the frames that are scored together.
    responsibilities: (components, LANE_COUNT) scratch buffer for the log weighted densities, then the responsibilities.
    statistics: one row per Gaussian; updated in place.
    """
    for emission in range(len(row_offsets) - 1):
        for start in range(row_offsets[emission], row_offsets[emission + 1], LANE_COUNT):
            lane_count = min(LANE_COUNT, row_offsets[emission + 1] - start)
            _gather_frames(frames, frame_indices[start : start + lane_count], block)
            log_likelihood = score_block(gaussians, emission, block, responsibilities)
            for component in range(gaussians.offsets[emission + 1] - gaussians.offsets[emission]):
                store_vector(
                    responsibilities, component, exp(load_vector(responsibilities, component) - log_likelihood)
                )
                for lane in range(lane_count):
                    if responsibilities[component, lane] > MIN_RESPONSIBILITY:
                        posterior = responsibilities[component, lane] * state_posteriors[start + lane]
                        gaussian_index = gaussians.offsets[emission] + component
                        _add_frame(statistics, gaussian_index, frames[frame_indices[start + lane]], posterior)


@inlined
def _add_frame(statistics: GaussianStatistics, gaussian_index: int, frame: np.ndarray, posterior: float) -> None:
    """Add `frame`, of shape (dimensions,), to row `gaussian_index` of `statistics`, weighted by `posterior`."""
    statistics.occupancy[gaussian_index] += posterior
    sums, squared_sums = statistics.sums[gaussian_index], statistics.squared_sums[gaussian_index]
    for dimension in range(len(frame)):
        weighted_value = np.float64(frame[dimension]) * posterior
        sums[dimension] += weighted_value
        squared_sums[dimension] += weighted_value * frame[dimension]


@inlined
def _gather_frames(frames: np.ndarray, frame_indices: np.ndarray, block: np.ndarray) -> None:
    """Copy the rows `frame_indices`, at most LANE_COUNT of them, to the columns of `block`.

    `frames` has shape (frames, dimensions), and `block` (dimensions, LANE_COUNT).
    """
    for lane in range(len(frame_indices)):
        frame = frames[frame_indices[lane]]
        for dimension in range(len(frame)):
            block[dimension, lane] = frame[dimension]


def assign_gaussians(mixtures: Mixtures, frames: np.ndarray, alignment: Alignment) -> GaussianAssignment:
    """Assign each frame to the component with the largest weighted density in its most probable state.

    Only frames for which a state other than whitespace has a posterior above 0.5 in `alignment` are assigned.
    """
    is_selected = (alignment.state_posteriors > 0.5) & (alignment.emission_ids != WHITESPACE)
    frame_indices, emission_ids = alignment.frame_indices[is_selected], alignment.emission_ids[is_selected]
    return GaussianAssignment(frame_indices, find_best_gaussians(mixtures, frames, frame_indices, emission_ids))


def find_best_gaussians(
    mixtures: Mixtures, frames: np.ndarray, frame_indices: np.ndarray, emission_ids: np.ndarray
) -> np.ndarray:
    """Return, for each of `frame_indices`, the best Gaussian of its entry in the sorted `emission_ids`."""
    row_offsets = np.searchsorted(emission_ids, np.arange(len(mixtures) + 1))
    block = np.zeros((frames.shape[1], LANE_COUNT), np.float32)
    gaussian_indices = np.empty(len(frame_indices), np.int32)
    gaussians = mixtures.packed_gaussians
    _find_best_components(
        gaussians, frames, row_offsets, frame_indices, block, gaussians.allocate_scratch(), gaussian_indices
    )
    return gaussian_indices


@kernel
def _find_best_components(
    gaussians: PackedGaussians,
    frames: np.ndarray,
    row_offsets: np.ndarray,
    frame_indices: np.ndarray,
    block: np.ndarray,
    log_densities: np.ndarray,
    gaussian_indices: np.ndarray,
) -> None:
    """Find, for each entry, the component of its emission's mixture with the largest weighted density.

    gaussians: the mixtures, packed for scoring.
    frames: (frames, dimensions) the feature vectors.
    row_offsets: (emissions + 1,) emission e has the entries row_offsets[e] : row_offsets[e + 1].
    frame_indices: (entries,) the frame of each entry.
    block: (dimensions, LANE_COUNT) scratch buffer for the frames that are scored together.
    log_densities: (components, LANE_COUNT) scratch buffer for the log weighted densities.
    gaussian_indices: (entries,) output: the index of the best component among all Gaussians.
    """
    for emission in range(len(row_offsets) - 1):
        for start in range(row_offsets[emission], row_offsets[emission + 1], LANE_COUNT):
            lane_count = min(LANE_COUNT, row_offsets[emission + 1] - start)
            _gather_frames(frames, frame_indices[start : start + lane_count], block)
            score_block(gaussians, emission, block, log_densities)
            for lane in range(lane_count):
                best_component = 0
                for component in range(gaussians.offsets[emission + 1] - gaussians.offsets[emission]):
                    is_better = log_densities[component, lane] > log_densities[best_component, lane]
                    best_component = component if is_better else best_component
                gaussian_indices[start + lane] = gaussians.offsets[emission] + best_component
