"""Reranking n-best lists with a `Rescorer`, and tuning its weights. A text's new score is

    score + lm_scale (rescore_scale log P_w(text) - log P_0(text)) - rescore_penalty (number of words)

where P_0 is the search's language model, and P_w its interpolation with the rescorer, whose share is rescore_weight.
"""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from hmmhtr.decoding.nbest import NbestEntry, compute_smoothed_objective, merge_reranked, rerank_entries
from hmmhtr.decoding.rescoring import Rescorer
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.evaluation.error_rates import count_errors
from hmmhtr.execution.executor import Executor

# The values that tuning tries. Those of the penalty are multiples of `lm_scale`.
WEIGHT_GRID = np.linspace(0, 1, 11)
SCALE_GRID = 1.12 ** np.arange(-3, 6)
PENALTY_GRID = np.linspace(-3, 3, 13)

logger = logging.getLogger(__name__)


class RescoringExample(NamedTuple):
    entries: list[NbestEntry]
    reference: str


class _ScoredLine(NamedTuple):
    candidates: list[NbestEntry]  # the first entries of its n-best list
    grid_scores: np.ndarray  # (weights, scales, penalties, candidates)


def rescore_nbest_lists(
    text_decoder: TextDecoder, rescorer: Rescorer, nbest_lists: Sequence[list[NbestEntry]]
) -> list[list[NbestEntry]]:
    """Return the `nbest_lists` of consecutive lines, reranked. Each line's context is the earlier lines' best texts."""
    scored_lines = _score_lines(text_decoder, rescorer, _build_grid(text_decoder, ()), nbest_lists)
    return [
        merge_reranked(rerank_entries(candidates, scores.ravel()), entries) if entries else []
        for entries, (candidates, scores) in zip(nbest_lists, scored_lines, strict=True)
    ]


def tune_rescoring[Tuned: TextDecoder](
    text_decoder: Tuned, rescorer: Rescorer, paragraphs: Sequence[Sequence[RescoringExample]], executor: Executor
) -> Tuned:
    """Return `text_decoder` with the weights of the grids above that make the fewest errors on `paragraphs`."""
    grid = _build_grid(text_decoder, text_decoder.settings.tune)

    def count_grid_errors(examples: Sequence[RescoringExample]) -> list[np.ndarray]:
        """Return, for each line, the character and word errors at each point of the grid."""
        scored_lines = _score_lines(text_decoder, rescorer, grid, [example.entries for example in examples])
        return [
            np.array([count_errors(example.reference, entry.text) for entry in candidates])[scores.argmax(axis=-1)]
            for example, (candidates, scores) in zip(examples, scored_lines, strict=True)
            if candidates
        ]

    line_errors = chain.from_iterable(executor.map(count_grid_errors, paragraphs, "Rescoring"))
    objective = compute_smoothed_objective(sum(line_errors, np.zeros((*map(len, grid), 5))))
    # Of equally good points, that nearest to the current settings wins.
    distances = sum(
        abs(values - getattr(text_decoder.settings, name)) / (np.ptp(values) or 1)
        for name, values in zip(_Grid._fields, np.ix_(*grid), strict=True)
    )
    best_point = np.unravel_index((objective + 1e-6 * distances).argmin(), objective.shape)
    values = {name: round(float(axis[i]), 2) for name, axis, i in zip(_Grid._fields, grid, best_point, strict=True)}
    logger.info(
        "tuned for %s: %s", rescorer.name, " ".join(f"--set {name}={value:g}" for name, value in values.items())
    )
    return text_decoder.with_settings(**values, tune=text_decoder.settings.tune)


class _Grid(NamedTuple):
    rescore_weight: np.ndarray
    rescore_scale: np.ndarray
    rescore_penalty: np.ndarray


def _build_grid(text_decoder: TextDecoder, tuned_names: Sequence[str]) -> _Grid:
    """Return the values to try for each of `tuned_names`, and the current value of the other settings."""
    settings = text_decoder.settings
    full_grid = _Grid(WEIGHT_GRID, SCALE_GRID, settings.lm_scale * PENALTY_GRID)
    return _Grid._make(
        values if name in tuned_names else np.array([getattr(settings, name)])
        for name, values in full_grid._asdict().items()
    )


def _score_lines(
    text_decoder: TextDecoder, rescorer: Rescorer, grid: _Grid, nbest_lists: Sequence[list[NbestEntry]]
) -> Iterator[_ScoredLine]:
    """Yield the scores of each line at each point of `grid`. Its context is that of the current settings."""
    settings, score_texts = text_decoder.settings, rescorer.create_line_scorer(text_decoder)
    weights = np.array([0, settings.rescore_weight, *grid.rescore_weight])
    previous_texts: list[str] = []
    for entries, next_entries in zip(nbest_lists, [*nbest_lists[1:], []], strict=True):
        candidates = [
            entry
            for entry in entries[: rescorer.max_candidate_count]
            if entry.score >= entries[0].score - rescorer.beam * settings.lm_scale
        ]
        texts = [entry.text for entry in candidates]
        log_probabilities = np.zeros((len(weights), len(texts)))
        if len(texts) > 1:
            log_probabilities = score_texts(
                texts, weights, previous_texts, next_entries[0].text if next_entries else ""
            )
        combine_scores = partial(_combine_scores, candidates, settings.lm_scale, log_probabilities[0])
        if texts:
            scores = combine_scores(log_probabilities[1], settings.rescore_scale, settings.rescore_penalty)
            previous_texts.append(texts[scores.argmax()])
        yield _ScoredLine(
            candidates,
            combine_scores(
                log_probabilities[2:, None, None], grid.rescore_scale[:, None, None], grid.rescore_penalty[:, None]
            ),
        )


def _combine_scores(
    entries: Sequence[NbestEntry],
    lm_scale: float,
    first_pass_scores: np.ndarray,
    interpolated_scores: np.ndarray,
    scale: float | np.ndarray,
    penalty: float | np.ndarray,
) -> np.ndarray:
    """Return the module's formula for each of `entries`, which are the last axis of the broadcast result."""
    word_counts = np.array([len(entry.text.split()) for entry in entries])
    scores = np.array([entry.score for entry in entries])
    return scores + lm_scale * (scale * interpolated_scores - first_pass_scores) - penalty * word_counts
