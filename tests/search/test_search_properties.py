"""Property test of the beam search on random topologies, n-gram models and emission scores."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import create_decoder, make_random_topology
from hmm.random_models import ALPHABET, RNGS, STATE_COUNTS, WORD_LISTS, build_transcript_hmm
from hypothesis import given
from hypothesis import strategies as st

from hmmhtr import textbook
from hmmhtr.hmm.emissions import wrap_score_matrix
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.trie import is_valid_trie
from hmmhtr.search.decoder import SearchSettings


@pytest.mark.bounds_checked
@given(
    rng=RNGS,
    state_counts=STATE_COUNTS,
    sentences=st.lists(WORD_LISTS, min_size=1, max_size=5),
    order=st.integers(1, 4),
    frame_count=st.integers(1, 40),
    max_active=st.integers(1, 30),
)
def test_search_score_is_exact_and_no_training_sentence_scores_higher(
    rng, state_counts, sentences, order, frame_count, max_active
):
    ngrams, topology = estimate([["ab"], *sentences], order=order), make_random_topology(state_counts, rng)
    assert is_valid_trie(ngrams.trie, len(ngrams.vocabulary))
    decoder = create_decoder(ALPHABET, topology, LanguageModel.from_ngrams(ngrams))
    scores = rng.normal(0, 3, (frame_count, sum(state_counts)))
    settings = SearchSettings(lm_scale=2, beam=1e5)

    def score_sentence(words):
        _, hmm, emission_ids = build_transcript_hmm(topology, words)
        return textbook.viterbi(hmm, scores[:, emission_ids])[0] - settings.lm_scale * ngrams.costs(words).sum()

    decoding = decoder.decode_line(wrap_score_matrix(scores), settings, lattice=True)
    assert decoding.score >= max(map(score_sentence, sentences)) - 1e-2
    if decoding.score > -np.inf:
        assert decoding.score == pytest.approx(score_sentence(decoding.tokens), abs=1e-2)
    pruned_decoding = decoder.decode_line(wrap_score_matrix(scores), replace(settings, beam=5, max_active=max_active))
    assert pruned_decoding.score <= decoding.score + 1e-2
