"""An n-gram trie without the arrays that follow from the others, in a third of the size. Nothing is lost."""

from typing import NamedTuple, Self

import numpy as np

from .trie import EMPTY_CONTEXT, NO_SUFFIX, NgramTrie, is_valid_trie, link_suffixes


class CompactTrie(NamedTuple):
    """The arrays of `NgramTrie` from entry 1 on. Integers have the narrowest unsigned type."""

    child_counts: np.ndarray  # without trailing zeros, such as those of the highest order
    token: np.ndarray
    cost: np.ndarray
    backoff: np.ndarray  # without trailing zeros

    @classmethod
    def from_trie(cls, trie: NgramTrie) -> Self:
        child_counts, token = (
            array.astype(np.min_scalar_type(array.max(initial=0)))
            for array in (np.trim_zeros(np.diff(trie.first_child[1:]), "b"), trie.token[1:])
        )
        return cls(child_counts, token, trie.cost[1:], np.trim_zeros(trie.backoff[1:], "b"))

    def expand(self, vocabulary_size: int) -> NgramTrie | None:
        """Return the whole trie, or None if the arrays do not describe one."""
        size = 1 + self.token.size
        has_valid_types = all(array.dtype.kind == "u" for array in self[:2]) and all(
            array.dtype == np.float32 for array in self[2:]
        )
        has_valid_shapes = all(array.ndim == 1 and array.size < size for array in self) and self.cost.size == size - 1
        if not (has_valid_types and has_valid_shapes and size == 1 + vocabulary_size + self.child_counts.sum()):
            return None
        first_child = np.full(size + 1, size, np.int32)
        first_child[:2] = 1, 1 + vocabulary_size
        first_child[2 : 2 + len(self.child_counts)] = 1 + vocabulary_size + self.child_counts.cumsum(dtype=np.int32)
        (token, suffix, state), (cost, backoff) = np.zeros((3, size), np.int32), np.zeros((2, size), np.float32)
        token[EMPTY_CONTEXT], suffix[EMPTY_CONTEXT] = -1, NO_SUFFIX
        token[1:], cost[1:], backoff[1 : 1 + len(self.backoff)] = self.token, self.cost, self.backoff
        trie = NgramTrie(first_child, token, cost, backoff, suffix, state)
        if not is_valid_trie(trie, vocabulary_size):
            return None
        link_suffixes(trie)
        return trie
