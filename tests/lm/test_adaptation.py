"""Adapting a language model's n-grams and spacing to new transcripts."""

import numpy as np
import pytest

from hmmhtr.lm.adaptation import adapt_language_model
from hmmhtr.lm.estimation import LanguageModelSettings, estimate_language_model

SPACED_LINES = ["on this occasion .", "we came , and left ; why ?", "this ( and that ) ."] * 5
ATTACHED_LINES = ["dear madam, we came.", "on that occasion.", "dear madam, this and that."] * 3
SETTINGS = LanguageModelSettings(open_vocabulary=True)


def round_trip(language_model, text):
    return language_model.detokenize(language_model.tokenize(text))


@pytest.mark.parametrize("unit", ["word", "char"])
def test_spacing_follows_the_new_transcripts_also_for_marks_that_they_lack(unit):
    model = estimate_language_model(SPACED_LINES, [], unit, SETTINGS)
    text = "we came , ( and left ) ; why ? this occasion ."
    assert round_trip(model, text) == text
    assert round_trip(adapt_language_model(model, ATTACHED_LINES), text) == "we came, (and left); why? this occasion."


def test_transcripts_without_punctuation_leave_the_spacing_unchanged():
    model = estimate_language_model(ATTACHED_LINES, [], "word", SETTINGS)
    assert adapt_language_model(model, ["we came", "this and that"]).spacing == model.spacing
    assert "." not in adapt_language_model(model, SPACED_LINES).spacing.attach_left


def test_new_words_become_probable_and_old_ones_remain_possible():
    model = estimate_language_model(SPACED_LINES, [], "word", SETTINGS)
    adapted_model = adapt_language_model(model, ATTACHED_LINES)
    assert np.exp(-adapted_model.ngrams.costs(["dear", "madam"])[1]) > 0.5
    assert set(adapted_model.lexicon) == {*model.lexicon, "dear", "madam"}
    assert adapt_language_model(model, ATTACHED_LINES, keeps_lexicon=True).lexicon == model.lexicon
