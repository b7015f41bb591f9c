"""The maximization step (M-step) of Baum-Welch, and mixture splitting (the HTK Book's "mixing up")."""

import heapq
from dataclasses import replace

import numpy as np

from hmmhtr.estimation.statistics import GaussianStatistics
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import Topology, expand_run_lengths

MIN_GAUSSIAN_OCCUPANCY = 3.0  # in frames; a Gaussian with a lower occupancy is removed
SPLIT_PERTURBATION = 0.2  # of the means after a split, in standard deviations


def update_mixtures(mixtures: Mixtures, statistics: GaussianStatistics, variance_floor: np.ndarray) -> Mixtures:
    """Return the maximum-likelihood weights, means and variances for `statistics` (Rabiner, 1989).

        w_m   = gamma_m / sum_k gamma_k
        mu_m  = sum_t gamma_m(t) x_t / gamma_m
        var_m = max(sum_t gamma_m(t) x_t^2 / gamma_m - mu_m^2, variance_floor)

    gamma_m(t) is the posterior of component m for frame x_t, the occupancy gamma_m is its sum over t, and k ranges over
    the components of the same mixture. Components with gamma_m < MIN_GAUSSIAN_OCCUPANCY are removed. If that applies to
    all components of a mixture, the mixture keeps its parameters from `mixtures`.
    """
    emission_ids = mixtures.emission_of_component
    occupancy = statistics.occupancy
    is_estimable = occupancy >= MIN_GAUSSIAN_OCCUPANCY
    is_unchanged = (np.bincount(emission_ids, is_estimable) == 0)[emission_ids]
    divisor = np.maximum(occupancy, MIN_GAUSSIAN_OCCUPANCY)[:, None]
    means = np.where(is_unchanged[:, None], mixtures.means, statistics.sums / divisor)
    variances = np.where(is_unchanged[:, None], mixtures.variances, statistics.squared_sums / divisor - means**2)

    keep_mask = is_estimable | is_unchanged
    emission_ids = emission_ids[keep_mask]
    weights = np.where(is_unchanged, mixtures.weights, occupancy)[keep_mask]
    weights = weights / np.bincount(emission_ids, weights)[emission_ids]
    offsets = np.searchsorted(emission_ids, np.arange(len(mixtures) + 1))
    return Mixtures(offsets, weights, means[keep_mask], np.maximum(variances[keep_mask], variance_floor))


def update_transitions(topology: Topology, transition_counts: np.ndarray, *, pseudocount: float = 1.0) -> Topology:
    """Return `topology` with reestimated transition probabilities (Rabiner, 1989, with additive smoothing).

        a_ij = (c_ij + pseudocount) / sum_k (c_ik + pseudocount)

    c_ij is the expected count in `transition_counts`. Only transitions with a nonzero probability in `topology` get the
    `pseudocount`, which keeps them nonzero. A row without counts becomes uniform over them, or is unchanged if
    `pseudocount` is 0.
    """
    smoothed_counts = transition_counts + pseudocount * (topology.transitions > 0)
    row_totals = smoothed_counts.sum(axis=1, keepdims=True)
    probabilities = np.divide(smoothed_counts, row_totals, out=topology.transitions.copy(), where=row_totals > 0)
    return replace(topology, transitions=probabilities)


def split_mixtures(mixtures: Mixtures, target_sizes: np.ndarray, rng: np.random.Generator) -> Mixtures:
    """Split the component with the largest weight in each mixture, until mixture e has `target_sizes[e]` components.

    A split halves the weight and copies the variance. The means of the copies are perturbed randomly, with `rng`.
    """
    parents, weights = [], []
    for emission, target_size in enumerate(target_sizes):
        components = range(mixtures.offsets[emission], mixtures.offsets[emission + 1])
        component_weights = mixtures.weights[components].tolist()
        # heapq is a min-heap, so the weights are negated.
        heap = [(-weight, component) for component, weight in zip(components, component_weights, strict=True)]
        heapq.heapify(heap)
        while len(heap) < target_size:
            negated_weight, component = heap[0]
            split_entry = negated_weight / 2, component
            heapq.heapreplace(heap, split_entry)
            heapq.heappush(heap, split_entry)
        for negated_weight, component in sorted(heap, key=lambda entry: entry[1]):
            parents.append(component)
            weights.append(-negated_weight)
    parent_indices = np.array(parents)
    copy_counts = np.bincount(parent_indices)
    # The perturbations of one Gaussian's copies are centered, so that the average of their means is the parent's mean.
    perturbations = rng.standard_normal((len(parent_indices), mixtures.means.shape[1]))
    perturbation_sums = np.add.reduceat(perturbations, np.cumsum(copy_counts) - copy_counts)
    perturbations -= (perturbation_sums / copy_counts[:, None])[parent_indices]
    variances = mixtures.variances[parent_indices]
    means = mixtures.means[parent_indices] + SPLIT_PERTURBATION * np.sqrt(2 * variances) * perturbations
    offsets = np.concatenate([[0], np.cumsum(np.maximum(target_sizes, mixtures.component_counts))])
    return Mixtures(offsets, np.array(weights), means, variances)


def estimate_single_gaussians(
    statistics: GaussianStatistics, global_mean: np.ndarray, global_variance: np.ndarray, variance_floor: np.ndarray
) -> Mixtures:
    """Return one Gaussian per row of `statistics`.

    A row whose occupancy is below MIN_GAUSSIAN_OCCUPANCY gets `global_mean` and `global_variance`.
    """
    repetitions = len(statistics.occupancy), 1
    flat_mixtures = Mixtures.from_single_gaussians(
        np.tile(global_mean, repetitions), np.tile(global_variance, repetitions)
    )
    return update_mixtures(flat_mixtures, statistics, variance_floor)


def resample_states(model: OpticalModel, topology: Topology) -> OpticalModel:
    """Return the context-independent `model` converted to `topology`, which has different state counts.

    Each new state copies the mixture of the old state at the same relative position in its character.
    """
    old_topology, mixtures = model.topology, model.mixtures
    character_ids, positions = expand_run_lengths(topology.state_counts)
    old_positions = (positions + 0.5) * old_topology.state_counts[character_ids] / topology.state_counts[character_ids]
    old_states = old_topology.state_offsets[character_ids] + old_positions.astype(int)
    mixture_sizes = mixtures.component_counts[old_states]
    state_indices, component_indices = expand_run_lengths(mixture_sizes)
    gaussian_indices = mixtures.offsets[old_states][state_indices] + component_indices
    resampled_mixtures = Mixtures(
        np.concatenate([[0], np.cumsum(mixture_sizes)]),
        mixtures.weights[gaussian_indices],
        mixtures.means[gaussian_indices],
        mixtures.variances[gaussian_indices],
    )
    return OpticalModel(model.alphabet, topology, resampled_mixtures)
