"""Decision-tree state tying, compared with an enumeration of all splits."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import norm

from hmmhtr.estimation.state_tying import assign_context_sides, tie_states
from hmmhtr.estimation.statistics import accumulate_class_statistics
from hmmhtr.hmm.topology import Topology


class TestDecisionTree:
    """The last states of characters 1 and 2 have positive means, and those of 3 and 4 negative means.

    The mean of the first state of character 1 is shifted toward that of its left neighbor's last state.
    """

    @pytest.fixture(autouse=True)
    def _accumulate_statistics(self):
        rng = np.random.default_rng(0)
        self.topology = assign_context_sides(Topology.create_context_independent(np.array([1, 2, 2, 2, 2])))
        means = np.repeat([0, 0, 5, 0, 5.5, 0, -5, 0, -5.5], 5).reshape(9, 5)  # (states, contexts)
        means[1] = [-3, 3, 3, -3, -3]
        self.class_ids = np.repeat(np.arange(means.size), 200)
        self.frames = rng.normal(means.ravel()[self.class_ids], 1)[:, None]
        indicator_matrix = csr_array(np.eye(means.size, dtype=np.float32)[self.class_ids].T)
        self.statistics = accumulate_class_statistics(self.frames, indicator_matrix)

    def compute_emission_ids(self, **limits):
        return tie_states(self.topology, self.statistics, np.array([0.01]), **limits).emission_ids

    def compute_log_likelihood(self, emission_ids):
        frame_emission_ids = emission_ids.ravel()[self.class_ids]
        clusters = [self.frames[frame_emission_ids == emission_id] for emission_id in np.unique(emission_ids)]
        return sum(norm(frames.mean(), frames.std()).logpdf(frames).sum() for frames in clusters)

    def test_first_split_maximizes_the_likelihood_over_all_splits(self):
        split_log_likelihoods = []
        for state in range(1, 9):
            for context_mask in range(1, 16):
                candidate_ids = self.topology.emission_ids.copy()
                candidate_ids[state, [bool(context_mask >> context & 1) for context in range(5)]] = 9
                split_log_likelihoods.append(self.compute_log_likelihood(candidate_ids))
        emission_ids = self.compute_emission_ids(max_emission_count=10, min_occupancy=10)
        assert self.compute_log_likelihood(emission_ids) == pytest.approx(max(split_log_likelihoods))
        assert (emission_ids[1] == emission_ids[1, 1]).tolist() == [False, True, True, False, False]

    def test_no_split_violates_the_minimum_occupancy(self):
        assert self.compute_emission_ids(max_emission_count=40, min_occupancy=600).max() == 8
