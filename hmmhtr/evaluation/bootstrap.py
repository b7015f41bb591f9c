"""The confidence interval of one error rate: its sampling variation over writers, pages or lines."""

from typing import NamedTuple

import numpy as np

RESAMPLE_COUNT = 2000
SIGNIFICANCE_LEVEL = 0.05
MAX_BLOCK_SIZE = 1_000_000  # random numbers that are drawn at a time


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p: float | None = None  # of a difference, under the hypothesis that the systems are equal


def bootstrap_ratio(errors: np.ndarray, lengths: np.ndarray, *, seed: int = 0) -> Estimate:
    """Return sum(`errors`) / sum(`lengths`) with its 95% interval. Both arrays have one value for each group.

    This is the bootstrap-t (Efron and Tibshirani, 1993): each resample is studentized by its own standard error, since
    plain percentiles give intervals that are too narrow for a few dozen writers.
    """
    # Equal groups are interchangeable, so a resample is a count for each distinct one.
    distinct_groups, counts = np.unique(np.column_stack([errors, lengths]), axis=0, return_counts=True)
    value, standard_error = map(float, _compute_ratio(distinct_groups, counts))
    if len(errors) < 2:
        return Estimate(value, 0.0, np.inf)
    if standard_error < 1e-12:
        return Estimate(value, value, value)
    rng, block_size, statistics = np.random.default_rng(seed), max(MAX_BLOCK_SIZE // len(counts), 1), []
    for start in range(0, RESAMPLE_COUNT, block_size):
        resamples = rng.multinomial(len(errors), counts / len(errors), min(block_size, RESAMPLE_COUNT - start))
        values, standard_errors = _compute_ratio(distinct_groups, resamples)
        # A resample may contain no errors, in which case its variance is zero.
        statistics.append((values - value) / np.maximum(standard_errors, standard_error / 4))
    quantiles = np.quantile(np.concatenate(statistics), [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2])
    high, low = value - standard_error * quantiles
    return Estimate(value, max(float(low), 0.0), float(high))


def _compute_ratio(groups: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ratio and its standard error. `groups` is (groups, 2), and `counts` (..., groups) weights them."""
    errors, lengths = groups.T
    total_length = np.maximum(counts @ lengths, 1)
    ratio = counts @ errors / total_length
    return ratio, np.sqrt((counts * (errors - ratio[..., None] * lengths) ** 2).sum(axis=-1)) / total_length
