"""Forward-backward and Viterbi, compared with an enumeration of all paths and with `hmmhtr.textbook`."""

from itertools import product

import numpy as np
import pytest
from helpers import make_random_topology
from hmm.random_models import RNGS, STATE_COUNTS, WORD_LISTS, build_transcript_hmm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from hmmhtr import textbook
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import wrap_score_matrix
from hmmhtr.hmm.forward_backward import run_forward_backward, run_viterbi
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.teaching.dense_hmm import convert_to_dense_hmm

ALPHABET = Alphabet.from_texts(["ab"])


@pytest.mark.parametrize("seed", range(3))
def test_kernels_and_textbook_match_the_sum_and_maximum_over_all_paths(seed):
    rng, frame_count = np.random.default_rng(seed), 6
    graph = build_training_graph(make_random_topology([1, 2, 1], rng), ALPHABET.encode_line(["a", "b"])).graph
    hmm, nodes = convert_to_dense_hmm(graph)
    scores = rng.normal(0, 2, (frame_count, 4))
    state_scores = scores[:, graph.emission_ids[nodes]]

    paths = np.array(list(product(range(len(nodes)), repeat=frame_count)))
    path_scores = hmm.start[paths[:, 0]] + hmm.final[paths[:, -1]]
    path_scores += state_scores[np.arange(frame_count), paths].sum(axis=1)
    path_scores += hmm.transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    expected_log_likelihood = logsumexp(path_scores)
    path_posteriors = np.exp(path_scores - expected_log_likelihood)
    expected_posteriors = np.array([np.bincount(states, path_posteriors) for states in paths.T])

    result = run_forward_backward(graph, wrap_score_matrix(scores))
    posteriors = np.zeros((frame_count, len(graph.emission_ids)))
    posteriors[result.posteriors["frame"], result.posteriors["node"]] = result.posteriors["weight"]
    assert result.log_likelihood == pytest.approx(expected_log_likelihood, abs=1e-5)
    assert textbook.log_likelihood(hmm, state_scores) == pytest.approx(expected_log_likelihood)
    assert posteriors[:, nodes] == pytest.approx(expected_posteriors, abs=1e-5)

    best_path, expected_states = run_viterbi(graph, wrap_score_matrix(scores)), paths[path_scores.argmax()]
    assert best_path.score == pytest.approx(path_scores.max(), abs=1e-5)
    assert best_path.nodes.tolist() == nodes[expected_states].tolist()
    assert textbook.viterbi(hmm, state_scores)[1] == expected_states.tolist()


def test_line_with_too_few_frames_for_its_transcript_has_no_path():
    topology = make_random_topology([1, 4, 4], np.random.default_rng(0))
    graph = build_training_graph(topology, ALPHABET.encode_line(["abab"])).graph
    assert run_forward_backward(graph, wrap_score_matrix(np.zeros((5, 9)))) is None
    assert run_viterbi(graph, wrap_score_matrix(np.zeros((5, 9)))) is None


@pytest.mark.bounds_checked
@given(RNGS, STATE_COUNTS, WORD_LISTS, st.integers(1, 40))
def test_kernels_match_textbook_on_random_models(rng, state_counts, words, frame_count):
    scores = rng.normal(0, 3, (frame_count, sum(state_counts)))
    graph, hmm, emission_ids = build_transcript_hmm(make_random_topology(state_counts, rng), words)
    state_scores = scores[:, emission_ids]
    expected_log_likelihood = logsumexp(textbook.forward(hmm, state_scores)[-1] + hmm.final)

    result = run_forward_backward(graph, wrap_score_matrix(scores))
    assert (result.log_likelihood if result else -np.inf) == pytest.approx(expected_log_likelihood, abs=1e-3)
    if result:
        assert np.bincount(result.posteriors["frame"], result.posteriors["weight"]) == pytest.approx(1, abs=1e-4)
        best_path = run_viterbi(graph, wrap_score_matrix(scores))
        assert best_path.score == pytest.approx(textbook.viterbi(hmm, state_scores)[0], abs=1e-3)
