"""Bootstrap confidence intervals and the permutation test, checked by simulation."""

import numpy as np
import pytest

import hmmhtr
from hmmhtr.evaluation.bootstrap import bootstrap_ratio
from hmmhtr.evaluation.permutation import PermutationTest


def sample_writers(rng, writer_count):
    """Return each writer's reference length and true error rate. The rates are gamma distributed with mean 0.1."""
    return rng.integers(200, 1500, writer_count), rng.gamma(4, 0.025, writer_count)


@pytest.mark.parametrize("writer_count", [20, 56])
def test_bootstrap_interval_has_nominal_coverage(writer_count):
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(1000):
        lengths, error_rates = sample_writers(rng, writer_count)
        estimate = bootstrap_ratio(rng.binomial(lengths, error_rates), lengths)
        is_covered.append(estimate.low <= 0.1 <= estimate.high)
    assert 0.93 <= np.mean(is_covered) <= 0.97


@pytest.mark.parametrize(
    ("error_rate_ratio", "trial_count", "min_rejection_rate", "max_rejection_rate"),
    [(1, 400, 0.02, 0.08), (0.8, 60, 0.8, 1)],
)
def test_permutation_test_has_nominal_size_and_sufficient_power(
    error_rate_ratio, trial_count, min_rejection_rate, max_rejection_rate
):
    rng = np.random.default_rng(1)
    is_rejected = []
    for _ in range(trial_count):
        lengths, error_rates = sample_writers(rng, 30)
        first_errors, second_errors = (
            rng.binomial(lengths, scale * error_rates * rng.uniform(0.8, 1.2, 30)) for scale in (1, error_rate_ratio)
        )
        is_rejected.append(PermutationTest(first_errors - second_errors, lengths).p < 0.05)
    assert min_rejection_rate <= np.mean(is_rejected) <= max_rejection_rate


@pytest.mark.parametrize(
    ("writer_count", "page_count", "expected"), [(20, 40, "writer"), (19, 20, "page"), (19, 19, "line")]
)
def test_resampling_unit_is_the_first_with_at_least_twenty_groups(writer_count, page_count, expected):
    references = [
        hmmhtr.Line(str(index), None, "ab", str(index % writer_count), str(index % page_count)) for index in range(40)
    ]
    evaluation = hmmhtr.evaluate(references, {"0": "a"}, missing_as_deleted=True)
    assert hmmhtr.compare({"one": evaluation}).systems["one"].resampled == expected
