"""A cache language model (Kuhn and De Mori, 1990): a word that other lines of the paragraph have is more probable."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import softmax

from hmmhtr.decoding.nbest import NbestEntry, rerank_entries
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.search.lattice_paths import POSTERIOR_SCALE

CACHE_WEIGHT = 0.25
PRIOR_WORD_COUNT = 200  # added to the paragraph's length, so that a short one has a low weight
COUNT_DISCOUNT = 0.5  # an expected count c becomes c^2 / (c + COUNT_DISCOUNT), which suppresses low posteriors


def apply_word_cache(text_decoder: TextDecoder, nbest_lists: Sequence[list[NbestEntry]]) -> list[list[NbestEntry]]:
    """Return the `nbest_lists` of one paragraph, reranked with the expected word counts of the other lines' lists.

    Each word w adds lm_scale * log(1 + CACHE_WEIGHT * p_cache(w) / p(w)) to its text's score, where p(w) is its
    probability at the start of a line, and p_cache(w) its relative frequency in the other lines.
    """
    language_model, lm_scale = text_decoder.language_model, text_decoder.settings.lm_scale
    split_words = cache(language_model.tokenize if language_model.unit == "word" else str.split)
    compute_cost = cache(lambda word: text_decoder.compute_lm_costs(word)[:-1].sum())

    line_counts = [Counter[str]() for _ in nbest_lists]
    for counts, entries in zip(line_counts, nbest_lists, strict=True):
        posteriors = softmax([POSTERIOR_SCALE * entry.score / lm_scale for entry in entries])
        for entry, posterior in zip(entries, posteriors.tolist(), strict=True):
            for word in split_words(entry.text):
                counts[word] += posterior
    total_counts = sum(line_counts, Counter[str]())
    log_weight = np.log(CACHE_WEIGHT / (total_counts.total() + PRIOR_WORD_COUNT))

    def compute_bonus(word: str, count: float) -> float:
        if count < 1e-6:
            return 0.0
        return lm_scale * np.logaddexp(0, log_weight + np.log(count**2 / (count + COUNT_DISCOUNT)) + compute_cost(word))

    reranked_lists = []
    for counts, entries in zip(line_counts, nbest_lists, strict=True):
        bonuses = {word: compute_bonus(word, total_counts[word] - count) for word, count in counts.items()}
        scores = [entry.score + sum(map(bonuses.__getitem__, split_words(entry.text))) for entry in entries]
        reranked_lists.append(rerank_entries(entries, np.array(scores)))
    return reranked_lists
