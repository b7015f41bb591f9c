"""Context across lines, against an exhaustive search."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from hmmhtr.decoding import line_context
from hmmhtr.decoding.nbest import NbestEntry
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.decoding.word_cache import apply_word_cache
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.model import HybridModel
from hmmhtr.hmm.topology import Topology
from hmmhtr.lm.estimation import LanguageModelSettings, estimate_language_model
from hmmhtr.settings import Settings

SENTENCES = ["the old baker mends a boat", "a young tailor sells the coat", "the tailor and the baker sell a goat"]
LM_SCALE = 2.0


def create_text_decoder(unit):
    alphabet = Alphabet.from_texts([*SENTENCES, "-"])
    model = HybridModel(alphabet, Topology.create_context_independent(np.ones(len(alphabet), int)))
    lm_settings = LanguageModelSettings(character_order=4, open_vocabulary=True)
    language_model = estimate_language_model([*SENTENCES * 3, "co-"], [], unit, lm_settings)
    return TextDecoder(Settings(lm_scale=LM_SCALE), model, language_model)


def create_entries(scores_by_text):
    return [NbestEntry(text, score, []) for text, score in sorted(scores_by_text.items(), key=lambda item: -item[1])]


def score_break(text_decoder, text, next_text):
    """Score the whole lines, with the probabilities of the module's docstring."""
    decoder, tokenize = text_decoder.decoder, text_decoder.language_model.tokenize

    def compute_probability(line, has_end):
        costs = decoder.compute_lm_costs(decoder.words_to_ids(tokenize(line)))
        return np.exp(-costs[: None if has_end else -1].sum())

    joined_probability = 0.1 * compute_probability(f"{text} {next_text}", False)
    for joined_text in {text + next_text, text.removesuffix("-") + next_text}:
        joined_probability += 0.01 * compute_probability(joined_text, False)
    return np.log(0.1 + joined_probability / compute_probability(text, True) / compute_probability(next_text, False))


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("seed", range(4))
def test_rescoring_matches_an_exhaustive_search_of_the_paragraph(unit, seed):
    text_decoder, rng = create_text_decoder(unit), np.random.default_rng(seed)
    words = [*sorted(set(" ".join(SENTENCES).split())), "ba-", "ker", "tai", "lor"]
    nbest_lists = [
        create_entries({" ".join(rng.choice(words, rng.integers(1, 7))): rng.normal() for _ in range(4)})
        for _ in range(4)
    ]
    paragraph_scores = {
        tuple(entry.text for entry in entries): sum(entry.score for entry in entries)
        + LM_SCALE * sum(score_break(text_decoder, first.text, second.text) for first, second in pairwise(entries))
        for entries in product(*nbest_lists)
    }
    best_texts = max(paragraph_scores, key=paragraph_scores.get)
    assert best_texts != tuple(entries[0].text for entries in nbest_lists)

    rescored_lists = line_context.rescore_paragraph(text_decoder, nbest_lists)
    assert tuple(entries[0].text for entries in rescored_lists) == best_texts
    for index, entries in enumerate(rescored_lists):
        for entry in entries:
            max_marginal = max(score for texts, score in paragraph_scores.items() if texts[index] == entry.text)
            expected_score = nbest_lists[index][0].score + max_marginal - paragraph_scores[best_texts]
            assert entry.score == pytest.approx(expected_score, abs=1e-3)


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("first_line", ["the old ba-", "the old ba"])
def test_the_second_half_of_a_word_completes_the_first(unit, first_line):
    nbest_lists = [create_entries({first_line: 0}), create_entries({"her mends a boat": 1, "ker mends a boat": 0})]
    assert line_context.rescore_paragraph(create_text_decoder(unit), nbest_lists)[1][0].text == "ker mends a boat"


@pytest.mark.parametrize("unit", ["word", "char"])
def test_the_cache_favors_a_name_from_another_line_and_not_from_the_same_line(unit):
    text_decoder, doubtful_line = create_text_decoder(unit), create_entries({"the tigel": 1, "the nigel": 0})
    for other_text, expected_text in ("nigel sells a boat", "the nigel"), ("a boat", "the tigel"):
        reranked_lists = apply_word_cache(text_decoder, [create_entries({other_text: 0}), doubtful_line])
        assert reranked_lists[1][0].text == expected_text
    assert [entry.score for entry in reranked_lists[1]] == pytest.approx([1, 0])


def test_context_applies_to_consecutive_lines_only_and_is_in_the_protocol(recognizer, blurred_lines):
    def number_lines(step):
        return [replace(line, id=f"p1-{step * index:02}", writer=None) for index, line in enumerate(blurred_lines)]

    def list_alternatives(system, lines):
        return [reading.alternatives for reading in system.recognize_all(lines, words=False, nbest=5)]

    recognizer = recognizer.with_settings(adaptation=False)
    expected = list_alternatives(recognizer.with_settings(line_context=False), number_lines(1))
    assert list_alternatives(recognizer, number_lines(2)) == expected
    with_context = list_alternatives(recognizer, number_lines(1))
    assert with_context != expected
    assert list_alternatives(recognizer, number_lines(1)[::-1]) == with_context[::-1]
    assert "context across lines" in str(recognizer.describe_protocol(inputs=number_lines(1)))
    assert "context across lines" not in str(recognizer.describe_protocol(inputs=number_lines(2)))


def test_a_closed_vocabulary_does_not_join_two_words_into_an_unknown_one():
    text_decoder = create_text_decoder("word")
    text_decoder = replace(text_decoder, language_model=replace(text_decoder.language_model, oov_model=None))
    compute_costs = text_decoder.compute_lm_costs
    log_ratio = compute_costs("goat").sum() + compute_costs("sell")[0] - compute_costs("goat sell")[:-1].sum()
    break_scores = line_context.compute_break_scores(text_decoder, ["goat"], ["sell"])
    assert break_scores.item() == pytest.approx(np.log(0.1 + 0.1 * np.exp(log_ratio)))
