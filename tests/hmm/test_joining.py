"""Positional forms, compared with Unicode's presentation forms, and in the search."""

import unicodedata
from itertools import product

import numpy as np
import pytest
from helpers import create_decoder, make_random_topology

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import wrap_score_matrix
from hmmhtr.hmm.forced_alignment import force_align
from hmmhtr.hmm.joining import JOINER, select_forms
from hmmhtr.hmm.model import HybridModel
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import NgramModel
from hmmhtr.lm.tokenization import SPACE
from hmmhtr.search.decoder import SearchSettings

BEH, ALEF, FATHA = "\u0628", "\u0627", "\u064e"
FORM_NAMES = {(0, 0): "<isolated>", (0, 1): "<initial>", (1, 1): "<medial>", (1, 0): "<final>"}


@pytest.mark.parametrize("shaped_text", ["\ufedb\ufe98\ufe8e\ufe8f", "\ufe91\ufef4\ufe96 \ufea9\ufead\ufeb1"])
def test_selected_forms_are_those_of_shaped_text(shaped_text):
    forms = select_forms(unicodedata.normalize("NFKC", shaped_text))
    names = [FORM_NAMES[form.startswith(JOINER), form.endswith(JOINER)] for form in forms if form != " "]
    assert names == [unicodedata.decomposition(symbol).split()[0] for symbol in shaped_text if symbol != " "]


def test_letters_join_across_a_combining_mark():
    assert select_forms([BEH, FATHA, BEH]) == [BEH + JOINER, FATHA, JOINER + BEH]


def test_rare_form_shares_a_model_and_latin_letters_have_no_forms():
    alphabet = Alphabet.from_texts([BEH * 2] * 10 + [BEH * 3], positional_forms=True)
    initial_id, medial_id, final_id = alphabet.encode_word(BEH * 3)
    assert initial_id == medial_id != final_id
    assert not Alphabet.from_texts(["abc"] * 20, positional_forms=True).has_forms


def test_character_loop_accepts_exactly_the_valid_sequences_of_forms():
    symbols = [BEH, ALEF, FATHA]
    alphabet = Alphabet.from_texts([f"{BEH * 3} {BEH}{ALEF}{FATHA} {ALEF} {BEH}"] * 10, positional_forms=True)
    rng = np.random.default_rng(0)
    model = HybridModel(alphabet, make_random_topology([1] + [3] * (len(alphabet) - 1), rng))
    language_model = LanguageModel.from_ngrams(NgramModel.create_uniform([*symbols, SPACE]))
    decoder = create_decoder(alphabet, model.topology, language_model)
    texts = {"".join(text).strip() for text in product([*symbols, " "], repeat=5)} - {""}
    for _ in range(8):
        scores = wrap_score_matrix(rng.normal(0, 4, (7, model.topology.emission_count)).astype(np.float32))
        decoding = decoder.decode_line(scores, SearchSettings(lm_scale=1e-4, beam=1e9, max_active=10**9))
        alignments = filter(None, (force_align(model, scores, text.split()) for text in texts))
        assert decoding.score == pytest.approx(max(alignment.score for alignment in alignments), abs=0.01)
