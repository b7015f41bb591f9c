"""Reranking a hybrid's n-best list with its network's CTC layer, which was trained on whole texts, not on frames.

A text's new score is a weighted mean of the scores of two systems that share the language model P(text):

    (1 - ctc_weight) score + ctc_weight lm_scale (log P_ctc(text | image) / CTC_LM_SCALE + log P(text))
"""

from collections.abc import Iterable

import numpy as np

from hmmhtr.decoding.nbest import NbestEntry, compute_smoothed_objective, rerank_entries
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.evaluation.error_rates import count_errors
from hmmhtr.hmm.hybrid import HybridScorer

CTC_LM_SCALE = 0.7  # a typical `lm_scale` for CTC scores
WEIGHT_GRID = np.linspace(0, 1, 11)


def rescore_with_ctc(text_decoder: TextDecoder, scorer: HybridScorer, entries: list[NbestEntry]) -> list[NbestEntry]:
    """Return `entries`, sorted by their new scores."""
    if len(entries) < 2:
        return entries
    (scores,) = _compute_scores(text_decoder, scorer, entries, np.array([text_decoder.settings.ctc_weight]))
    return rerank_entries(entries, scores)


def select_ctc_weight(text_decoder: TextDecoder, lines: Iterable[tuple[HybridScorer, list[NbestEntry], str]]) -> float:
    """Return the value of WEIGHT_GRID with the fewest errors. A line is its scorer, n-best list and reference."""
    errors = np.zeros((len(WEIGHT_GRID), 5))
    for scorer, entries, reference in lines:
        if entries:
            best_indices = _compute_scores(text_decoder, scorer, entries, WEIGHT_GRID).argmax(axis=1)
            errors += [count_errors(reference, entries[index].text) for index in best_indices]
    return float(WEIGHT_GRID[compute_smoothed_objective(errors).argmin()])


def _compute_scores(
    text_decoder: TextDecoder, scorer: HybridScorer, entries: list[NbestEntry], weights: np.ndarray
) -> np.ndarray:
    """Return the (weights, entries) scores."""
    encode_line = text_decoder.optical_model.alphabet.encode_line
    transcripts = [encode_line(text_decoder.to_scan_order(entry.text).split()) for entry in entries]
    ctc_scores = scorer.network.score_transcripts(scorer.output, transcripts) / CTC_LM_SCALE
    scores = np.array([entry.score for entry in entries])
    if not np.isfinite(ctc_scores).all():  # CTC has fewer frames than the HMM, and they may not suffice for a text
        return np.tile(scores, (len(weights), 1))
    ctc_scores -= [text_decoder.compute_lm_costs(entry.text).sum() for entry in entries]
    return np.outer(1 - weights, scores) + np.outer(weights, text_decoder.settings.lm_scale * ctc_scores)
