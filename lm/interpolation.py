"""Linear interpolation of n-gram models (Jelinek and Mercer, 1980), merged statically into one back-off model."""

from collections.abc import Sequence

import numpy as np

from .ngrams import MAX_COST, NgramModel, TrieLevel
from .trie import accumulate_probabilities, normalize_backoffs

EM_ITERATION_COUNT = 30


def fit_weights(models: Sequence[NgramModel], held_out_lines: Sequence[Sequence[str]]) -> np.ndarray:
    """Return the interpolation weights of `models` that maximize the likelihood of `held_out_lines`, by EM.

    Each iteration sets w_m to the mean over t of w_m * p_m(t) / sum_k w_k * p_k(t), where w_m is the weight of
    model m and p_m(t) is its probability of held-out token t (Jelinek and Mercer, 1980).
    """
    costs = np.array([np.concatenate([model.costs(line) for line in held_out_lines]) for model in models])
    probabilities = np.exp(-costs)
    weights = np.full(len(models), 1 / len(models))
    for _ in range(EM_ITERATION_COUNT):
        joint_probabilities = weights[:, None] * probabilities
        responsibilities = joint_probabilities / joint_probabilities.sum(axis=0)
        weights = responsibilities.mean(axis=1)
    return weights


def interpolate_models(models: Sequence[NgramModel], weights: Sequence[float]) -> NgramModel:
    """Merge `models`, which must have the same vocabulary, into one back-off model.

    Each n-gram (h, w) that any model lists gets p(w | h) = sum_m weights[m] * p_m(w | h). All others back off.
    """
    merged = NgramModel.from_levels(models[0].vocabulary, _merge_levels(models))
    probabilities = np.zeros(len(merged.trie.cost))
    for model, weight in zip(models, weights, strict=True):
        states = np.zeros(len(probabilities), np.int32)
        accumulate_probabilities(merged.trie, model.trie, weight, states, probabilities)
    merged.trie.cost[1:] = np.minimum(-np.log(probabilities[1:]), MAX_COST)
    normalize_backoffs(merged.trie)
    return merged


def _merge_levels(models: Sequence[NgramModel]) -> list[TrieLevel]:
    """Return the union of the n-grams of `models`, by order, with all costs 0."""
    vocabulary_size = len(models[0].vocabulary)
    merged_levels: list[TrieLevel] = []
    # For each model: its remaining levels, and the indices of its previous level's n-grams in the merged level.
    cursors = [(model.iterate_levels(), np.zeros(1, np.int64)) for model in models]
    while True:
        active = [(levels, indices, level) for levels, indices in cursors if (level := next(levels, None)) is not None]
        if not active:
            return merged_levels
        model_keys = [indices[level.context] * vocabulary_size + level.token for _, indices, level in active]
        merged_keys = np.sort(np.concatenate(model_keys), kind="stable")
        merged_keys = merged_keys[np.diff(merged_keys, prepend=-1) > 0]
        contexts, tokens = np.divmod(merged_keys, vocabulary_size)
        costs, backoffs = np.zeros(len(merged_keys), np.float32), np.zeros(len(merged_keys), np.float32)
        merged_levels.append(TrieLevel(contexts, tokens, costs, backoffs))
        cursors = [
            (levels, np.searchsorted(merged_keys, keys))
            for (levels, _, _), keys in zip(active, model_keys, strict=True)
        ]
