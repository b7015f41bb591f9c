"""Gaussian mixture models (GMMs) with diagonal covariances, evaluated on 16 frames at a time with SIMD."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import inlined, kernel, uint32
from hmmhtr.hmm.simd import (
    LANE_COUNT,
    FloatVector,
    broadcast,
    exp,
    load_scalar,
    load_vector,
    log,
    maximum,
    prefetch,
    store_vector,
)

GROUP_SIZE = 4  # components evaluated together, so that each feature value is loaded once for all of them
SCALE_OFFSET, CENTER_OFFSET = 0, GROUP_SIZE  # along the last axis of `PackedGaussians.coefficients`
PREFETCH_DISTANCE = 2  # in groups; a large model does not fit in the CPU cache


class MixtureUpdate(NamedTuple):
    """A change of the means and the weights. Components may share a shift."""

    mean_shifts: np.ndarray  # (shifts, dimensions)
    shift_indices: np.ndarray  # (components,) the row of `mean_shifts` that is added to each mean
    weight_factors: np.ndarray  # (components,) multiplied with the weights


class PackedGaussians(NamedTuple):
    """Mixtures packed for evaluation: log(weight * density(x)) = log_constant - sum((x * scale - center) ** 2).

    Here scale = 1 / sqrt(2 * variance) and center = scale * mean, in each dimension. Each mixture is padded to a
    multiple of GROUP_SIZE components, and each group's coefficients are stored in access order.
    """

    offsets: np.ndarray  # (emissions + 1,) as in `Mixtures`
    group_offsets: np.ndarray  # (emissions + 1,) index of each mixture's first group
    log_constants: np.ndarray  # (groups, GROUP_SIZE)
    coefficients: np.ndarray  # (groups, dimensions, 2 * GROUP_SIZE) the scales, then the centers
    max_component_count: int

    def allocate_scratch(self) -> np.ndarray:
        """Return a buffer for the `component_scores` parameter of `score_block`."""
        return np.empty((self.max_component_count + GROUP_SIZE, LANE_COUNT), np.float32)

    def apply_update(self, update: MixtureUpdate) -> PackedGaussians:
        adapted = self._replace(log_constants=self.log_constants.copy(), coefficients=self.coefficients.copy())
        mean_shifts = update.mean_shifts.astype(np.float32, copy=False)
        _adapt_components(adapted, mean_shifts, update.shift_indices, np.log(update.weight_factors))
        return adapted


@dataclass(frozen=True, eq=False)
class Mixtures:
    """One GMM for each emission id. The components of emission e are the rows offsets[e] : offsets[e + 1]."""

    offsets: np.ndarray  # (emissions + 1,)
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, dimensions)
    variances: np.ndarray  # (components, dimensions)

    @classmethod
    def from_single_gaussians(cls, means: np.ndarray, variances: np.ndarray) -> Mixtures:
        """Build one-component mixtures from `means` and `variances`, of shape (emissions, dimensions)."""
        return cls(np.arange(len(means) + 1), np.ones(len(means)), means, variances)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def apply_update(self, update: MixtureUpdate) -> Mixtures:
        means = self.means + update.mean_shifts[update.shift_indices]
        return replace(self, weights=self.weights * update.weight_factors, means=means)

    def to_single_precision(self) -> Mixtures:
        """Return the mixtures with float32 means and variances: the precision of scoring, and half the size."""
        return replace(self, means=self.means.astype(np.float32), variances=self.variances.astype(np.float32))

    @property
    def component_counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def emission_of_component(self) -> np.ndarray:
        """The emission id of each component."""
        return np.repeat(np.arange(len(self)), self.component_counts)

    @cached_property
    def packed_gaussians(self) -> PackedGaussians:
        group_offsets = np.append(0, np.cumsum(-(-self.component_counts // GROUP_SIZE))).astype(np.int32)
        log_constants = np.zeros((group_offsets[-1], GROUP_SIZE), np.float32)
        coefficients = np.zeros((group_offsets[-1], self.means.shape[1], 2 * GROUP_SIZE), np.float32)
        max_component_count = int(self.component_counts.max(initial=0))
        packed = PackedGaussians(
            self.offsets.astype(np.int32), group_offsets, log_constants, coefficients, max_component_count
        )
        weights, means, variances = (
            np.ascontiguousarray(array, float) for array in (self.weights, self.means, self.variances)
        )
        _pack_components(weights, means, variances, packed)
        return packed


@inlined
def _locate_component(gaussians: PackedGaussians, emission_id: int, component: int) -> tuple[int, int]:
    """Return the group that stores `component` of `emission_id`, and the component's slot in that group."""
    group, slot = divmod(component - gaussians.offsets[emission_id], GROUP_SIZE)
    return uint32(gaussians.group_offsets[emission_id] + group), uint32(slot)


