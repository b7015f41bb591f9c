"""The beam search, compared with an enumeration of all sentences, each scored by `textbook.viterbi`."""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import pytest
from helpers import create_decoder, make_random_topology

from hmmhtr import textbook
from hmmhtr.estimation.state_tying import assign_context_sides
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import LookaheadScores, wrap_score_matrix
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.hmm.topology import FIXED_ROW_COUNT, Topology
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.tokenization import SPACE, tokenize_characters
from hmmhtr.search.decoder import SearchSettings
from hmmhtr.teaching.dense_hmm import convert_to_dense_hmm

ALPHABET = Alphabet.from_texts(["ab"])
LEXICON = ["a", "ab", "aba", "b", "bb"]
UNPRUNED = SearchSettings(
    lm_scale=1.5, insertion_penalty=-0.7, character_penalty=-0.4, unknown_penalty=-2, beam=1e6, max_active=10**9
)
FRAME_COUNT = 9
MAX_LETTER_COUNT = 4  # each letter emits at least two of the FRAME_COUNT frames
ALL_WORDS = ["".join(letters) for length in range(1, MAX_LETTER_COUNT + 1) for letters in product("ab", repeat=length)]


@cache
def build_topology(is_context_dependent):
    topology = make_random_topology([1, 3, 4], np.random.default_rng(0))
    if not is_context_dependent:
        return topology
    topology = assign_context_sides(topology)
    emission_ids = np.maximum(np.arange(8 * 3).reshape(8, 3) - 2, 0).astype(np.int32)
    transition_rows = [*range(FIXED_ROW_COUNT + 1), *np.repeat(np.arange(1, 8), 3) + FIXED_ROW_COUNT]
    return replace(topology, emission_ids=emission_ids, transitions=topology.transitions[transition_rows])


@cache
def build_sentence_hmm(words, is_context_dependent):
    """Return the dense HMM of `words`, and the emission id of each of its states."""
    graph = build_training_graph(build_topology(is_context_dependent), ALPHABET.encode_line(words)).graph
    hmm, nodes = convert_to_dense_hmm(graph)
    return hmm, graph.emission_ids[nodes]


def compute_optical_score(words, scores, is_context_dependent):
    hmm, emission_ids = build_sentence_hmm(words, is_context_dependent)
    return textbook.viterbi(hmm, scores[:, emission_ids])[0]


def enumerate_sentences(lexicon):
    for word_count in range(1, MAX_LETTER_COUNT + 1):
        yield from (words for words in product(lexicon, repeat=word_count) if len("".join(words)) <= MAX_LETTER_COUNT)


def sample_sentences(tokens, seed):
    rng = np.random.default_rng(seed)
    return [rng.choice(tokens, rng.integers(1, 6)).tolist() for _ in range(25)]


def assert_search_matches_enumeration(language_model, is_context_dependent, lexicon, compute_lm_cost):
    """Assert that the search finds the best sentence over `lexicon` for 12 score matrices, and return those sentences.

    `compute_lm_cost` returns a sentence's scaled language model cost, including the penalties.
    """
    topology = build_topology(is_context_dependent)
    decoder, best_sentences = create_decoder(ALPHABET, topology, language_model), set()
    lm_costs = {words: compute_lm_cost(words) for words in enumerate_sentences(lexicon)}

    def score_sentence(scores, words):
        return compute_optical_score(words, scores, is_context_dependent) - lm_costs[words]

    for seed in range(12):
        scores = np.random.default_rng(seed).normal(0, 6, (FRAME_COUNT, topology.emission_count))
        expected_words = max(lm_costs, key=partial(score_sentence, scores))
        decoding = decoder.decode_line(wrap_score_matrix(scores), UNPRUNED, lattice=True)
        assert language_model.detokenize(decoding.tokens) == " ".join(expected_words)
        assert decoding.score == pytest.approx(score_sentence(scores, expected_words), abs=1e-3)
        lattice_token_ids = decoding.lattice.find_best_tokens(UNPRUNED.lm_scale, decoder.get_penalties(UNPRUNED))
        assert decoder.ids_to_words(lattice_token_ids) == decoding.tokens
        best_sentences.add(expected_words)
    assert len(best_sentences) > 3
    return best_sentences


@pytest.mark.parametrize("is_context_dependent", [False, True])
@pytest.mark.parametrize("order", [0, 1, 2, 3, 4])
def test_unpruned_search_returns_the_best_sentence(order, is_context_dependent):
    ngrams = estimate(sample_sentences(LEXICON, order), order=order)

    def compute_lm_cost(words):
        return UNPRUNED.lm_scale * ngrams.costs(words).sum() + UNPRUNED.insertion_penalty * len(words)

    assert_search_matches_enumeration(LanguageModel.from_ngrams(ngrams), is_context_dependent, LEXICON, compute_lm_cost)


@pytest.mark.parametrize("is_context_dependent", [False, True])
@pytest.mark.parametrize("order", [1, 2, 3, 6])
def test_unpruned_character_loop_returns_the_best_text(order, is_context_dependent):
    ngrams = estimate(sample_sentences(["a", "b", SPACE], order), order=order)

    def compute_lm_cost(words):
        tokens = tokenize_characters(" ".join(words))
        return UNPRUNED.lm_scale * ngrams.costs(tokens).sum() + UNPRUNED.character_penalty * len(tokens)

    language_model = LanguageModel.from_ngrams(ngrams)
    assert_search_matches_enumeration(language_model, is_context_dependent, ALL_WORDS, compute_lm_cost)


