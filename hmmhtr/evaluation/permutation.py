"""The paired permutation test of two systems' error rates, and the confidence interval that inverts it.

Group g has the reference length n_g, and the systems' error counts differ by d_g. If the systems are equal, swapping
their outputs on any subset S of the groups is as likely as the observation. That swap gives a summed difference at
least as large as the observed one exactly if the subset's rate difference

    r(S) = sum(d_g for g in S) / sum(n_g for g in S)

is at most 0. So p is twice the smaller tail of r(S) at 0, and its quantiles bound the interval (Hartigan, 1969).
"""

from collections.abc import Sequence

import numpy as np

from hmmhtr.evaluation.bootstrap import MAX_BLOCK_SIZE, SIGNIFICANCE_LEVEL, Estimate

MAX_EXACT_GROUPS = 15  # if no more groups differ, all their subsets are enumerated
SUBSET_COUNT = 2**MAX_EXACT_GROUPS


class PermutationTest:
    def __init__(self, differences: np.ndarray, lengths: np.ndarray, *, seed: int = 0) -> None:
        """`differences` and `lengths` contain the integers d_g and n_g."""
        self.rate_difference = float(differences.sum() / max(lengths.sum(), 1))
        subset_differences, subset_lengths = _sum_over_subsets(np.column_stack([differences, lengths]), seed).T
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = subset_differences / subset_lengths
        is_empty = np.isnan(ratios)  # the observed assignment itself, which belongs to both tails
        self._ascending_ratios = np.sort(np.where(is_empty, -np.inf, ratios))
        self._descending_ratios = np.sort(np.where(is_empty, np.inf, ratios))[::-1]
        tail_count = min(np.count_nonzero(self._ascending_ratios <= 0), np.count_nonzero(self._descending_ratios >= 0))
        self.p = min(2 * int(tail_count) / SUBSET_COUNT, 1.0)

    def compute_estimate(self, multiplier: float = 1.0) -> Estimate:
        """Return the difference with p times `multiplier`. Its interval excludes 0 exactly if that is below 0.05."""
        rank = int(np.ceil(SIGNIFICANCE_LEVEL / multiplier / 2 * SUBSET_COUNT)) - 1
        return Estimate(
            self.rate_difference,
            float(self._ascending_ratios[rank]),
            float(self._descending_ratios[rank]),
            min(multiplier * self.p, 1.0),
        )


def compute_holm_multipliers(p_values: Sequence[float]) -> list[float]:
    """Return the factor by which Holm's (1979) step-down correction raises each of `p_values`."""
    multipliers, adjusted_p = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        adjusted_p = max(adjusted_p, (len(p_values) - rank) * p_values[index])
        multipliers[index] = adjusted_p / p_values[index]
    return multipliers


def _sum_over_subsets(groups: np.ndarray, seed: int) -> np.ndarray:
    """Return (SUBSET_COUNT, 2): the sums of `groups`, which is (groups, 2), over subsets. The first subset is empty."""
    sums = np.zeros((SUBSET_COUNT, 2))
    is_different = groups[:, 0] != 0
    if np.count_nonzero(is_different) <= MAX_EXACT_GROUPS:
        memberships = np.arange(SUBSET_COUNT)[:, None] >> np.arange(np.count_nonzero(is_different)) & 1
        sums += memberships @ groups[is_different]
        groups = groups[~is_different]

    # The other groups are sampled. Equal ones are interchangeable, so a subset is a count for each distinct one.
    distinct_groups, counts = np.unique(groups, axis=0, return_counts=True)
    rng, block_size = np.random.default_rng(seed), max(MAX_BLOCK_SIZE // max(len(counts), 1), 1)
    for start in range(1, SUBSET_COUNT, block_size):
        block = sums[start : start + block_size]
        block += _sample_binomial(rng, counts, len(block)) @ distinct_groups.astype(float)
    return sums


def _sample_binomial(rng: np.random.Generator, counts: np.ndarray, sample_count: int) -> np.ndarray:
    """Return (sample_count, len(counts)) draws of Binomial(counts, 1/2). Small counts use a popcount."""
    is_small, samples = counts <= 64, np.empty((sample_count, len(counts)))
    bits = rng.integers(2**64, size=(sample_count, np.count_nonzero(is_small)), dtype=np.uint64)
    samples[:, is_small] = np.bitwise_count(bits >> (64 - counts[is_small]).astype(np.uint64))
    samples[:, ~is_small] = rng.binomial(counts[~is_small], 0.5, (sample_count, np.count_nonzero(~is_small)))
    return samples
