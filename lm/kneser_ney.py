"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .ngrams import END_TOKEN, MAX_COST, START_TOKEN, UNKNOWN_TOKEN, NgramModel, TrieLevel, build_vocabulary
from .tokenized_text import TokenizedText

FALLBACK_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


class _NgramCounts(NamedTuple):
    """The distinct n-grams of one order. `context` and `suffix` are indices into those of the next lower order."""

    context: np.ndarray  # the n-gram without its last token
    token: np.ndarray  # its last token
    suffix: np.ndarray  # the n-gram without its first token
    raw_count: np.ndarray
    is_line_initial: np.ndarray  # whether its first token is `<s>`


def estimate(
    lines: TokenizedText | Iterable[Sequence[str]],
    *,
    order: int,
    words: Collection[str] | None = None,
    prune_from: int = 0,
) -> NgramModel:
    """Estimate an n-gram model of `order` from tokenized `lines`. Tokens that are not in `words` count as `<unk>`.

    N-grams of `prune_from` or more tokens that occur only once are pruned; 0 disables pruning.

    For a token w and a context h, with h' the context without its first token (Chen and Goodman, 1998):

        p(w | h) = (c(hw) - D(c(hw))) / sum_v c(hv) + gamma(h) * p(w | h')
        gamma(h) = sum_v D(c(hv)) / sum_v c(hv)

    D is the discount. The adjusted count c is the raw count for the highest order and for n-grams that start with
    `<s>`, and otherwise the continuation count: the number of distinct tokens that precede the n-gram.

    >>> model = estimate([["a", "rose", "is", "a", "rose"]], order=2)
    >>> bool(model.costs(["a", "rose"]).sum() < model.costs(["rose", "a"]).sum())
    True
    """
    text = lines if isinstance(lines, TokenizedText) else TokenizedText.from_lines(lines)
    vocabulary = build_vocabulary(text.count_types() if words is None else words)
    if order == 0:
        return NgramModel.create_uniform(vocabulary)
    start_id = vocabulary.index(START_TOKEN)
    counts_by_order = _count_ngrams(_encode_lines(text, vocabulary), order, len(vocabulary), start_id)

    levels: list[TrieLevel] = []
    probabilities = np.array([1 / (len(vocabulary) - 1)])  # order 0: uniform over all tokens but `<s>`
    context_keep_mask = np.array([True])
    for length, ngrams in enumerate(counts_by_order, 1):
        adjusted_counts = ngrams.raw_count
        if length < len(counts_by_order):
            continuation_counts = np.bincount(counts_by_order[length].suffix, minlength=len(ngrams.token))
            adjusted_counts = np.where(ngrams.is_line_initial, ngrams.raw_count, continuation_counts)
        adjusted_counts = np.where(ngrams.token == start_id, 0, adjusted_counts)
        discounts = _estimate_discounts(adjusted_counts)[np.minimum(adjusted_counts, 3)]
        keep_mask = ngrams.raw_count > (1 if 1 < prune_from <= length else -1)
        discounts = np.where(keep_mask, discounts, adjusted_counts)

        context_count = len(probabilities)
        context_totals = np.bincount(ngrams.context, adjusted_counts, context_count)
        discount_totals = np.bincount(ngrams.context, discounts, context_count)
        gamma = np.divide(discount_totals, context_totals, out=np.ones(context_count), where=context_totals > 0)
        discounted_probabilities = (adjusted_counts - discounts) / np.maximum(context_totals, 1)[ngrams.context]
        probabilities = discounted_probabilities + gamma[ngrams.context] * probabilities[ngrams.suffix]
        if not keep_mask.any():
            break
        if levels:
            levels[-1].backoff[:] = -np.log(gamma[context_keep_mask])
        contexts = (np.cumsum(context_keep_mask) - 1)[ngrams.context[keep_mask]]
        costs = -np.log(probabilities[keep_mask])
        levels.append(TrieLevel(contexts, ngrams.token[keep_mask], costs, np.zeros(len(contexts))))
        context_keep_mask = keep_mask
    levels[0].cost[start_id] = MAX_COST
    return NgramModel.from_levels(vocabulary, levels)


