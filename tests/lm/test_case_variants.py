"""Copies of language-model text in capitals."""

from hmmhtr.lm.estimation import LanguageModelSettings, estimate_language_model

TEXT = ["the local bus disappears", "a young tailor sells the coat", "no one came"] * 200 + ["no one came"]
SETTINGS = LanguageModelSettings(case_variants=True)


def test_words_in_capitals_have_the_ngrams_of_their_text():
    model = estimate_language_model([], [TEXT], "word", SETTINGS)
    assert {"ONE", "One"} <= set(model.lexicon)
    lowercase_costs, uppercase_costs = (model.ngrams.costs(text.split()) for text in ("no one came", "NO ONE CAME"))
    assert uppercase_costs[1:].sum() < lowercase_costs[1:].sum() + 1


def test_a_given_lexicon_gets_no_variants():
    lexicon = set(" ".join(TEXT).split())
    model = estimate_language_model([], [TEXT], "word", SETTINGS, lexicon)
    expected = estimate_language_model([], [TEXT], "word", LanguageModelSettings(), lexicon)
    assert model.ngrams.trie.cost.tolist() == expected.ngrams.trie.cost.tolist()
