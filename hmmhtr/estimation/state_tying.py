"""Decision-tree state tying (Young, Odell and Woodland, 1994), with questions from agglomerative clustering.

Each state of each character has one tree, whose questions ask whether the neighboring character is in a set. Each leaf
becomes one tied state, with its own emission id. Leaves are not merged afterwards.

The private functions take *stacked statistics*: rows of 1 + 2 * dimensions values, which are the occupancy, the sums
and the squared sums of GaussianStatistics.
"""

import heapq
import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage

from hmmhtr.estimation.statistics import GaussianStatistics
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.topology import FIXED_ROW_COUNT, NEXT, SKIP, Topology, expand_run_lengths


class _Leaf(NamedTuple):
    """A leaf of a state's tree. In a min-heap, the leaf with the best split comes first."""

    negated_gain: float  # minus the log-likelihood gain of its best split
    creation_index: int  # breaks ties
    state: int
    neighbor_mask: np.ndarray  # (characters,) the neighbors that reach this leaf
    best_question: np.ndarray  # (characters,) the neighbors for which the best question is true


def assign_context_sides(topology: Topology) -> Topology:
    """Return the context-independent `topology` with each character's states divided between the two context sides.

    The first half of the states may then depend on the left neighbor, and the rest on the right neighbor.
    """
    left_state_counts = (topology.state_counts + 1) // 2
    left_state_counts[WHITESPACE] = topology.state_counts[WHITESPACE]
    # The character loop has a non-emitting node between the halves, and a skip transition cannot pass over such a node.
    transitions = topology.transitions.copy()
    last_left_rows = FIXED_ROW_COUNT + topology.state_offsets + left_state_counts - 1
    transitions[last_left_rows, NEXT] += transitions[last_left_rows, SKIP]
    transitions[last_left_rows, SKIP] = 0
    return Topology(topology.state_counts, left_state_counts, topology.emission_table.copy(), transitions)


def tie_states(
    topology: Topology,
    statistics: GaussianStatistics,
    variance_floor: np.ndarray,
    *,
    max_emission_count: int,
    min_occupancy: float,
) -> Topology:
    """Return the context-independent `topology` with tied context-dependent states.

    `statistics` has one row per context id of `topology`. The leaf with the largest log-likelihood gain among all trees
    is split first, until there are `max_emission_count` leaves, or no split with a positive gain leaves both children
    an occupancy of `min_occupancy`. Whitespace is never split.
    """
    state_count, character_count = topology.emission_ids.shape
    stacked_statistics = np.column_stack(statistics).reshape(state_count, character_count, -1)
    character_of_state, position_of_state = expand_run_lengths(topology.state_counts)
    # Left neighbors are clustered by their last state, and right neighbors by their first state.
    last_states = topology.state_offsets + topology.state_counts - 1
    left_questions = _generate_questions(stacked_statistics[last_states].sum(axis=1), variance_floor)
    right_questions = _generate_questions(stacked_statistics[topology.state_offsets].sum(axis=1), variance_floor)
    creation_indices = itertools.count()

    def create_leaf(state: int, neighbor_mask: np.ndarray) -> _Leaf:
        character = character_of_state[state]
        questions = (
            left_questions
            if position_of_state[state] < topology.left_context_state_counts[character]
            else right_questions
        )
        is_observed = neighbor_mask & (stacked_statistics[state, :, 0] > 0)
        gain, question_index = _find_best_split(
            stacked_statistics[state, is_observed], questions[:, is_observed], variance_floor, min_occupancy
        )
        negated_gain = 0.0 if character == WHITESPACE else -gain
        return _Leaf(negated_gain, next(creation_indices), state, neighbor_mask, questions[question_index])

    leaves = sorted(create_leaf(state, np.ones(character_count, bool)) for state in range(state_count))
    while len(leaves) < max_emission_count and leaves[0].negated_gain < 0:
        parent = heapq.heappop(leaves)
        for child_mask in (parent.best_question, ~parent.best_question):
            heapq.heappush(leaves, create_leaf(parent.state, parent.neighbor_mask & child_mask))

    leaves.sort(key=lambda leaf: (leaf.state, leaf.creation_index))
    emission_ids = np.empty_like(topology.emission_ids)
    for emission, leaf in enumerate(leaves):
        emission_ids[leaf.state, leaf.neighbor_mask] = emission
    transition_rows = [*range(FIXED_ROW_COUNT), *(FIXED_ROW_COUNT + leaf.state for leaf in leaves)]
    return replace(topology, emission_ids=emission_ids, transitions=topology.transitions[transition_rows])


def _generate_questions(stacked_statistics: np.ndarray, variance_floor: np.ndarray) -> np.ndarray:
    """Return a boolean (questions, characters) matrix: one row per cluster of Ward's hierarchy (Ward, 1963).

    `stacked_statistics` has one row per character. Characters are clustered by their mean frames, scaled by the square
    root of `variance_floor`. A pseudocount of 1 defines the mean of a character without frames.
    """
    occupancy = stacked_statistics[:, :1]
    scaled_means = stacked_statistics[:, 1 : 1 + len(variance_floor)] / (occupancy + 1) / np.sqrt(variance_floor)
    clusters = list(np.eye(len(stacked_statistics), dtype=bool))
    for left_child, right_child in linkage(scaled_means, "ward")[:, :2].astype(int):
        clusters.append(clusters[left_child] | clusters[right_child])
    return np.array(clusters)


def _find_best_split(
    stacked_statistics: np.ndarray, questions: np.ndarray, variance_floor: np.ndarray, min_occupancy: float
) -> tuple[float, int]:
    """Return the largest gain L(yes) + L(no) - L(parent) among `questions`, and the index of that question.

    L is `_compute_log_likelihood`. `stacked_statistics` has one row, and `questions` one column, per neighbor in the
    parent. The result is (0.0, 0) if no question gives both children an occupancy of `min_occupancy`.
    """
    parent_statistics = stacked_statistics.sum(axis=0, keepdims=True)
    yes_statistics = questions @ stacked_statistics
    yes_occupancy = yes_statistics[:, 0]
    no_occupancy = parent_statistics[0, 0] - yes_occupancy
    valid_indices = np.flatnonzero(np.minimum(yes_occupancy, no_occupancy) >= min_occupancy)
    if not len(valid_indices):
        return 0.0, 0
    gains = (
        _compute_log_likelihood(yes_statistics[valid_indices], variance_floor)
        + _compute_log_likelihood(parent_statistics - yes_statistics[valid_indices], variance_floor)
        - _compute_log_likelihood(parent_statistics, variance_floor)
    )
    return float(gains.max()), int(valid_indices[gains.argmax()])


def _compute_log_likelihood(stacked_statistics: np.ndarray, variance_floor: np.ndarray) -> np.ndarray:
    """Return the log likelihood of each row's frames under their maximum-likelihood Gaussian.

        L = -gamma / 2 * sum_d log var_d

    gamma is the row's occupancy, and var_d its floored variance in dimension d (Young, Odell and Woodland, 1994).
    The Mahalanobis term is omitted: unless a variance is floored, it is constant per frame, and cancels in the gain.
    """
    means, second_moments = np.split(stacked_statistics[:, 1:] / stacked_statistics[:, :1], 2, axis=1)
    variances = np.maximum(second_moments - means**2, variance_floor)
    return -0.5 * stacked_statistics[:, 0] * np.log(variances).sum(axis=1)
