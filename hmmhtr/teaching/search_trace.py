"""A readable summary of the Viterbi beam search after each frame, for the `explain` page.

Here a *hypothesis* is the set of paths with the same finished words and the same letters of the current word. Its score
is that of its best path, relative to the best score of the same frame.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.forced_alignment import force_align
from hmmhtr.lm.tokenization import SPACE, split_symbols
from hmmhtr.teaching.hypothesis_labels import SPACE_SIGN, HypothesisLabeler, Label

MAX_ACTIVE_COUNT, MAX_DROPPED_COUNT, MAX_MERGE_COUNT, MAX_WORD_END_COUNT = 8, 8, 3, 4  # listed for each frame


@dataclass(frozen=True)
class ListedHypothesis:
    label: Label
    score: float
    lm_score: float  # the part of `score` from the language model, its look-ahead and the penalties
    fits_transcript: bool


@dataclass(frozen=True)
class Merge:
    """All paths of `loser` have met better ones in the same HMM state and language-model state."""

    loser: Label
    winner: Label


@dataclass(frozen=True)
class ListedWordEnd:
    words: str
    token_name: str
    optical_score: float  # of this token alone, as are the next two
    log_probability: float
    penalty: float
    score: float  # of the whole path, relative to the best word end of the frame


@dataclass(frozen=True)
class FrameSummary:
    threshold: float | None  # a hypothesis must score above it; None after the last frame, which is not pruned
    is_limited_by_count: bool  # `max_active` has raised the threshold
    active_count: int
    active: list[ListedHypothesis]
    dropped_count: int
    dropped: list[ListedHypothesis]
    merge_count: int
    merges: list[Merge]
    word_end_count: int
    word_ends: list[ListedWordEnd]  # after the last frame, the complete lines
    reading_score: float | None  # of the best hypothesis that the search's best text starts with
    transcript_score: float | None  # the same for the transcript, within a letter of its forced alignment


def trace_search(
    text_decoder: TextDecoder, emission_scores: EmissionScores, transcript: str | None = None
) -> Iterator[FrameSummary]:
    """Search the line of `emission_scores`, and yield a summary after each frame."""
    decoder, settings = text_decoder.decoder, text_decoder.settings
    emission_scores = text_decoder.add_lookahead(emission_scores)
    trace, best_index = decoder.run_search(emission_scores, settings)
    summarizer = _Summarizer(HypothesisLabeler(text_decoder, trace.copy()))
    reading_tokens = trace["token"][summarizer.labeler.list_word_ends(best_index)]
    transcript_tokens = decoder.words_to_ids(text_decoder.language_model.tokenize(transcript or ""))
    expected_counts = _count_aligned_letters(text_decoder, emission_scores, transcript or "")
    previous: tuple[np.ndarray, np.ndarray] | None = None  # the paths that stay in their chains, and their keys
    for frame, snapshot in enumerate(decoder.iterate_snapshots(emission_scores, settings)):
        paths = snapshot.paths[np.argsort(-snapshot.paths["score"], kind="stable")]
        keys, best_score = summarizer.labeler.compute_keys(paths), paths["score"][0]
        is_active = paths["score"] > snapshot.cutoff
        best_indices = _find_first_indices(keys)
        active_indices, dropped_indices = best_indices[is_active[best_indices]], best_indices[~is_active[best_indices]]
        fits_reading, fits_transcript = summarizer.match_tokens(paths, reading_tokens) >= 0, np.zeros(len(paths), bool)
        if expected_counts is not None:  # a correct start that lags behind the ink cannot become the transcript's path
            letter_counts = summarizer.match_tokens(paths, transcript_tokens)
            fits_transcript = (letter_counts >= 0) & (np.abs(letter_counts - expected_counts[frame]) <= 1)
        has_fitting_path = np.isin(keys, keys[fits_transcript])
        merges = _find_merges(*previous, paths, keys) if previous else []
        word_ends = summarizer.find_word_ends(frame + 1, is_last=frame + 1 == emission_scores.frame_count)
        yield FrameSummary(
            round(snapshot.cutoff - best_score, 1) if np.isfinite(snapshot.cutoff) else None,
            snapshot.is_limited_by_count,
            len(active_indices),
            summarizer.list_hypotheses(
                paths, active_indices, np.isin(keys, keys[fits_transcript & is_active]), MAX_ACTIVE_COUNT
            ),
            len(dropped_indices),
            summarizer.list_hypotheses(paths, dropped_indices, has_fitting_path, MAX_DROPPED_COUNT),
            len(merges),
            [Merge(*map(summarizer.labeler.label_path, pair)) for pair in merges[:MAX_MERGE_COUNT]],
            len(word_ends),
            [summarizer.describe_word_end(index, word_ends[0]) for index in word_ends[:MAX_WORD_END_COUNT]],
            *(
                round(paths["score"][is_match.argmax()] - best_score, 1) if is_match.any() else None
                for is_match in (fits_reading, fits_transcript)
            ),
        )
        is_staying = is_active & ~paths["is_exit"]
        previous = paths[is_staying], keys[is_staying]


def _count_aligned_letters(text_decoder: TextDecoder, emission_scores: EmissionScores, text: str) -> np.ndarray | None:
    """Return how many letters the forced alignment of `text` has reached at each frame, if there is one."""
    model, words = text_decoder.optical_model, text_decoder.to_scan_order(text).split()
    if (alignment := force_align(model, emission_scores, words)) is None:
        return None
    return np.cumsum(model.alphabet.encode_line(words) != WHITESPACE)[alignment.character_indices]


def _find_first_indices(keys: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(keys, return_index=True)[1])


def _find_merges(
    previous_paths: np.ndarray, previous_keys: np.ndarray, paths: np.ndarray, keys: np.ndarray
) -> list[tuple[np.void, np.void]]:
    """Return the best path of each hypothesis that has vanished, and the path that has taken its state.

    A path within the beam can always stay in its state, so it vanishes only by recombination.
    """
    best_indices = _find_first_indices(previous_keys)
    losers = previous_paths[best_indices[~np.isin(previous_keys[best_indices], keys)]]
    paths = paths[~paths["is_exit"]]
    loser_cells, cells = (array["hmm_state"].astype(np.int64) << 32 | array["lm_state"] for array in (losers, paths))
    _, loser_indices, winner_indices = np.intersect1d(loser_cells, cells, return_indices=True)
    return [(losers[loser], paths[winner]) for loser, winner in sorted(zip(loser_indices, winner_indices, strict=True))]


class _Summarizer:
    def __init__(self, labeler: HypothesisLabeler) -> None:
        self.labeler, self.decoder, self.trace = labeler, labeler.decoder, labeler.trace
        self.lm_scale, self.penalties = labeler.text_decoder.settings.lm_scale, labeler.text_decoder.token_penalties
        self._leads_to_token = cache(self._check_chain)

    def match_tokens(self, paths: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Return the number of letters that each path has reached, or -1 if it cannot be continued to `tokens`."""
        counts, history_id, finished_count = np.full(len(paths), -1), 0, 0
        history_ids, letter_counts = self.labeler.history_ids[paths["backpointer"]], self.labeler.count_letters(paths)
        for token in tokens.tolist():
            indices = np.flatnonzero(history_ids == history_id)
            is_match = [self._leads_to_token(chain_id, token) for chain_id in paths["chain_id"][indices].tolist()]
            counts[indices] = np.where(is_match, finished_count + letter_counts[indices], -1)
            if not (history_id := self.labeler.history_id_by_key.get((history_id, token), 0)):
                break
            if self.decoder.get_token_type(token) in ("token", "letter") and self.decoder.token_names[token] != SPACE:
                finished_count += len(split_symbols(self.decoder.token_names[token]))
        return counts

    def list_hypotheses(
        self, paths: np.ndarray, indices: np.ndarray, fits_transcript: np.ndarray, max_count: int
    ) -> list[ListedHypothesis]:
        """Describe the first of `indices`. The best that fits the transcript replaces the last, if it is not there."""
        listed_indices, transcript_indices = indices[:max_count].copy(), indices[fits_transcript[indices]]
        if len(transcript_indices) and transcript_indices[0] not in listed_indices:
            listed_indices[-1] = transcript_indices[0]
        best_lm_score = self._compute_lm_score(paths[0])
        return [
            ListedHypothesis(
                self.labeler.label_path(paths[index]),
                round(paths["score"][index] - paths["score"][0], 1),
                round(self._compute_lm_score(paths[index]) - best_lm_score, 1),
                bool(fits_transcript[index]),
            )
            for index in listed_indices
        ]

    def find_word_ends(self, end_frame: int, *, is_last: bool) -> list[int]:
        """Return the indices in the trace of the best word end of each history at `end_frame`, best first."""
        indices = np.arange(*np.searchsorted(self.trace["frame"], [end_frame, end_frame + 1]))
        if is_last:
            indices = indices[self.trace["token"][indices] == self.decoder.words_to_ids([])[0]]
        indices = indices[np.argsort(-self.trace["score"][indices], kind="stable")]
        return indices[_find_first_indices(self.labeler.history_ids[indices])].tolist()

    def describe_word_end(self, index: int, best_index: int) -> ListedWordEnd:
        predecessor, token, optical_score, cost = self.trace[["predecessor", "token", "optical", "cost"]][index].item()
        special_names = {"end": "(end of line)", "open": "(new word)", "close": "(end of word)"}
        name = special_names.get(self.decoder.get_token_type(token), self.decoder.token_names[token])
        history = self.labeler.label_word_end(predecessor)
        return ListedWordEnd(
            f"{history.words} {history.letters}".strip(),
            SPACE_SIGN if name == SPACE else name,
            round(optical_score, 1),
            round(-cost, 2),
            round(float(self.penalties[token]), 1),
            round(self.trace["score"][index] - self.trace["score"][best_index], 1),
        )

    def _check_chain(self, chain_id: int, token: int) -> bool:
        if chain_id == self.decoder.graph.final_margin_id:
            return self.decoder.get_token_type(token) == "end"
        ranges = self.labeler.get_token_ranges(chain_id)
        return ranges is None or bool(((ranges[:, 0] <= token) & (token < ranges[:, 1])).any())

    def _compute_lm_score(self, path: np.void) -> float:
        word_ends = self.trace[self.labeler.list_word_ends(path["backpointer"])]
        backoff_cost = self.decoder.compute_backoff_cost(self.trace["lm_state"][path["backpointer"]], path["lm_state"])
        cost = word_ends["cost"].sum() + backoff_cost + path["lookahead_cost"]
        return -float(self.lm_scale * cost + self.penalties[word_ends["token"]].sum())
