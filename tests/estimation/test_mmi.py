"""Maximum mutual information training: the denominator graph, the statistics and the extended Baum-Welch update."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from hmmhtr.estimation.denominator_graph import build_denominator_graph, compute_bigram_costs, count_bigrams
from hmmhtr.estimation.mmi import MmiAccumulator, update_ebw
from hmmhtr.estimation.shards import Sample, Shard
from hmmhtr.estimation.state_tying import assign_context_sides
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import wrap_score_matrix
from hmmhtr.hmm.forward_backward import run_forward_backward
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import Topology

ACOUSTIC_SCALE = 0.5


class TestMmi:
    @pytest.fixture(autouse=True)
    def _create_accumulator(self):
        rng, alphabet = np.random.default_rng(0), Alphabet.from_texts(["ab"])
        mixtures = Mixtures(np.arange(0, 16, 2), np.full(14, 0.5), rng.normal(0, 1, (14, 2)), np.ones((14, 2)))
        topology = assign_context_sides(Topology.create_context_independent(np.array([1, 3, 3])))
        self.model = OpticalModel(alphabet, topology, mixtures)
        transcripts = [alphabet.encode_line(words) for words in (["ab"], ["ba", "a"], ["bb"])]
        samples = [Sample("", rng.normal(0, 1, (20, 2)), characters) for characters in transcripts]
        self.shard = Shard.from_samples(samples, np.asarray)
        self.bigram_costs = compute_bigram_costs(count_bigrams(transcripts, 3))
        denominator_graph = build_denominator_graph(topology, self.bigram_costs, ACOUSTIC_SCALE)
        self.accumulator = MmiAccumulator(denominator_graph, ACOUSTIC_SCALE, boost=0, beam=np.inf, threshold=0)

    def accumulate_statistics(self, mixtures):
        return self.accumulator.accumulate_statistics(replace(self.model, mixtures=mixtures), self.shard)

    def test_denominator_likelihood_equals_the_sum_over_all_texts(self):
        topology, emission_scores = (
            self.model.topology,
            wrap_score_matrix(np.random.default_rng(1).normal(0, 2, (7, 7))),
        )
        text_scores = []
        for text in {" ".join("".join(symbols).split()) for symbols in product("ab ", repeat=5)} - {""}:
            characters = self.model.alphabet.encode_line(text.split())
            if result := run_forward_backward(build_training_graph(topology, characters).graph, emission_scores):
                text_scores.append(result.log_likelihood - self.bigram_costs[characters[:-1], characters[1:]].sum())
        result = run_forward_backward(build_denominator_graph(topology, self.bigram_costs, 1), emission_scores)
        assert result.log_likelihood == pytest.approx(np.logaddexp.reduce(text_scores), abs=1e-4)

    def test_gradient_from_the_statistics_matches_finite_differences(self):
        mixtures, step_size = self.model.mixtures, 0.02
        statistics = self.accumulate_statistics(mixtures)
        centered_sums = statistics.sums - statistics.occupancy[:, None] * mixtures.means
        gradient = ACOUSTIC_SCALE * centered_sums / mixtures.variances
        for index in (2, 0), (7, 1), (12, 0):
            step = np.zeros_like(mixtures.means)
            step[index] = step_size
            objective_plus = self.accumulate_statistics(replace(mixtures, means=mixtures.means + step)).objective
            objective_minus = self.accumulate_statistics(replace(mixtures, means=mixtures.means - step)).objective
            assert gradient[index] == pytest.approx((objective_plus - objective_minus) / (2 * step_size), abs=2e-3)

    def test_ebw_update_increases_the_objective(self):
        mixtures, objectives = self.model.mixtures, []
        for _ in range(5):
            statistics = self.accumulate_statistics(mixtures)
            objectives.append(statistics.objective)
            mixtures = update_ebw(mixtures, statistics, np.full(2, 0.01))
        assert np.diff(objectives).min() > 0
