"""Optical look-ahead: its small model, its backward pass, and its effect on the search."""

import numpy as np
import pytest

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import compute_score_matrix, create_gmm_scores
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.optical_lookahead import CHARACTER_COST, FRAME_STRIDE, SKIP_COST, LookaheadModel
from hmmhtr.hmm.topology import Topology

TOPOLOGY = Topology.create_context_independent(np.array([1, 3]))
# Each state has two components, at a distance of 1 from the state's mean.
STATE_MEANS = np.array([[0.0], [4], [8], [12]])
MIXTURES = Mixtures(
    np.arange(0, 9, 2), np.full(8, 0.5), (STATE_MEANS + np.array([-1, 1])).reshape(8, 1), np.ones((8, 1))
)


def test_the_small_model_has_the_mean_and_variance_of_each_mixture():
    mixtures = LookaheadModel.from_full_model(TOPOLOGY, MIXTURES).mixtures
    assert mixtures.means == pytest.approx(STATE_MEANS)
    assert mixtures.variances == pytest.approx(np.full((4, 1), 2))


def test_lookahead_is_the_backward_viterbi_score_relative_to_the_best_state():
    model, frames = LookaheadModel.from_full_model(TOPOLOGY, MIXTURES), np.random.default_rng(0).uniform(0, 12, (37, 1))
    small_scores = compute_score_matrix(create_gmm_scores(model.mixtures, frames[::FRAME_STRIDE]))
    weights = np.array(
        [
            [0, -CHARACTER_COST, -np.inf, -np.inf],
            [-np.inf, 0, 0, -SKIP_COST],
            [-SKIP_COST, -SKIP_COST - CHARACTER_COST, 0, 0],
            [0, -CHARACTER_COST, -np.inf, 0],
        ]
    )
    expected = np.zeros((38, 4))
    for frame in reversed(range(37)):
        expected[frame] = small_scores[frame // FRAME_STRIDE] + (weights + expected[frame + 1]).max(axis=1)
    table = model.add_lookahead(create_gmm_scores(MIXTURES, frames), 0.5).lookahead.table
    assert table == pytest.approx(0.5 * (expected - expected.max(axis=1, keepdims=True)), abs=1e-3)


def test_lookahead_finds_the_same_texts_with_fewer_emission_scores(recognizer, validation):
    texts, computed_counts = {}, {}
    for weight in 0, 1:
        system = recognizer.with_settings(optical_lookahead=weight)
        scores = [system.score_line(system.preprocess(line)) for line in validation]
        texts[weight] = [system.decode(line_scores).tokens for line_scores in scores]
        computed_counts[weight] = sum(line_scores.is_computed.sum() for line_scores in scores)
    assert texts[1] == texts[0]
    assert computed_counts[1] < 0.75 * computed_counts[0]


@pytest.mark.parametrize(
    ("state_count", "shares_mixture", "expected"), [(3, False, True), (3, True, False), (5000, False, False)]
)
def test_lookahead_requires_few_states_with_their_own_mixtures(state_count, shares_mixture, expected):
    topology = Topology.create_context_independent(np.array([1, state_count - 1]))
    topology.emission_ids[-1] -= shares_mixture
    ones = np.ones((2 * state_count, 1))
    mixtures = Mixtures(2 * np.arange(state_count + 1), ones[:, 0] / 2, ones, ones)
    model = OpticalModel(Alphabet.from_texts(["a"]), topology, mixtures)
    scores = model.score_frames(np.zeros((0, 1)))
    assert (model.add_lookahead(scores, 1) is not scores) == expected
