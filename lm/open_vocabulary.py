"""Open-vocabulary decoding: a word n-gram model with a nested character model for out-of-vocabulary (OOV) words."""

import numpy as np

from .ngrams import END_TOKEN, UNKNOWN_TOKEN, NgramModel
from .trie import NO_SUFFIX, NgramTrie


def join_tries(word_model: NgramModel, oov_model: NgramModel) -> NgramTrie:
    """Return one trie in which `<unk>` enters `oov_model`, and the `</s>` of `oov_model` returns to `word_model`.

    The token ids of `oov_model` follow those of `word_model`. After an OOV word the history is `<unk>` alone,
    so that all hypotheses inside OOV words can recombine.
    """
    word_trie, oov_trie = word_model.trie, oov_model.trie
    offset = len(word_trie.token) + 1  # a sentinel entry between the tries ends the last word entry's child range
    unknown_id = word_model.token_ids[UNKNOWN_TOKEN]
    oov_entry_state = oov_model.start_state + offset
    oov_exit_state = word_trie.state[1 + unknown_id]
    word_trie = word_trie._replace(state=np.where(word_trie.token == unknown_id, oov_entry_state, word_trie.state))
    oov_trie = oov_trie._replace(
        first_child=oov_trie.first_child + offset,
        token=oov_trie.token + len(word_model.vocabulary),
        suffix=np.where(oov_trie.suffix == NO_SUFFIX, NO_SUFFIX, oov_trie.suffix + offset),
        state=np.where(oov_trie.token == oov_model.token_ids[END_TOKEN], oov_exit_state, oov_trie.state + offset),
    )
    sentinel = NgramTrie(np.zeros(0), *np.zeros((5, 1)))
    dtypes = [array.dtype for array in word_model.trie]
    fields = zip(word_trie, sentinel, oov_trie, dtypes, strict=True)
    return NgramTrie(*(np.concatenate(arrays, dtype=dtype, casting="unsafe") for *arrays, dtype in fields))
