"""Forward, Viterbi and one Baum-Welch iteration, compared with hmmlearn.

hmmlearn has no final state, so its model has a sentinel state that emits one outlier frame at the end.
"""

from typing import NamedTuple

import numpy as np
import pytest
from helpers import make_random_topology
from hmmlearn.hmm import GaussianHMM

from hmmhtr import textbook
from hmmhtr.estimation.e_step import align_shard
from hmmhtr.estimation.m_step import update_mixtures, update_transitions
from hmmhtr.estimation.shards import Sample, Shard
from hmmhtr.estimation.statistics import accumulate_gaussian_statistics
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.forward_backward import run_forward_backward, run_viterbi
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import FIXED_ROW_COUNT, LOOP
from hmmhtr.teaching.dense_hmm import convert_to_dense_hmm

ALPHABET = Alphabet.from_texts(["ab"])
SENTINEL_FRAME = [99, 99]
SENTINEL_LOG_DENSITY = -np.log(2 * np.pi)  # of a two-dimensional unit Gaussian at its mean


class HmmParameters(NamedTuple):
    loop_probabilities: np.ndarray
    means: np.ndarray
    variances: np.ndarray


class TestAgainstHmmlearn:
    @pytest.fixture(autouse=True)
    def _create_models(self):
        rng = np.random.default_rng(1)
        topology = make_random_topology([1, 3, 3], rng)
        topology.transitions[:2] = [0, 1, 0]  # skips both margins, so that each emission belongs to one state
        means, variances = rng.normal(0, 1, (7, 2)), rng.uniform(0.5, 2, (7, 2))
        self.model = OpticalModel(ALPHABET, topology, Mixtures.from_single_gaussians(means, variances))
        self.frames = (np.repeat(means[1:], 12, axis=0) + rng.normal(0, 1, (72, 2))).astype(np.float32)
        self.characters = ALPHABET.encode_line(["ab"])
        self.graph = build_training_graph(topology, self.characters).graph
        hmm, nodes = convert_to_dense_hmm(self.graph)
        self.hmm = textbook.HMM(hmm.start[1:-1], hmm.transitions[1:-1, 1:-1], hmm.final[1:-1])
        self.nodes = nodes[1:-1]

        transitions = np.vstack([np.exp(np.column_stack([self.hmm.transitions, self.hmm.final])), np.eye(7)[6]])
        self.reference_model = GaussianHMM(7, "diag", n_iter=1, init_params="", covars_prior=0)
        self.reference_model.startprob_ = np.exp([*self.hmm.start, -np.inf])
        self.reference_model.transmat_ = transitions / transitions.sum(axis=1, keepdims=True)
        self.reference_model.means_ = np.vstack([means[1:], SENTINEL_FRAME])
        self.reference_model.covars_ = np.vstack([variances[1:], [1, 1]])
        self.reference_frames = np.vstack([self.frames, SENTINEL_FRAME])

    def test_forward_log_likelihood_matches(self):
        result = run_forward_backward(self.graph, self.model.score_frames(self.frames))
        expected = self.reference_model.score(self.reference_frames) - SENTINEL_LOG_DENSITY
        assert result.log_likelihood == pytest.approx(expected, abs=1e-3)

    def test_viterbi_score_and_path_match(self):
        reference_score, reference_states = self.reference_model.decode(self.reference_frames)
        best_path = run_viterbi(self.graph, self.model.score_frames(self.frames))
        assert best_path.score == pytest.approx(reference_score - SENTINEL_LOG_DENSITY, abs=1e-3)
        assert best_path.nodes.tolist() == self.nodes[reference_states[:-1]].tolist()

    def test_parameters_match_after_one_em_iteration(self):
        shard = Shard.from_samples([Sample("line", self.frames, self.characters)], lambda frames: frames)
        alignment = align_shard(self.model, shard, beam=np.inf, threshold=0)
        initial_mixtures, posteriors = self.model.mixtures, alignment.build_posterior_matrix(len(shard.frames))
        statistics = accumulate_gaussian_statistics(initial_mixtures, shard.frames, posteriors)
        mixtures = update_mixtures(initial_mixtures, statistics, np.zeros(2))
        topology = update_transitions(self.model.topology, alignment.transition_counts, pseudocount=0)
        kernel_parameters = HmmParameters(
            topology.transitions[FIXED_ROW_COUNT + 1 :, LOOP], mixtures.means[1:], mixtures.variances[1:]
        )

        hmm, means, variances = textbook.baum_welch_step(
            self.hmm, self.frames.astype(float), initial_mixtures.means[1:], initial_mixtures.variances[1:]
        )
        textbook_parameters = HmmParameters(np.exp(np.diag(hmm.transitions)), means, variances)

        reference = self.reference_model.fit(self.reference_frames)
        expected = HmmParameters(np.diag(reference.transmat_)[:6], reference.means_[:6], reference._covars_[:6])
        for actual in kernel_parameters, textbook_parameters:
            assert actual.loop_probabilities == pytest.approx(expected.loop_probabilities, abs=1e-3)
            assert actual.means == pytest.approx(expected.means, abs=1e-3)
            assert actual.variances == pytest.approx(expected.variances, abs=1e-3)
