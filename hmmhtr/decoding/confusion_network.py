"""Confusion networks: alternative texts, aligned into slots whose entries compete by their votes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, starmap

import numpy as np
from rapidfuzz.distance import Levenshtein

EPSILON = ""  # the entry of a text that has no token in a slot
MIN_MERGE_GAIN = 2  # edits; moving one character into the adjacent word makes that many
MIN_SUBSTITUTION_COST = 0.5  # for tokens with nothing in common it is 1, as for an insertion or a deletion


def align_texts(texts: Sequence[Sequence[str]]) -> np.ndarray:
    """Return the (slots, texts) matrix of the index of each text's token in each slot, or -1 for EPSILON.

    The texts are token sequences. Each is aligned in turn with the slots of the earlier ones (Fiscus, 1997).
    """
    slots: list[list[int]] = []
    for text_index, tokens in enumerate(texts):
        slot_tokens = [[texts[i][index] if index >= 0 else EPSILON for i, index in enumerate(slot)] for slot in slots]
        slots = [
            [*(slots[slot_index] if slot_index >= 0 else [-1] * text_index), token_index]
            for slot_index, token_index in _align_with_slots(slot_tokens, tokens)
        ]
    return np.array(slots, int).reshape(len(slots), len(texts))


def group_split_words(slots: Sequence[Sequence[str]]) -> list[list[int]]:
    """Partition the indices of `slots` into runs that vote as one slot, because the texts divide a word differently.

    Separate votes could delete or repeat a part of that word. A slot extends a run if that lowers the edit distances
    between the texts, with their spaces ignored.
    """

    def sum_distances(entries: Sequence[str]) -> int:
        return sum(starmap(Levenshtein.distance, combinations(entries, 2)))

    runs, run_entries = list[list[int]](), list[str]()
    for index, entries in enumerate(slots):
        joined_entries = list(map(str.__add__, run_entries, entries, strict=False))
        if runs and sum_distances(joined_entries) + MIN_MERGE_GAIN <= sum_distances(run_entries) + sum_distances(
            entries
        ):
            runs[-1].append(index)
            run_entries = joined_entries
        else:
            runs.append([index])
            run_entries = list(entries)
    return runs


def select_winner(tokens: Sequence[str], votes: Sequence[float]) -> str:
    """Return the entry of one slot with the highest sum of `votes`. The earliest of `tokens` wins a tie."""
    totals = defaultdict[str, float](float)
    for token, vote in zip(tokens, votes, strict=True):
        totals[token] += vote
    return max(totals, key=lambda token: round(totals[token], 9))


def _align_with_slots(slots: Sequence[Sequence[str]], tokens: Sequence[str]) -> list[tuple[int, int]]:
    """Return the pairs of a slot index and a token index that have the lowest edit cost, with -1 for a gap.

    A token's cost in a slot is its mean cost against the slot's entries.
    """
    costs = np.empty((len(slots) + 1, len(tokens) + 1))  # of aligning the first i slots with the first j tokens
    costs[0] = insertion_costs = np.arange(len(tokens) + 1)
    is_match = np.zeros(costs.shape, bool)
    is_insertion = np.ones(costs.shape, bool)
    for i, entries in enumerate(slots, 1):
        frequencies = {entry: entries.count(entry) / len(entries) for entry in entries}
        match_costs = costs[i - 1, :-1] + [
            sum(frequency * _compute_cost(entry, token) for entry, frequency in frequencies.items()) for token in tokens
        ]
        row = costs[i - 1] + 1 - frequencies.get(EPSILON, 0)
        is_match[i, 1:] = match_costs <= row[1:] + 1e-9
        row[1:] = np.minimum(row[1:], match_costs)
        costs[i] = np.minimum.accumulate(row - insertion_costs) + insertion_costs
        is_insertion[i] = costs[i] < row - 1e-9

    pairs, i, j = [], len(slots), len(tokens)
    while i or j:
        uses_slot, uses_token = not is_insertion[i, j], bool(is_insertion[i, j] or is_match[i, j])
        i, j = i - uses_slot, j - uses_token
        pairs.append((i if uses_slot else -1, j if uses_token else -1))
    return pairs[::-1]


@lru_cache(maxsize=100_000)
def _compute_cost(entry: str, token: str) -> float:
    if entry in (token, EPSILON):
        return float(entry == EPSILON)
    return MIN_SUBSTITUTION_COST + (1 - MIN_SUBSTITUTION_COST) * Levenshtein.normalized_distance(entry, token)