@pytest.mark.parametrize("is_context_dependent", [False, True])
def test_open_vocabulary_search_returns_the_best_sequence_of_lexicon_and_oov_words(is_context_dependent):
    vocabulary = ["ab", "b"]
    ngrams = estimate(sample_sentences(LEXICON, 0), order=2, words=vocabulary)
    oov_model = estimate(sample_sentences(["a", "b"], 1), order=3)

    def compute_lm_cost(words):
        """Return the minimum cost over the tokenizations of `words`: the OOV model also accepts lexicon words."""
        costs = []
        for tokens in product(*([word, "<unk>"] if word in vocabulary else ["<unk>"] for word in words)):
            oov_words = [word for word, token in zip(words, tokens, strict=True) if token == "<unk>"]
            cost = ngrams.costs(tokens).sum() + sum(oov_model.costs(word).sum() for word in oov_words)
            penalty = UNPRUNED.insertion_penalty * len(words) + UNPRUNED.unknown_penalty * len(oov_words)
            costs.append(UNPRUNED.lm_scale * cost + penalty + UNPRUNED.character_penalty * len("".join(oov_words)))
        return min(costs)

    language_model = replace(LanguageModel.from_ngrams(ngrams), oov_model=oov_model)
    best_sentences = assert_search_matches_enumeration(language_model, is_context_dependent, ALL_WORDS, compute_lm_cost)
    recognized_words = {word for words in best_sentences for word in words}
    assert recognized_words - set(vocabulary)
    assert recognized_words & set(vocabulary)


def test_best_path_records_optical_scores_and_lm_costs_separately():
    ngrams, topology = estimate(sample_sentences(LEXICON, 0), order=3), build_topology(is_context_dependent=False)
    scores = np.random.default_rng(0).normal(0, 3, (40, topology.emission_count))
    decoder = create_decoder(ALPHABET, topology, LanguageModel.from_ngrams(ngrams))
    decoding = decoder.decode_line(wrap_score_matrix(scores), UNPRUNED)
    expected_optical_score = compute_optical_score(tuple(decoding.tokens), scores, is_context_dependent=False)
    assert decoding.path["cost"] == pytest.approx(ngrams.costs(decoding.tokens), abs=1e-4)
    assert decoding.path["optical"].sum() == pytest.approx(expected_optical_score, abs=1e-3)
    assert decoding.path["frame"][-1] == 40


def test_larger_insertion_penalty_yields_fewer_words():
    topology = Topology.create_context_independent(np.array([1, 2, 2]))
    language_model = LanguageModel.from_ngrams(estimate(sample_sentences(LEXICON, 0), order=2))
    decoder = create_decoder(ALPHABET, topology, language_model)
    emission_scores = wrap_score_matrix(np.random.default_rng(0).normal(0, 4, (80, 5)))
    word_counts = [
        len(decoder.decode_line(emission_scores, replace(UNPRUNED, insertion_penalty=penalty)).tokens)
        for penalty in (-30, 0, 30)
    ]
    assert word_counts[0] > word_counts[1] > word_counts[2]


def test_trailing_margin_hypothesis_does_not_prune_the_remaining_words():
    """The training text has no space after "a", so only the trailing margin scores well on the whitespace frames."""
    sentences = [["a"]] * 20 + [["a", "b"]] * 3 + [["b", SPACE, "b"]]
    language_model = LanguageModel.from_ngrams(estimate(sentences, order=2))
    emission_ids = np.repeat([1, 2, 0, 3, 4], 6)  # the states of "a", whitespace and "b"
    emission_scores = wrap_score_matrix(np.where(np.arange(5) == emission_ids[:, None], 0.0, -10))
    decoder = create_decoder(ALPHABET, Topology.create_context_independent(np.array([1, 2, 2])), language_model)
    assert decoder.decode_line(emission_scores, SearchSettings(lm_scale=8, beam=4)).tokens[-1] == "b"


@pytest.mark.parametrize("is_context_dependent", [False, True])
def test_optical_lookahead_does_not_change_the_score_of_any_word_end(is_context_dependent):
    rng, topology = np.random.default_rng(0), build_topology(is_context_dependent)
    decoder = create_decoder(ALPHABET, topology, LanguageModel.from_ngrams(estimate([LEXICON], order=2)))
    scores = wrap_score_matrix(rng.normal(0, 2, (30, topology.emission_count)))
    table = np.vstack([rng.uniform(-20, 0, (30, 8)), np.zeros(8)]).astype(np.float32)
    lookahead = LookaheadScores(table, topology.state_of_emission.astype(np.uint32))
    expected, actual = (decoder.decode_line(item, UNPRUNED) for item in (scores, scores._replace(lookahead=lookahead)))
    assert actual.tokens == expected.tokens
    assert actual.path["score"] == pytest.approx(expected.path["score"], abs=1e-3)
