"""Lexicon-based post-correction by Levenshtein distance, as an alternative to a lexicon-constrained search."""

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from hmmhtr.lm.language_model import LanguageModel


def replace_with_nearest_words(text: str, language_model: LanguageModel) -> str:
    """Return `text` with each out-of-vocabulary word replaced by the lexicon word at the smallest edit distance.

    Ties are broken by the highest unigram probability.
    """
    ngrams = language_model.ngrams

    def find_nearest_word(word: str) -> str:
        distances = process.cdist([word], language_model.lexicon, scorer=Levenshtein.distance)[0]
        candidates = (language_model.lexicon[index] for index in (distances == distances.min()).nonzero()[0])
        return min(candidates, key=lambda token: ngrams.trie.cost[1 + ngrams.token_ids[token]])

    tokens = language_model.tokenize(text)
    return language_model.detokenize(
        [token if language_model.contains_token(token) else find_nearest_word(token) for token in tokens]
    )
