"""Scoring many token sequences with a causal transformer, in one pass that has each shared prefix once.

The sequences form a prefix tree. Its nodes are the inputs, a node's position is its depth, and the attention mask
admits only its ancestors. The keys and values of the common prefix stay cached for the next call.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache


def find_common_prefix(sequences: Sequence[list[int]]) -> list[int]:
    return [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sequences, strict=False))]


class PrefixTreeScorer:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._cache = DynamicCache()
        self._cached_tokens: list[int] = []

    @torch.no_grad()
    def score_sequences(self, sequences: Sequence[list[int]]) -> np.ndarray:
        """Return the log probability of each of `sequences`, given the prefix that all have, which is not empty."""
        prefix = find_common_prefix(sequences)
        self._truncate_cache(len(find_common_prefix([self._cached_tokens, prefix[:-1]])))
        cached_count = len(self._cached_tokens)

        # Node i is the input at index i. A sequence's last token is only predicted, so it needs no node.
        tokens, parents = list(prefix), list(range(-1, len(prefix) - 1))
        nodes: dict[tuple[int, int], int] = {}  # by parent and token
        predictions = []  # the sequence's index, the node, and the token that follows it
        for sequence_index, sequence in enumerate(sequences):
            node = len(prefix) - 1
            for position in range(len(prefix), len(sequence)):
                predictions.append((sequence_index, node, token := sequence[position]))
                if position < len(sequence) - 1 and (node, token) not in nodes:
                    nodes[node, token] = len(tokens)
                    tokens.append(token)
                    parents.append(node)
                node = nodes.get((node, token), -1)
        if not predictions:
            return np.zeros(len(sequences))

        is_ancestor = np.eye(len(tokens), dtype=bool)
        for node in range(1, len(tokens)):
            is_ancestor[node] |= is_ancestor[parents[node]]
        is_visible, device = torch.from_numpy(is_ancestor[cached_count:]), self._model.device
        predicting_count = len(tokens) - len(prefix) + 1
        logits = self._model(
            input_ids=torch.tensor([tokens[cached_count:]], device=device),
            position_ids=is_visible.sum(1)[None].to(device) - 1,
            attention_mask=torch.where(is_visible, 0, torch.finfo().min)[None, None].to(device),
            cache=self._cache,
            use_cache=True,
            logits_to_keep=predicting_count,
        ).logits[0, -predicting_count:]
        self._cached_tokens = tokens
        self._truncate_cache(len(prefix))

        sequence_indices, predicting_nodes, next_tokens = np.transpose(predictions)
        scores = logits.log_softmax(1)[predicting_nodes - len(prefix) + 1, next_tokens]
        return np.bincount(sequence_indices, scores.cpu().numpy(), len(sequences))

    def _truncate_cache(self, length: int) -> None:
        if excess := len(self._cached_tokens) - length:
            self._cache.crop(-excess)
            self._cached_tokens = self._cached_tokens[:length]


@torch.no_grad()
def supports_prefix_trees(model: Any) -> bool:
    """Return whether a small tree scores as a plain batch does. A recurrent or a masked model fails."""
    sequences = torch.tensor([[0, 1, 2, 3, 4], [0, 1, 4, 2, 3]], device=model.device)
    try:
        scores = PrefixTreeScorer(model).score_sequences(sequences.tolist())
    except TypeError, ValueError, RuntimeError, IndexError, AttributeError:
        return False
    expected = model(sequences).logits[:, 1:-1].log_softmax(2).gather(2, sequences[:, 2:, None]).sum((1, 2))
    return bool(np.allclose(scores, expected.cpu().numpy(), rtol=0, atol=0.01))
