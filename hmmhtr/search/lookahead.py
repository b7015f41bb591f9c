"""Language-model look-ahead (Ortmanns, Ney and Eiden, 1996): the LM cost of the tokens reachable from a tree node.

For an LM state h, its back-off state h' and the set W of reachable tokens, the look-ahead cost is -log Q(W | h), with

    Q(W | h) = sum of p(w | h) over the w in W that have an n-gram after h  +  backoff(h) * Q(W | h')

Q is an upper bound on P(W | h), since the second term also counts the tokens of the first; that term is omitted if
every token has an n-gram. The sum replaces the usual maximum because it distributes a word's cost more evenly over its
characters, which allows a narrower beam. The estimate affects only pruning: the exact cost replaces it at the word end.

Look-ahead also shortens the LM history. If no token in W has an n-gram after h, every continuation backs off. The
back-off cost is then applied immediately and h' replaces h, so that hypotheses that differ only in h recombine.
"""

from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import float32, inlined, uint32
from hmmhtr.lm.trie import NO_SUFFIX, NgramTrie, find_child

NO_LOOKAHEAD = -1  # the token set id of a node without look-ahead
CACHE_SIZE = 1 << 17

LOOKAHEAD_ENTRY = np.dtype(
    [
        ("lm_state", "i4"),  # the key, together with token_set_id
        ("token_set_id", "i4"),
        ("backoff_state", "i4"),  # the state to which every token of the set backs off; may equal lm_state
        ("backoff_cost", "f4"),  # exact cost of backing off from lm_state to backoff_state
        ("lookahead_cost", "f4"),  # estimated cost of the set in backoff_state
    ]
)


class TokenSets(NamedTuple):
    """Sets of token ids. Set s is the union of ranges[offsets[s] : offsets[s + 1]]."""

    offsets: np.ndarray  # (sets + 1,)
    ranges: np.ndarray  # (ranges, 2) half-open intervals of token ids


def create_lookahead_cache() -> np.ndarray:
    """Return an empty direct-mapped cache of LOOKAHEAD_ENTRY records."""
    return np.full(CACHE_SIZE, NO_LOOKAHEAD, LOOKAHEAD_ENTRY)


@inlined
def _get_cache_entry(cache: np.ndarray, lm_state: int, token_set_id: int) -> np.void:
    return cache[uint32((lm_state * 40503 + token_set_id) & (CACHE_SIZE - 1))]


@inlined
def _is_cached(cache: np.ndarray, lm_state: int, token_set_id: int) -> bool:
    entry = _get_cache_entry(cache, lm_state, token_set_id)
    return entry["lm_state"] == lm_state and entry["token_set_id"] == token_set_id


@inlined
def get_lookahead(
    trie: NgramTrie, token_sets: TokenSets, cache: np.ndarray, lm_state: int, token_set_id: int
) -> np.void:
    """Return the LOOKAHEAD_ENTRY for `lm_state` and `token_set_id` from `cache`, computing it on a cache miss."""
    if not _is_cached(cache, lm_state, token_set_id):
        _compute_lookahead(trie, token_sets, cache, lm_state, token_set_id)
    return _get_cache_entry(cache, lm_state, token_set_id)


@inlined
def _compute_lookahead(
    trie: NgramTrie, token_sets: TokenSets, cache: np.ndarray, target_state: int, token_set_id: int
) -> None:
    """Store the entry for `target_state` and `token_set_id` in `cache`.

    A state's entry depends on that of its suffix, so entries are computed upward from the longest cached suffix.
    """
    cached_state = trie.suffix[target_state]
    while cached_state != NO_SUFFIX and not _is_cached(cache, cached_state, token_set_id):
        cached_state = trie.suffix[cached_state]
    while cached_state != target_state:
        lm_state = target_state
        while trie.suffix[lm_state] != cached_state:
            lm_state = trie.suffix[lm_state]
        backoff_state, backoff_cost = lm_state, float32(0)
        min_cost, scaled_sum, needs_backoff = _sum_explicit_ngrams(trie, token_sets, lm_state, token_set_id)
        if cached_state != NO_SUFFIX and needs_backoff:
            suffix_entry = _get_cache_entry(cache, cached_state, token_set_id)
            total_backoff_cost = trie.backoff[lm_state] + suffix_entry["backoff_cost"]
            if min_cost == np.inf:  # no token of the set has an n-gram after lm_state
                backoff_state, backoff_cost = suffix_entry["backoff_state"], total_backoff_cost
                min_cost = suffix_entry["lookahead_cost"]
            else:
                suffix_cost = total_backoff_cost + suffix_entry["lookahead_cost"]
                min_cost, scaled_sum = _add_probability(min_cost, scaled_sum, suffix_cost)
        lookahead_cost = min_cost - np.log(scaled_sum) if scaled_sum > 1 else min_cost
        entry = _get_cache_entry(cache, lm_state, token_set_id)
        entry["lm_state"] = lm_state
        entry["token_set_id"] = token_set_id
        entry["backoff_state"] = backoff_state
        entry["backoff_cost"] = backoff_cost
        entry["lookahead_cost"] = lookahead_cost
        cached_state = lm_state


@inlined
def _sum_explicit_ngrams(
    trie: NgramTrie, token_sets: TokenSets, lm_state: int, token_set_id: int
) -> tuple[float, float, bool]:
    """Sum the probabilities of the set's tokens that have an n-gram after `lm_state`.

    Return the sum as in `_add_probability`, and whether any token of the set has no such n-gram.
    """
    min_cost, scaled_sum = float32(np.inf), float32(1)
    missing_count = 0
    children_end = trie.first_child[lm_state + 1]
    for range_index in range(token_sets.offsets[token_set_id], token_sets.offsets[token_set_id + 1]):
        start_token = token_sets.ranges[uint32(range_index), 0]
        stop_token = token_sets.ranges[uint32(range_index), 1]
        missing_count = missing_count + stop_token - start_token
        child = uint32(find_child(trie, lm_state, start_token))
        while child < children_end and trie.token[child] < stop_token:
            min_cost, scaled_sum = _add_probability(min_cost, scaled_sum, trie.cost[child])
            child = uint32(child + 1)
            missing_count -= 1
    return min_cost, scaled_sum, missing_count > 0


@inlined
def _add_probability(min_cost: float, scaled_sum: float, cost: float) -> tuple[float, float]:
    """Add exp(-`cost`) to the sum `scaled_sum` * exp(-`min_cost`), and return the new `min_cost` and `scaled_sum`.

    In this form a sum of one term, the most common case, needs neither exp nor log.
    """
    if cost < min_cost:
        return cost, float32(1) + (scaled_sum * np.exp(cost - min_cost) if min_cost < np.inf else float32(0))
    return min_cost, scaled_sum + np.exp(min_cost - cost)