@kernel
def _adapt_components(
    gaussians: PackedGaussians, mean_shifts: np.ndarray, shift_indices: np.ndarray, log_weight_factors: np.ndarray
) -> None:
    """Shift the means and scale the weights of `gaussians`, in place.

    mean_shifts, shift_indices: as in `MixtureUpdate`.
    log_weight_factors: (components,) added to the log weights.
    """
    for emission_id in range(len(gaussians.offsets) - 1):
        for component in range(gaussians.offsets[emission_id], gaussians.offsets[emission_id + 1]):
            group, slot = _locate_component(gaussians, emission_id, component)
            gaussians.log_constants[group, slot] += log_weight_factors[component]
            coefficients = gaussians.coefficients[group]
            shift = mean_shifts[shift_indices[component]]
            for dimension in range(len(shift)):
                scale = coefficients[dimension, SCALE_OFFSET + slot]
                coefficients[dimension, CENTER_OFFSET + slot] += shift[dimension] * scale


@kernel
def _pack_components(weights: np.ndarray, means: np.ndarray, variances: np.ndarray, gaussians: PackedGaussians) -> None:
    """Fill the coefficients and the log constants, log(weight * product(scale / sqrt(pi))), of `gaussians`.

    weights: (components,) mixture weights.
    means, variances: (components, dimensions).
    gaussians: output, with its offsets already set.
    """
    for emission_id in range(len(gaussians.offsets) - 1):
        for component in range(gaussians.offsets[emission_id], gaussians.offsets[emission_id + 1]):
            group, slot = _locate_component(gaussians, emission_id, component)
            product = weights[component]
            log_constant = 0.0
            for dimension in range(means.shape[1]):
                scale = 1 / np.sqrt(2 * variances[component, dimension])
                gaussians.coefficients[group, dimension, SCALE_OFFSET + slot] = scale
                gaussians.coefficients[group, dimension, CENTER_OFFSET + slot] = scale * means[component, dimension]
                product *= scale / np.sqrt(np.pi)
                # One logarithm per dimension is slow, and one product over all dimensions could overflow.
                if dimension % 16 == 15:
                    log_constant = log_constant + np.log(product)
                    product = 1.0
            gaussians.log_constants[group, slot] = log_constant + np.log(product)


@inlined
def _accumulate_dimension(score: FloatVector, x: FloatVector, coefficients: np.ndarray, index: int) -> FloatVector:
    """Return score - (x * scale - center) ** 2, for the scale and center at flat `index` of `coefficients`."""
    distance = x * load_scalar(coefficients, index + SCALE_OFFSET) - load_scalar(coefficients, index + CENTER_OFFSET)
    return score - distance * distance


@inlined
def score_block(
    gaussians: PackedGaussians, emission_id: int, block: np.ndarray, component_scores: np.ndarray
) -> FloatVector:
    """Return the log likelihood log sum_k w_k N(x; mean_k, variance_k) of each frame x of `block` (log-sum-exp).

    gaussians: the packed mixtures.
    emission_id: the mixture to evaluate, whose component k has weight w_k.
    block: (dimensions, LANE_COUNT) one frame per lane.
    component_scores: (at least the padded component count, LANE_COUNT) output; row k is the log of term k.
    """
    first_group = gaussians.group_offsets[emission_id]
    coefficients, log_constants = gaussians.coefficients, gaussians.log_constants
    stride = 2 * GROUP_SIZE * len(block)
    for group in range(first_group, gaussians.group_offsets[emission_id + 1]):
        score_0 = broadcast(log_constants[group, 0])
        score_1 = broadcast(log_constants[group, 1])
        score_2 = broadcast(log_constants[group, 2])
        score_3 = broadcast(log_constants[group, 3])
        for dimension in range(len(block)):
            x = load_vector(block, dimension)
            index = group * stride + 2 * GROUP_SIZE * dimension
            prefetch(coefficients, index + PREFETCH_DISTANCE * stride)
            score_0 = _accumulate_dimension(score_0, x, coefficients, index)
            score_1 = _accumulate_dimension(score_1, x, coefficients, index + 1)
            score_2 = _accumulate_dimension(score_2, x, coefficients, index + 2)
            score_3 = _accumulate_dimension(score_3, x, coefficients, index + 3)
        for slot, score in enumerate((score_0, score_1, score_2, score_3)):
            store_vector(component_scores, GROUP_SIZE * (group - first_group) + slot, score)

    component_count = gaussians.offsets[emission_id + 1] - gaussians.offsets[emission_id]
    max_score = load_vector(component_scores, 0)
    for k in range(1, component_count):
        max_score = maximum(max_score, load_vector(component_scores, k))
    total = broadcast(0.0)
    for k in range(component_count):
        total = total + exp(load_vector(component_scores, k) - max_score)
    return max_score + log(total)
