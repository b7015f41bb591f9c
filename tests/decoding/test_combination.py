"""Voting, against cases that are worked by hand."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmmhtr.data.results import Alternative, Hypothesis
from hmmhtr.decoding.combination import VotingWeights, build_confusion_networks, estimate_score_scale, tune_weights
from hmmhtr.decoding.confusion_network import align_texts


def combine(*hypotheses, method="rover", unit="word", weights=None, confidence_weight=0.5, default_confidence=0.7):
    hypotheses = [Hypothesis(item) if isinstance(item, str) else item for item in hypotheses]
    (network,) = build_confusion_networks([hypotheses], method, unit)
    return network.select_text(VotingWeights(weights or (1,) * len(hypotheses), confidence_weight, default_confidence))


def create_nbest(posteriors):
    alternatives = tuple(Alternative(text, np.log(posterior)) for text, posterior in posteriors.items())
    return Hypothesis(alternatives[0].text, (), alternatives)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["the cot sat", "tho cat sat", "the cat set"], "the cat sat"),  # no system has it
        (["an old man was", "old fox was here", "old man was here too"], "old man was here"),
        (["a b", "a x b", "a x b"], "a x b"),
        (["a x b", "a b", "a b"], "a b"),
        (["inter dum est", "interdum est", "interdum est"], "interdum est"),
        (["interdum est", "inter dum est", "inter dum est"], "inter dum est"),
        (["cat", "cot", "cut"], "cat"),  # a tie
        (["", "a", ""], ""),
        (["", "", ""], ""),
        ([None, "a b", None], "a b"),  # a system that lacks the line does not vote for deletions
    ],
)
@pytest.mark.parametrize("unit", ["word", "char"])
def test_the_majority_wins_each_slot(texts, expected, unit):
    assert combine(*texts, unit=unit) == expected


def test_characters_can_form_a_word_that_no_system_has():
    assert combine("xat", "cxt", "cax", unit="char") == "cat"


@pytest.mark.parametrize("texts", list(permutations(["et inter dum est", "et interdum est", "et in terdum est"])))
def test_three_divisions_of_a_word_vote_as_whole_phrases(texts):
    assert combine(*texts) == texts[0]


def test_a_weight_overrides_the_majority():
    assert combine("a", "a", "b", weights=(1, 1, 1.9)) == "a"
    assert combine("a", "a", "b", weights=(1, 1, 2.1)) == "b"


def test_confidences_count_by_their_weight():
    hypotheses = Hypothesis("a", (0.2,)), Hypothesis("a", (0.3,)), Hypothesis("b", (0.9,))
    assert combine(*hypotheses, confidence_weight=1) == "b"  # 0.5 against 0.9
    assert combine(*hypotheses, confidence_weight=0.5) == "a"  # 1.25 against 0.95


def test_a_missing_word_has_the_default_confidence():
    hypotheses = Hypothesis("a b", (1, 0.6)), Hypothesis("a", (1,))
    assert combine(*hypotheses, default_confidence=0.5) == "a b"
    assert combine(*hypotheses, default_confidence=0.7) == "a"


def test_a_confusion_network_sums_the_posteriors_of_the_nbest_lists():
    lists = create_nbest({"a x": 0.55, "a z": 0.45}), create_nbest({"a y": 0.6, "b z": 0.4})
    assert combine(*lists) == "a x"
    assert combine(*lists, method="confusion-network") == "a z"  # z has 0.85, y 0.6 and x 0.55


def test_the_score_scale_reproduces_the_confidences():
    hypothesis = Hypothesis("a b", (1, 0.8), (Alternative("a b", -100), Alternative("a c", -100 - 20 * np.log(4))))
    assert estimate_score_scale([hypothesis]) == pytest.approx(1 / 20, rel=0.1)


def test_tuning_raises_the_weight_of_the_system_that_is_right():
    networks = build_confusion_networks([list(map(Hypothesis, ("x b", "x b", "a b")))], "rover", "word")
    weights, errors = tune_weights(networks, ["a b"], VotingWeights((1, 1, 1), 0.5, 0.7))
    assert errors.word_errors == 0
    assert weights.system_weights[2] > sum(weights.system_weights[:2])


@given(st.lists(st.lists(st.sampled_from(["a", "b", "ab"]), max_size=6), min_size=1, max_size=4))
def test_an_alignment_keeps_every_token_in_order(texts):
    indices = align_texts(texts)
    assert (indices.max(axis=1) >= 0).all()
    assert [column[column >= 0].tolist() for column in indices.T] == [list(range(len(text))) for text in texts]
