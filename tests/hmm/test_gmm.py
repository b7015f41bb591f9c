"""Gaussian mixture scores and statistics, compared with SciPy, and the vectorization of the scoring kernel."""

import platform
import re

import numpy as np
import pytest
from hmm.random_models import RNGS
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, norm

from hmmhtr.common.jit import kernel
from hmmhtr.estimation.statistics import accumulate_gaussian_statistics
from hmmhtr.hmm.emissions import compute_score_matrix, create_gmm_scores, get_emission_score
from hmmhtr.hmm.gmm import Mixtures, score_block
from hmmhtr.hmm.simd import store_vector


@kernel
def _fill_score_matrix(emission_scores, scores):
    """Fill `scores`, of shape (frames, emissions), with one lookup in `emission_scores` per entry."""
    for frame in range(scores.shape[0]):
        for emission in range(scores.shape[1]):
            scores[frame, emission] = get_emission_score(emission_scores, emission, frame)


def test_on_demand_emission_scores_match_scipy():
    rng, offsets = np.random.default_rng(3), np.array([0, 1, 6, 15])
    weights = np.concatenate([rng.dirichlet(np.ones(component_count)) for component_count in np.diff(offsets)])
    mixtures = Mixtures(offsets, weights, rng.normal(0, 2, (15, 5)), rng.uniform(0.1, 3, (15, 5)))
    frames, scores = rng.normal(0, 3, (37, 5)), np.empty((37, 3))
    _fill_score_matrix(create_gmm_scores(mixtures, frames), scores)

    gaussians = map(multivariate_normal, mixtures.means, mixtures.variances, strict=True)
    component_scores = np.array([gaussian.logpdf(frames) for gaussian in gaussians]) + np.log(weights)[:, None]
    expected = [logsumexp(mixture_terms, axis=0) for mixture_terms in np.split(component_scores, offsets[1:-1])]
    assert scores == pytest.approx(np.transpose(expected), rel=1e-5, abs=1e-4)


@pytest.mark.bounds_checked
@given(RNGS, st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 20), st.integers(1, 40))
def test_scores_and_statistics_match_scipy_on_random_mixtures(rng, component_counts, dimension, frame_count):
    offsets, shape = np.cumsum([0, *component_counts]), (sum(component_counts), dimension)
    frames = rng.normal(size=(frame_count, dimension))
    mixtures = Mixtures(offsets, rng.uniform(0.1, 1, offsets[-1]), rng.normal(size=shape), rng.uniform(0.5, 2, shape))
    log_densities = norm.logpdf(frames[:, None], mixtures.means, mixtures.variances**0.5).sum(axis=2)
    terms_by_mixture = np.split(np.log(mixtures.weights) + log_densities, offsets[1:-1], axis=1)

    expected_scores = np.column_stack([logsumexp(terms, axis=1) for terms in terms_by_mixture])
    assert compute_score_matrix(create_gmm_scores(mixtures, frames)) == pytest.approx(expected_scores, abs=1e-3)

    posteriors = csr_array(np.ones((len(component_counts), frame_count), np.float32))
    statistics = accumulate_gaussian_statistics(mixtures, frames.astype(np.float32), posteriors)
    responsibilities = np.hstack([softmax(terms, axis=1) for terms in terms_by_mixture])
    assert statistics.sums == pytest.approx(responsibilities.T @ frames, abs=0.01)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="inspects x86 assembly")
def test_scoring_and_log_sum_exp_compile_to_vector_arithmetic_only():
    @njit(_nrt=False)
    def store_block_scores(gaussians, block, scratch):
        store_vector(scratch, 0, score_block(gaussians, 0, block, scratch))

    gaussians = Mixtures.from_single_gaussians(np.zeros((1, 2)), np.ones((1, 2))).packed_gaussians
    store_block_scores(gaussians, np.zeros((2, 16), np.float32), gaussians.allocate_scratch())
    assembly = store_block_scores.inspect_asm(store_block_scores.signatures[0])
    # In a mnemonic's suffix, "p" means packed (vector) operands and "s" scalar operands.
    operand_types = re.findall(r"\tv?(?:add|sub|mul|max|fn?m(?:add|sub)\d+)([ps])[sd]\t", assembly)
    assert operand_types.count("p") > 20
    assert "s" not in operand_types
    assert not re.search(r"\b(exp|log)f?\b", assembly)
