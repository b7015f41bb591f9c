"""N-best lists: the best distinct texts of a lattice."""

from itertools import islice
from typing import NamedTuple

import numpy as np
lazy from scipy.ndimage import uniform_filter

from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.evaluation.error_rates import ErrorCounts
from hmmhtr.search.decoder import Decoding
from hmmhtr.search.lattice_paths import iterate_best_paths

PATHS_PER_TEXT = 5  # a word may be both a lexicon entry and a sequence of characters


class NbestEntry(NamedTuple):
    text: str
    score: float
    tokens: list[str]


def extract_nbest(text_decoder: TextDecoder, decoding: Decoding, count: int) -> list[NbestEntry]:
    """Return up to `count` distinct texts, best first."""
    if decoding.lattice is None or not count:
        return []
    paths = iterate_best_paths(decoding.lattice, text_decoder.settings.lm_scale, text_decoder.token_penalties)
    entries: dict[str, NbestEntry] = {}
    for score, links in islice(paths, PATHS_PER_TEXT * count):
        tokens = text_decoder.decoder.ids_to_words(links["token"])
        text = text_decoder.tokens_to_text(tokens)
        entries.setdefault(text, NbestEntry(text, score, tokens))
        if len(entries) == count:
            break
    return list(entries.values())


def rerank_entries(entries: list[NbestEntry], scores: np.ndarray) -> list[NbestEntry]:
    """Return `entries` sorted by their new `scores`, shifted so that the highest score of the list is unchanged."""
    scores = scores - scores.max() + entries[0].score
    return [entries[index]._replace(score=float(scores[index])) for index in np.argsort(-scores, kind="stable")]


def merge_reranked(reranked_entries: list[NbestEntry], entries: list[NbestEntry]) -> list[NbestEntry]:
    """Return `entries` sorted by score, with `reranked_entries` in place of as many of the first ones."""
    return sorted([*reranked_entries, *entries[len(reranked_entries) :]], key=lambda entry: -entry.score)


def compute_smoothed_objective(errors: np.ndarray) -> np.ndarray:
    """Return `ErrorCounts.tuning_objective` on a grid of reranking weights, averaged over each point's neighborhood.

    The last axis of `errors` has the fields of `ErrorCounts`. An isolated minimum would not generalize to new lines.
    """
    return uniform_filter(ErrorCounts(*np.moveaxis(errors, -1, 0)).tuning_objective, 3, mode="nearest")
