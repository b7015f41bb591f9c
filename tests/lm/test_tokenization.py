"""Word tokenization and detokenization."""

from hmmhtr.lm.estimation import LanguageModelSettings, estimate_language_model
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import NgramModel


def test_punctuation_is_tokenized_separately_and_detokenized_with_the_transcript_spacing():
    for transcripts in ["yes, (he) said.", "no, (she) said."], ["yes , ( he ) said .", "no , ( she ) said ."]:
        language_model = estimate_language_model(transcripts, [], "word", LanguageModelSettings())
        assert {"yes", ",", "(", "he"} <= set(language_model.lexicon)
        assert language_model.detokenize(language_model.tokenize(transcripts[0])) == transcripts[0]


def test_elided_prefix_is_a_token_if_it_precedes_many_distinct_words():
    transcripts = [f"l'{letter}ne aujourd'hui o'clock" for letter in "abcdefghijklmn"]
    language_model = estimate_language_model(transcripts, [], "word", LanguageModelSettings())
    assert language_model.tokenize("l'ane o'clock") == ["l'", "ane", "o'clock"]
    assert language_model.detokenize(["l'", "ane", "o'clock"]) == "l'ane o'clock"


def test_supplied_vocabulary_determines_the_tokenization():
    language_model = LanguageModel.from_ngrams(NgramModel.create_uniform(["Mr.", "wife's", "he", "'s", ","]))
    assert language_model.tokenize("Mr. wife's, he's") == ["Mr.", "wife's", ",", "he", "'s"]
