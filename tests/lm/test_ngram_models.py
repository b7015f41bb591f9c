"""N-gram models: Kneser-Ney estimation, pruning, interpolation and back-off scores."""

import re
from itertools import product

import numpy as np
import pytest

from hmmhtr.formats.lm_files import read_arpa
from hmmhtr.lm.arpa_writer import format_arpa
from hmmhtr.lm.interpolation import fit_weights, interpolate_models
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.ngrams import NgramModel, TrieLevel
from hmmhtr.lm.trie import score_token


def sample_zipf_sentences(seed, vocabulary_size=12, sentence_count=300):
    rng = np.random.default_rng(seed)
    return [[f"w{rank}" for rank in rng.zipf(1.5, rng.integers(1, 9)) % vocabulary_size] for _ in range(sentence_count)]


def assert_distributions_sum_to_one(model):
    tokens = [token for token in model.vocabulary if token not in ("<s>", "</s>")]
    for context_length in range(min(model.order, 3)):
        for context in product(tokens[:6], repeat=context_length):
            costs = [model.costs([*context, token])[context_length] for token in tokens] + [model.costs(context)[-1]]
            assert np.exp(-np.array(costs)).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize(
    "sentences", [sample_zipf_sentences(0), [["a"]], [list("abab"), list("ba")]], ids=["large", "one token", "small"]
)
def test_kneser_ney_sums_to_one_in_every_context(sentences, order):
    assert_distributions_sum_to_one(estimate(sentences, order=order))


def test_pruned_and_interpolated_models_sum_to_one():
    unpruned_model = estimate(sample_zipf_sentences(0), order=3)
    pruned_model = estimate(sample_zipf_sentences(1), order=3, prune_from=3)
    assert pruned_model.ngram_counts[2] < estimate(sample_zipf_sentences(1), order=3).ngram_counts[2]
    assert_distributions_sum_to_one(pruned_model)
    assert_distributions_sum_to_one(interpolate_models([unpruned_model, pruned_model], [0.3, 0.7]))


def test_kneser_ney_backs_off_to_continuation_counts():
    sentences = [["San", "Francisco"]] * 20 + [[word, "glasses"] for word in ("my", "her", "two", "new")]
    model = estimate(sentences, order=2)
    assert model.costs(["reading", "glasses"])[1] < model.costs(["reading", "Francisco"])[1]


def test_kneser_ney_bigram_matches_the_closed_form():
    # There are too few counts to estimate discounts, so they default to 0.5, 1 and 1.5. The continuation counts of
    # a, b and </s> are 1, 2 and 1. The discounted mass, (0.5 + 1 + 0.5) / 4, is divided equally among them and <unk>.
    model = estimate([["a", "b"], ["b"]], order=2)
    unigram_probability = (2 - 1) / 4 + 0.5 / 4  # of b
    assert np.exp(-model.costs(["a", "b"])[1]) == pytest.approx((1 - 0.5) / 1 + 0.5 * unigram_probability)


@pytest.mark.parametrize("order", [2, 3, 6])
def test_scores_match_kenlm_before_and_after_an_arpa_round_trip(order, write_file):
    kenlm = pytest.importorskip("kenlm")
    model = estimate(sample_zipf_sentences(0), order=order)
    path = write_file("model.arpa", "".join(format_arpa(model)))
    reference_model, reloaded_model = kenlm.Model(str(path)), read_arpa(path)
    for words in sample_zipf_sentences(1, vocabulary_size=15, sentence_count=60):
        expected = [log10_probability for log10_probability, _, _ in reference_model.full_scores(" ".join(words))]
        assert model.costs(words) / -np.log(10) == pytest.approx(expected, abs=1e-4)
        assert reloaded_model.costs(words) / -np.log(10) == pytest.approx(expected, abs=1e-4)


def test_arpa_rows_have_seven_decimals_and_any_characters():
    costs, backoffs = -np.log(10) * np.array([[-99, -12.5, -0.25, 0], [0, 1.5, -1e-9, -100]])
    levels = TrieLevel(np.zeros(4, int), np.arange(4), costs, backoffs), TrieLevel(*np.array([[3], [3], [0], [0]]))
    rows = "".join(format_arpa(NgramModel.from_levels(["</s>", "<s>", "<unk>", "é%s"], levels))).splitlines()
    for row, *expected in zip(rows[5:9], (-99, -12.5, -0.25, 0), (0, 1.5, 0, -100), strict=True):
        assert re.fullmatch(r"-?\d+\.\d{7}\t\S+\t-?\d+\.\d{7}", row)
        assert list(map(float, row.split("\t")[::2])) == pytest.approx(expected, rel=1e-6)
    assert rows[11] == "0.0000000\té%s é%s"


def test_interpolation_weights_favor_the_model_that_matches_the_held_out_text():
    vocabulary = [f"w{rank}" for rank in range(12)]
    reverse_rank_text = [[f"w{11 - int(word[1:])}" for word in words] for words in sample_zipf_sentences(1)]
    models = [estimate(text, order=2, words=vocabulary) for text in (sample_zipf_sentences(0), reverse_rank_text)]
    assert fit_weights(models, sample_zipf_sentences(2))[0] > 0.9
    weights = [0.25, 0.75]
    probability = np.exp(-interpolate_models(models, weights).costs(["w1"])[0])
    assert probability == pytest.approx(np.exp([-model.costs(["w1"])[0] for model in models]) @ weights, rel=1e-5)


def test_lower_order_lookup_matches_a_model_truncated_to_that_order():
    rng = np.random.default_rng(0)
    model = estimate([rng.choice(list("abcdef"), 5).tolist() for _ in range(15)], order=3)
    tokens, ngram_lists = list("abfedcaab"), list(model.iterate_ngram_lists())
    for order in 1, 2, 3:
        *lower_orders, highest_order = ngram_lists[:order]
        truncated_lists = [*lower_orders, highest_order._replace(backoff=0 * highest_order.backoff)]
        truncated_model = model.from_ngram_lists(model.vocabulary, truncated_lists)
        lm_state, costs = model.start_state, []
        for token in tokens:
            costs.append(model.look_up_token(lm_state, model.token_ids[token], [order])[0].cost)
            lm_state = score_token(model.trie, lm_state, model.token_ids[token])[1]
        assert costs == pytest.approx(truncated_model.costs(tokens)[:-1], abs=1e-5)
