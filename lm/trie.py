"""A back-off n-gram model (Katz, 1987) as a trie in flat arrays, with lookup functions for compiled code."""

from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel

EMPTY_CONTEXT = 0
NO_SUFFIX = -1
MAX_VALID_COST = 1e4


class NgramTrie(NamedTuple):
    """A trie with one entry per n-gram, lower orders first. Costs are negative natural logarithms.

    A *state* is the entry of the longest context that affects the probabilities of subsequent tokens.
    """

    first_child: np.ndarray  # (entries + 1,) entry e has the children first_child[e] : first_child[e + 1], by token
    token: np.ndarray  # (entries,) the n-gram's last token
    cost: np.ndarray  # (entries,)
    backoff: np.ndarray  # (entries,) the cost of backing off from this context
    suffix: np.ndarray  # (entries,) the state to back off to
    state: np.ndarray  # (entries,) the state after this n-gram


@inlined
def find_child(trie: NgramTrie, state: int, token: int) -> int:
    """Return the first child of `state` whose token is at least `token`, or the end of its child range."""
    low, high = trie.first_child[state], trie.first_child[state + 1]
    if state == EMPTY_CONTEXT:
        return min(low + token, high)  # every token has a unigram entry
    while low < high:
        middle = np.uint32((low + high) >> 1)
        is_below = trie.token[middle] < token
        low, high = (middle + 1 if is_below else low), (high if is_below else middle)
    return low


@inlined
def score_token(trie: NgramTrie, state: int, token: int) -> tuple[float, int]:
    """Return the cost of `token` in `state`, including back-off costs, and the next state."""
    cost = 0.0
    while state != NO_SUFFIX:
        entry = find_child(trie, state, token)
        if entry < trie.first_child[state + 1] and trie.token[entry] == token:
            return cost + trie.cost[entry], trie.state[entry]
        cost += trie.backoff[state]
        state = trie.suffix[state]
    return np.inf, EMPTY_CONTEXT


@inlined
def compute_backoff_cost(trie: NgramTrie, state: int, backoff_state: int) -> float:
    """Return the cost of backing off from `state` to `backoff_state`, which is one of its suffixes."""
    cost = 0.0
    while state != backoff_state and state != NO_SUFFIX:
        cost += trie.backoff[state]
        state = trie.suffix[state]
    return cost


@kernel
def score_token_sequence(trie: NgramTrie, state: int, tokens: np.ndarray, costs: np.ndarray) -> None:
    """Score a token sequence under `trie`, starting in `state`.

    tokens: (length,) token ids.
    costs: (length,) output, the cost of each token.
    """
    for position in range(len(tokens)):
        costs[position], state = score_token(trie, state, tokens[position])


@kernel
def is_valid_trie(trie: NgramTrie, vocabulary_size: int) -> bool:
    """Return whether every lookup of a token id below `vocabulary_size` in `trie` stays in bounds and terminates.

    The caller must have checked the shapes of the arrays.
    """
    first_child, token, cost, backoff, suffix, state = trie
    size = len(token)
    if size <= vocabulary_size or first_child[0] != 1:
        return False
    if first_child[1] != 1 + vocabulary_size or first_child[size] != size:
        return False
    error_count = (suffix[EMPTY_CONTEXT] != NO_SUFFIX) + (state[EMPTY_CONTEXT] != EMPTY_CONTEXT) + (backoff[0] != 0)
    descent_count = 0
    for entry in range(1, size):
        error_count += (first_child[entry] <= entry) | (first_child[entry] > first_child[entry + 1])
        error_count += (token[entry] < 0) | (token[entry] >= vocabulary_size)
        error_count += (state[entry] < 0) | (state[entry] > entry)
        error_count += (suffix[entry] < 0) | (suffix[entry] >= entry)
        error_count += not (abs(cost[entry]) + abs(backoff[entry]) < MAX_VALID_COST)
        descent_count += token[entry] <= token[entry - 1]
    if error_count or token[0] != -1:
        return False
    # Siblings are sorted, so a token id can be less than or equal to its predecessor only at a first child.
    for entry in range(1, size):
        child = np.uint32(min(first_child[entry], size - 1))
        has_children = first_child[entry] < first_child[entry + 1]
        descent_count -= has_children & (token[child] <= token[child - np.uint32(1)])
    return descent_count == 0


@kernel
def link_suffixes(trie: NgramTrie) -> None:
    """Fill `trie.suffix` and `trie.state`. Replace each NaN cost, which marks an unlisted context, by backing off."""
    trie.suffix[EMPTY_CONTEXT] = NO_SUFFIX
    trie.state[EMPTY_CONTEXT] = EMPTY_CONTEXT
    for context in range(len(trie.token)):
        for entry in range(trie.first_child[context], trie.first_child[context + 1]):
            cost, suffix = score_token(trie, trie.suffix[context], trie.token[entry])
            if np.isnan(trie.cost[entry]):
                trie.cost[entry] = trie.backoff[context] + cost
            is_state = trie.first_child[entry] < trie.first_child[entry + 1] or trie.backoff[entry] != 0
            trie.suffix[entry] = suffix
            trie.state[entry] = entry if is_state else suffix


@kernel
def accumulate_probabilities(
    trie: NgramTrie, component_trie: NgramTrie, weight: float, states: np.ndarray, totals: np.ndarray
) -> None:
    """Add `weight` times the probability under `component_trie` of each n-gram of `trie` to `totals`.

    states: (entries of `trie`,) zero-initialized work buffer for the state of `component_trie` after each n-gram.
    totals: (entries of `trie`,) accumulator.
    """
    for context in range(len(trie.token)):
        for entry in range(trie.first_child[context], trie.first_child[context + 1]):
            cost, states[entry] = score_token(component_trie, states[context], trie.token[entry])
            totals[entry] += weight * np.exp(-cost)


@kernel
def normalize_backoffs(trie: NgramTrie) -> None:
    """Set each back-off cost of `trie` so that the probabilities in its context sum to 1.

    The back-off weight of context h is (1 - sum_w p(w | h)) / (1 - sum_w p(w | h')), where w ranges over the children
    of h, and h' is the suffix of h (Katz, 1987).
    """
    for context in range(1, len(trie.token)):
        remaining_mass, remaining_suffix_mass = 1.0, 1.0
        for entry in range(trie.first_child[context], trie.first_child[context + 1]):
            remaining_mass -= np.exp(-np.float64(trie.cost[entry]))
            remaining_suffix_mass -= np.exp(-score_token(trie, trie.suffix[context], trie.token[entry])[0])
        trie.backoff[context] = np.log(max(remaining_suffix_mass, 1e-7) / max(remaining_mass, 1e-7))
