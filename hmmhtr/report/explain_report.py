"""The page of `explain`: the values of its template, and the JSON data that its scripts read."""

from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hmmhtr.decoding.word_spans import WordSpan, compute_word_spans
from hmmhtr.report.images import draw_heatmap, to_data_url
from hmmhtr.report.rendering import render_template
from hmmhtr.report.window_view import build_window_view
from hmmhtr.search.lattice import Lattice
from hmmhtr.search.lattice_paths import iterate_best_paths
from hmmhtr.teaching.explanation import LineExplanation
from hmmhtr.teaching.search_trace import FrameSummary, trace_search
from hmmhtr.teaching.trellis import TextTrellis, build_text_trellis

ORDER_NAMES = ["no model", "unigram", "bigram", "trigram"]
DRAWN_PATH_COUNT, MAX_LANE_COUNT = 30, 7  # of the lattice


class _TranscriptLoss(NamedTuple):
    frame: int
    is_listed: bool  # as dropped; else its next step was below the threshold already, and made no hypothesis


class _DrawnWord(NamedTuple):
    span: WordSpan
    lane: int  # 0 for the best path
    score: float  # of the best path through it, relative to the best of all


def render_explanation(explanation: LineExplanation) -> str:
    """Return the self-contained HTML page of `explanation`."""
    system, scores, lattice = explanation.system, explanation.scores, explanation.lattice
    window, words = build_window_view(explanation), system.to_scan_order(explanation.text).split()
    summaries = list(trace_search(system, scores, explanation.transcript))
    trellis = build_text_trellis(system.optical_model, scores, words)
    data = {
        "window": window["data"],
        "frames": summaries,
        "cells": trellis and trellis.cells,
        "stateNames": trellis and _name_states(trellis),
        "lattice": lattice and _build_lattice_data(explanation, lattice),
    }
    return render_template(
        "explain.html",
        explanation=explanation,
        settings=system.settings,
        data=msgspec.to_builtins(data, enc_hook=float),
        window=window,
        summaries=summaries,
        initial_frame=_select_initial_frame(summaries),
        transcript_loss=_find_transcript_loss(summaries),
        trellis=trellis and _draw_trellis(trellis, words, system.settings.beam * system.settings.lm_scale),
        lattice_words=lattice and _lay_out_lattice(explanation, lattice),
        order_names=[ORDER_NAMES[order] if order < 4 else f"{order}-gram" for order in explanation.orders],
    )


def _select_initial_frame(summaries: list[FrameSummary]) -> int:
    """Return a frame inside a word at which the search has much to show."""
    counts = [
        (len(summary.active[0].label.letters) > 1) * min(summary.active_count, summary.dropped_count)
        for summary in summaries
    ]
    return int(np.argmax(counts))


def _find_transcript_loss(summaries: list[FrameSummary]) -> _TranscriptLoss | None:
    """Return where the search first has no kept hypothesis that fits the transcript, if that happens."""
    for frame, summary in enumerate(summaries):
        if not any(item.fits_transcript for item in summary.active):
            return _TranscriptLoss(frame, any(item.fits_transcript for item in summary.dropped))
    return None


def _name_states(trellis: TextTrellis) -> list[str]:
    """Return each state's character and its number within that character, such as "a 3"."""
    indices = trellis.character_indices
    numbers = np.arange(len(indices)) - np.searchsorted(indices, indices) + 1
    return [
        f"{trellis.characters[index].strip() or '␣'} {number}" for index, number in zip(indices, numbers, strict=True)
    ]


def _draw_trellis(trellis: TextTrellis, words: list[str], beam: float) -> dict[str, Any]:
    """Return the heatmaps of `trellis`, its best path, and the frame ranges of its characters and words."""
    names, states = trellis.characters, [cell.state for cell in trellis.cells]
    relative_scores = trellis.viterbi_scores - trellis.viterbi_scores.max(axis=1, keepdims=True)
    start_frames = np.searchsorted(trellis.character_indices[states], np.arange(len(names) + 1)).tolist()
    space_indices = [index for index, name in enumerate(names) if name == " "]
    return {
        "viterbi_url": to_data_url(draw_heatmap(1 + relative_scores.T / beam), lossless=True),
        "posteriors_url": to_data_url(draw_heatmap(np.sqrt(trellis.posteriors.T)), lossless=True),
        "score": trellis.cells[-1].viterbi,
        "state_count": len(trellis.character_indices),
        "path": " ".join(f"{frame + 0.5},{state + 0.5}" for frame, state in enumerate(states)),
        "characters": [(name, *start_frames[index : index + 2]) for index, name in enumerate(names) if name != " "],
        "words": [
            (word, start_frames[left_space + 1], start_frames[right_space])
            for word, left_space, right_space in zip(words, space_indices, space_indices[1:], strict=False)
        ],
    }


def _lay_out_lattice(explanation: LineExplanation, lattice: Lattice) -> list[_DrawnWord]:
    """Put each word of the best paths in the first lane that is free for its frames, unless it is there already."""
    system, words = explanation.system, list[_DrawnWord]()
    paths = list(
        islice(iterate_best_paths(lattice, system.settings.lm_scale, system.token_penalties), DRAWN_PATH_COUNT)
    )
    for rank, (score, links) in enumerate(paths):
        for span in compute_word_spans(system, lattice, links):
            overlapping_words = [
                word
                for word in words
                if word.span.start_frame < span.end_frame and span.start_frame < word.span.end_frame
            ]
            free_lanes = set(range(bool(rank), MAX_LANE_COUNT)) - {word.lane for word in overlapping_words}
            if free_lanes and (rank == 0 or all(word.span.text != span.text for word in overlapping_words)):
                words.append(_DrawnWord(span, min(free_lanes), score - paths[0][0]))
    return words


def _build_lattice_data(explanation: LineExplanation, lattice: Lattice) -> dict[str, Any]:
    """Return the lattice's links, language-model lookups and tokens, as tuples that the script reads by position."""
    system, links = explanation.system, lattice.links
    decoder, settings, spacing = system.decoder, system.settings, system.language_model.spacing
    pairs, query_of_link = explanation.lm_queries
    token_ids, token_of_query = np.unique(pairs[:, 1], return_inverse=True)
    link_nodes = np.unique([links["source"], links["target"]], return_inverse=True)[1].reshape(2, -1)
    optical_scores = links["optical"].astype(float).round(3).tolist()
    # A token's penalty is a constant, plus the slider's value for some tokens.
    base_penalties, incremented_penalties = (
        decoder.get_penalties(explanation.get_settings(1, penalty))[token_ids] for penalty in (0, 1)
    )
    names = [decoder.token_names[token_id] for token_id in token_ids]
    token_types = map(decoder.get_token_type, token_ids.tolist())
    is_penalty_adjustable = (incremented_penalties != base_penalties).tolist()
    return {
        "links": list(zip(*link_nodes.tolist(), query_of_link.tolist(), optical_scores, strict=True)),
        "lmQueries": [
            [token_index, *([round(cost, 4), round(backoff, 2), length] for cost, backoff, length in lookups)]
            for token_index, lookups in zip(token_of_query.tolist(), explanation.lm_lookups, strict=True)
        ],
        "tokens": list(zip(names, token_types, base_penalties.tolist(), is_penalty_adjustable, strict=True)),
        "attachLeft": sorted(spacing.attach_left.intersection(names)),
        "attachRight": sorted(spacing.attach_right.intersection(names)),
        "unit": system.language_model.unit,
        "scale": settings.lm_scale,
        "penalty": getattr(settings, explanation.penalty_name),
    }
