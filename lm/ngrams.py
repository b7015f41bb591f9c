"""A back-off n-gram model (Katz, 1987): a vocabulary and a trie. A cost is a negative natural log probability."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .trie import NO_SUFFIX, NgramTrie, link_suffixes, score_token_sequence

START_TOKEN, END_TOKEN, UNKNOWN_TOKEN = "<s>", "</s>", "<unk>"
SPECIAL_TOKENS = frozenset({START_TOKEN, END_TOKEN, UNKNOWN_TOKEN})
MAX_COST = 99 * np.log(10)  # the cost of probability 0, which ARPA files write as -99


class TrieLevel(NamedTuple):
    """The n-grams of one order, sorted by context and then by token."""

    context: np.ndarray  # indices into the previous level
    token: np.ndarray
    cost: np.ndarray
    backoff: np.ndarray


class NgramList(NamedTuple):
    """The n-grams of one order as explicit token sequences, not necessarily sorted."""

    tokens: np.ndarray  # (n-grams, order)
    cost: np.ndarray
    backoff: np.ndarray


class NgramLookup(NamedTuple):
    cost: float
    backoff: float  # the sum of the back-off costs, which `cost` includes
    length: int  # order of the matched n-gram


def build_vocabulary(words: Iterable[str]) -> list[str]:
    """Return the distinct `words` and the special tokens, sorted.

    Words with a common prefix then have adjacent ids, on which the speed of language model look-ahead depends.
    """
    return sorted(SPECIAL_TOKENS.union(words))


@dataclass(frozen=True, eq=False)
class NgramModel:
    """A back-off n-gram model of any order."""

    vocabulary: list[str]
    trie: NgramTrie

    @classmethod
    def from_levels(cls, vocabulary: list[str], levels: Sequence[TrieLevel]) -> Self:
        """Build a model from `levels`, the first of which must contain every token of `vocabulary`."""
        offsets = np.cumsum([0, 1] + [len(level.token) for level in levels])
        parents = np.concatenate([level.context + offset for level, offset in zip(levels, offsets, strict=False)])
        child_counts = np.bincount(parents, minlength=offsets[-1])
        trie = NgramTrie(
            first_child=np.cumsum(np.concatenate([[1], child_counts]), dtype=np.int32),
            token=np.concatenate([[-1], *(level.token for level in levels)], dtype=np.int32),
            cost=np.concatenate([[0], *(level.cost for level in levels)], dtype=np.float32),
            backoff=np.concatenate([[0], *(level.backoff for level in levels)], dtype=np.float32),
            suffix=np.empty(offsets[-1], np.int32),
            state=np.empty(offsets[-1], np.int32),
        )
        link_suffixes(trie)
        return cls(vocabulary, trie)

    @classmethod
    def from_ngram_lists(cls, vocabulary: list[str], ngram_lists: Sequence[NgramList]) -> Self:
        """Build a model from `ngram_lists`, unigrams first. Contexts that pruning removed are restored."""
        size = len(vocabulary)
        levels = [TrieLevel(np.zeros(size, int), np.arange(size), np.full(size, MAX_COST), np.zeros(size))]
        # For each list: the index of each n-gram's prefix in the current level.
        prefix_indices = [ngrams.tokens[:, 0].astype(np.int64) for ngrams in ngram_lists]
        for depth, ngrams in enumerate(ngram_lists):
            if depth:
                key_arrays = [
                    prefix_indices[k] * size + ngram_lists[k].tokens[:, depth] for k in range(depth, len(ngram_lists))
                ]
                unique_keys, inverse = np.unique(np.concatenate(key_arrays), return_inverse=True)
                split_indices = np.cumsum([len(keys) for keys in key_arrays[:-1]], dtype=int)
                prefix_indices[depth:] = np.split(inverse, split_indices)
                contexts, tokens = np.divmod(unique_keys, size)
                levels.append(TrieLevel(contexts, tokens, np.full(len(tokens), np.nan), np.zeros(len(tokens))))
            levels[depth].cost[prefix_indices[depth]] = ngrams.cost
            levels[depth].backoff[prefix_indices[depth]] = ngrams.backoff
        return cls.from_levels(vocabulary, levels)

    @classmethod
    def create_uniform(cls, words: Iterable[str]) -> Self:
        """Build a unigram model in which all `words` are equally probable, for decoding with a lexicon only."""
        vocabulary = build_vocabulary(words)
        costs = np.where([word == START_TOKEN for word in vocabulary], MAX_COST, np.log(len(vocabulary) - 1))
        return cls.from_ngram_lists(vocabulary, [NgramList(np.arange(len(costs))[:, None], costs, 0 * costs)])

    def iterate_levels(self) -> Iterator[TrieLevel]:
        """Yield the trie level of each order, unigrams first."""
        trie = self.trie
        context_entries = slice(0, 1)
        for count in self.ngram_counts:
            entries = slice(context_entries.stop, context_entries.stop + count)
            child_counts = np.diff(trie.first_child[context_entries.start : context_entries.stop + 1])
            contexts = np.repeat(np.arange(len(child_counts)), child_counts)
            yield TrieLevel(contexts, trie.token[entries], trie.cost[entries], trie.backoff[entries])
            context_entries = entries

    def iterate_ngram_lists(self) -> Iterator[NgramList]:
        """Yield the n-grams of each order as explicit token sequences, unigrams first."""
        tokens = np.zeros((1, 0), np.int32)
        for level in self.iterate_levels():
            tokens = np.column_stack([tokens[level.context], level.token])
            yield NgramList(tokens, level.cost, level.backoff)

    def with_words(self, words: Iterable[str]) -> Self:
        """Return a model that also has `words`. Half of the unigram probability of `<unk>` is divided among them."""
        new_words = set(words) - self.token_ids.keys()
        if not new_words:
            return self
        vocabulary = build_vocabulary([*self.vocabulary, *new_words])
        is_new = np.array([word in new_words for word in vocabulary])
        id_map = np.flatnonzero(~is_new)
        ngram_lists = [ngrams._replace(tokens=id_map[ngrams.tokens]) for ngrams in self.iterate_ngram_lists()]
        unigrams = ngram_lists[0]
        unknown_cost = unigrams.cost[self.token_ids[UNKNOWN_TOKEN]]
        if unknown_cost >= np.float32(MAX_COST):  # closed vocabulary: new words get the cost of the least probable word
            unknown_cost = unigrams.cost[unigrams.cost < unknown_cost].max() - np.log(2 * len(new_words))
        costs = np.full(len(vocabulary), unknown_cost + np.log(2 * len(new_words)))
        costs[id_map] = unigrams.cost
        costs[id_map[self.token_ids[UNKNOWN_TOKEN]]] += np.log(2)
        backoffs = np.zeros(len(vocabulary))
        backoffs[id_map] = unigrams.backoff
        ngram_lists[0] = NgramList(np.arange(len(vocabulary))[:, None], costs, backoffs)
        return self.from_ngram_lists(vocabulary, ngram_lists)

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}

    @cached_property
    def ngram_counts(self) -> list[int]:
        """The number of n-grams of each order."""
        level_ends = [1]
        while level_ends[-1] < len(self.trie.token):
            level_ends.append(int(self.trie.first_child[level_ends[-1]]))
        return np.diff(level_ends).tolist()

    @property
    def order(self) -> int:
        return len(self.ngram_counts)

    @property
    def start_state(self) -> int:
        return int(self.trie.state[1 + self.token_ids[START_TOKEN]])

    def costs(self, tokens: Iterable[str]) -> np.ndarray:
        """Return the negative natural log probability of each of the line's `tokens`, followed by that of `</s>`."""
        unknown_id = self.token_ids[UNKNOWN_TOKEN]
        token_ids = np.array([self.token_ids.get(token, unknown_id) for token in (*tokens, END_TOKEN)], np.int32)
        costs = np.empty(len(token_ids))
        score_token_sequence(self.trie, self.start_state, token_ids, costs)
        return costs

    def contains_sequence(self, tokens: Sequence[str]) -> bool:
        """Return whether the model lists every n-gram of its highest order that occurs in `tokens`."""
        trie = self.trie
        for first in range(max(len(tokens) - self.order, 0) + 1):
            entry = 0
            for token in tokens[first : first + self.order]:
                start, end = trie.first_child[entry : entry + 2].tolist()
                token_id = self.token_ids.get(token, -1)
                entry = start + int(trie.token[start:end].searchsorted(np.int32(token_id)))
                if entry == end or trie.token[entry] != token_id:
                    return False
        return True

    def look_up_token(self, state: int, token: int, orders: Iterable[int]) -> list[NgramLookup]:
        """Return the lookup of `token` in `state` with the model truncated to each of `orders`. Order 0 has cost 0."""
        trie = self.trie
        # For `state` and each of its suffixes: the n-gram's order, its cost (None if absent) and the back-off cost.
        backoff_path = []
        while state != NO_SUFFIX:
            start, end = trie.first_child[state : state + 2].tolist()
            entry = start + int(trie.token[start:end].searchsorted(np.int32(token)))
            cost = float(trie.cost[entry]) if entry < end and trie.token[entry] == token else None
            backoff_path.append((bisect_right(self._level_offsets, state), cost, float(trie.backoff[state])))
            state = int(trie.suffix[state])

        def look_up_truncated(max_order: int) -> NgramLookup:
            backoff_total = 0.0
            for order, cost, backoff in backoff_path:
                if order > max_order:
                    continue
                if cost is not None:
                    return NgramLookup(backoff_total + cost, backoff_total, order)
                backoff_total += backoff
            return NgramLookup(0.0, 0.0, 0)

        return list(map(look_up_truncated, orders))

    @cached_property
    def _level_offsets(self) -> list[int]:
        return np.cumsum([0, 1, *self.ngram_counts]).tolist()