def _encode_lines(text: TokenizedText, vocabulary: list[str]) -> np.ndarray:
    """Return the concatenated token ids of `text`, with each line between `<s>` and `</s>`.

    A literal `<s>` or `</s>` inside a line becomes `<unk>`.
    """
    token_ids = {word: index for index, word in enumerate(vocabulary)}
    start_id, end_id = token_ids.pop(START_TOKEN), token_ids.pop(END_TOKEN)
    id_map = np.array([token_ids.get(token, token_ids[UNKNOWN_TOKEN]) for token in text.types], np.int32)
    line_ends = np.cumsum(text.line_lengths)
    boundaries = np.column_stack([line_ends - text.line_lengths, line_ends]).ravel()
    return np.insert(id_map[text.type_ids], boundaries, np.tile([start_id, end_id], len(text)))


def _count_ngrams(text: np.ndarray, order: int, vocabulary_size: int, start_id: int) -> list[_NgramCounts]:
    """Count the n-grams of each order up to `order` in the token ids `text`. No n-gram crosses a line boundary.

    This is a radix sort: the sorted n-grams of one order are extended to the left, and stably sorted by that token.
    """
    tokens = np.arange(vocabulary_size)
    empty_contexts = np.zeros(vocabulary_size, int)
    unigram_counts = np.bincount(text, minlength=vocabulary_size)
    counts_by_order = [_NgramCounts(empty_contexts, tokens, empty_contexts, unigram_counts, tokens == start_id)]
    ngram_at_position = text.copy()  # the index of the n-gram that starts there, among those of the current order
    first_tokens, positions = _sort_stably(text)
    ngram_indices = first_tokens  # parallel to `positions`
    for length in range(2, order + 1):
        is_extensible = first_tokens != start_id
        if not is_extensible.any():
            break
        positions = positions[is_extensible] - 1
        first_tokens, permutation = _sort_stably(text[positions])
        positions, suffixes = positions[permutation], ngram_indices[is_extensible][permutation]
        is_new = np.append(True, (first_tokens[1:] != first_tokens[:-1]) | (suffixes[1:] != suffixes[:-1]))
        starts = np.flatnonzero(is_new)
        suffixes = suffixes[starts]
        counts_by_order.append(
            _NgramCounts(
                context=ngram_at_position[positions[starts]],
                token=counts_by_order[-1].token[suffixes],
                suffix=suffixes,
                raw_count=np.diff(starts, append=len(positions)),
                is_line_initial=first_tokens[starts] == start_id,
            )
        )
        if length < order:
            ngram_at_position[positions] = ngram_indices = is_new.cumsum(dtype=np.int32) - 1
    return counts_by_order


def _sort_stably(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted `tokens` and their indices. One sort of packed pairs is several times faster than argsort."""
    pairs = tokens.astype(np.int64) << 32
    pairs |= np.arange(len(tokens))
    pairs.sort()
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def _estimate_discounts(adjusted_counts: np.ndarray) -> np.ndarray:
    """Return the discounts for adjusted counts of 0, 1, 2, and 3 or more.

    D(k) = k - (k + 1) * Y * n_{k+1} / n_k with Y = n_1 / (n_1 + 2 * n_2), where n_k is the number of n-grams with
    count k (Chen and Goodman, 1998). If a discount is undefined or not positive, the result is FALLBACK_DISCOUNTS.
    """
    count_of_counts = np.bincount(np.minimum(adjusted_counts, 5), minlength=6)
    if not count_of_counts[1:4].all():
        return FALLBACK_DISCOUNTS
    n_1, n_2 = count_of_counts[1:3]
    k = np.arange(1, 4)
    discounts = k - (k + 1) * n_1 / (n_1 + 2 * n_2) * count_of_counts[2:5] / count_of_counts[1:4]
    return np.concatenate([[0], discounts]) if (discounts > 0).all() else FALLBACK_DISCOUNTS
