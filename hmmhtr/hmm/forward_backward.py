"""The forward-backward and Viterbi algorithms (Rabiner, 1989) on an HMM graph, with beam pruning.

An arc into a non-emitting node must come from a node with a lower index, so one pass over the nodes per frame suffices.
`hmmhtr.textbook` has the same algorithms without pruning.
"""

from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import float32, inlined, int32, kernel
from hmmhtr.hmm.emissions import EmissionScores, get_emission_score
from hmmhtr.hmm.graph import NON_EMITTING, HmmGraph
from hmmhtr.hmm.node_set import add_node, create_node_set, find_next_node, remove_node

POSTERIOR = np.dtype([("frame", "i4"), ("node", "i4"), ("weight", "f4")])
LOG_ADD_THRESHOLD = 18.0  # a term whose log is this much lower changes a sum by less than float32 precision


class Trellis(NamedTuple):
    """The log forward probabilities of the nodes that are within the beam after t = 0 ... T frames."""

    nodes: np.ndarray  # (entries,) ascending within each t
    alpha: np.ndarray  # (entries,)
    offsets: np.ndarray  # (T + 2,) the entries of t are offsets[t] : offsets[t + 1]
    scratch_rows: np.ndarray  # (2, nodes), minus infinity between uses
    active_sets: np.ndarray  # two results of `create_node_set`: the nodes that have a score in each scratch row


class ForwardBackwardResult(NamedTuple):
    log_likelihood: float
    posteriors: np.ndarray  # POSTERIOR records: the probability that a node emitted a frame (gamma)
    arc_counts: np.ndarray  # (arcs,) expected number of traversals of each arc (xi, summed over the frames)


class BestPath(NamedTuple):
    score: float  # log likelihood
    nodes: np.ndarray  # (frames,) the node that emits each frame


def run_forward_backward(
    graph: HmmGraph, scores: EmissionScores, *, beam: float = np.inf, threshold: float = 0.0
) -> ForwardBackwardResult | None:
    """Return the log likelihood, the state posteriors above `threshold` and the expected arc counts.

    Return None if no path within `beam` of the best reaches the final node.
    """
    trellis = _allocate_trellis(graph, scores)
    log_likelihood = _run_forward_pass(graph, scores, trellis, float(beam), False)
    if log_likelihood == -np.inf:
        return None
    posteriors = np.empty(trellis.offsets[-1], POSTERIOR)
    arc_counts = np.zeros(len(graph.arcs))
    posterior_count = _run_backward_pass(graph, scores, trellis, float(threshold), posteriors, arc_counts)
    return ForwardBackwardResult(log_likelihood, posteriors[:posterior_count].copy(), arc_counts)


def run_viterbi(graph: HmmGraph, scores: EmissionScores, *, beam: float = np.inf) -> BestPath | None:
    """Return the most probable path, or None if no path within `beam` of the best reaches the final node."""
    trellis = _allocate_trellis(graph, scores)
    score = _run_forward_pass(graph, scores, trellis, float(beam), True)
    if score == -np.inf:
        return None
    nodes = np.empty(scores.frame_count, np.int32)
    _trace_best_path(graph, trellis, nodes)
    return BestPath(score, nodes)


def compute_trellis(graph: HmmGraph, scores: EmissionScores, *, use_maximum: bool) -> np.ndarray:
    """Return the (frames, nodes) scores after each frame, unpruned: of the best path, or else of all paths."""
    trellis = _allocate_trellis(graph, scores)
    _run_forward_pass(graph, scores, trellis, np.inf, use_maximum)
    matrix, entries = np.full((scores.frame_count + 1, len(graph.emission_ids)), -np.inf), slice(trellis.offsets[-1])
    times = np.repeat(np.arange(len(matrix)), np.diff(trellis.offsets))
    matrix[times, trellis.nodes[entries]] = trellis.alpha[entries]
    return matrix[1:]


def _allocate_trellis(graph: HmmGraph, scores: EmissionScores) -> Trellis:
    node_count = len(graph.emission_ids)
    capacity = (scores.frame_count + 1) * node_count  # the pages beyond the last entry use no physical memory
    return Trellis(
        np.empty(capacity, np.uint32),
        np.empty(capacity),
        np.zeros(scores.frame_count + 2, int),
        np.full((2, node_count), -np.inf),
        np.array([create_node_set(node_count)] * 2),
    )


@inlined
def _log_add(a: float, b: float) -> float:
    """Return log(exp(a) + exp(b))."""
    maximum, minimum = max(a, b), min(a, b)
    if minimum <= maximum - LOG_ADD_THRESHOLD:
        return maximum
    return maximum + np.log(float32(1) + np.exp(float32(minimum - maximum)))


@inlined
def _add_path(row: np.ndarray, nodes: np.ndarray, node: int, score: float, is_viterbi: bool) -> None:
    """Add `node` to the set `nodes`, and combine `score` with its entry of `row`."""
    add_node(nodes, int32(node))
    row[node] = max(row[node], score) if is_viterbi else _log_add(row[node], score)


@kernel
def _run_forward_pass(
    graph: HmmGraph, scores: EmissionScores, trellis: Trellis, beam: float, is_viterbi: bool
) -> float:
    """Fill `trellis`, and return the final node's log probability after the last frame, or minus infinity.

    The recursion is alpha_t(j) = b_j(o_t) * sum_i alpha_{t-1}(i) * a_ij (Rabiner, 1989), in the log domain, where a_ij
    is the probability of the arc from i to j and b_j(o_t) is the likelihood of frame t in state j.

    graph: the HMM, with N nodes.
    scores: the emission scores of T frames.
    trellis: output, from `_allocate_trellis`.
    beam: nodes whose score is more than this below the frame's best are pruned.
    is_viterbi: whether to replace the sum over i by the maximum.
    """
    node_count = len(graph.emission_ids)
    current_row, next_row = trellis.scratch_rows[0], trellis.scratch_rows[1]
    current_nodes, next_nodes = trellis.active_sets[0], trellis.active_sets[1]
    current_row[0] = 0.0
    add_node(current_nodes, 0)
    best_score = 0.0
    entry_count = 0
    for time in range(scores.frame_count + 1):
        node = find_next_node(current_nodes, -1)
        while node < node_count:  # an arc into a non-emitting node adds a later one to the set
            score = current_row[node]
            current_row[node] = -np.inf
            remove_node(current_nodes, node)
            if score >= best_score - beam and score > -np.inf:
                trellis.nodes[entry_count], trellis.alpha[entry_count] = node, score
                entry_count += 1
                for arc_index in range(graph.arc_offsets[node], graph.arc_offsets[node + 1]):
                    arc = graph.arcs[arc_index]
                    if arc.emission == NON_EMITTING:
                        _add_path(current_row, current_nodes, arc.target, score + arc.weight, is_viterbi)
                    elif time < scores.frame_count:
                        _add_path(next_row, next_nodes, arc.target, score + arc.weight, is_viterbi)
            node = find_next_node(current_nodes, node)
        trellis.offsets[time + 1] = entry_count

        current_row, next_row = next_row, current_row
        current_nodes, next_nodes = next_nodes, current_nodes
        best_score = -np.inf
        node = find_next_node(current_nodes, -1)
        while node < node_count:
            current_row[node] += get_emission_score(scores, graph.emission_ids[node], time)
            best_score = max(best_score, current_row[node])
            node = find_next_node(current_nodes, node)
    has_final_node = entry_count > trellis.offsets[-2] and trellis.nodes[entry_count - 1] == node_count - 1
    return trellis.alpha[entry_count - 1] if has_final_node else -np.inf


@kernel
def _run_backward_pass(
    graph: HmmGraph,
    scores: EmissionScores,
    trellis: Trellis,
    threshold: float,
    posteriors: np.ndarray,
    arc_counts: np.ndarray,
) -> int:
    """Fill `posteriors` and `arc_counts`, and return the number of posteriors.

    With the symbols of `_run_forward_pass`, and P the likelihood of all frames (Rabiner, 1989):

        beta_t(i) = sum_j a_ij * b_j(o_{t+1}) * beta_{t+1}(j)
        gamma_t(i) = alpha_t(i) * beta_t(i) / P
        xi_t(i, j) = alpha_t(i) * a_ij * b_j(o_{t+1}) * beta_{t+1}(j) / P

    graph: the HMM, with N nodes.
    scores: the emission scores of T frames.
    trellis: the result of `_run_forward_pass`; only the nodes that it did not prune are visited.
    threshold: only a gamma above this is written to `posteriors`.
    posteriors: (trellis entries,) output POSTERIOR records, last frame first.
    arc_counts: (arcs,) accumulates each arc's xi over the frames.
    """
    log_likelihood = trellis.alpha[trellis.offsets[-1] - 1]
    posterior_count = 0
    # In `next_beta`, the entry of an emitting node includes its emission score.
    current_beta, next_beta = trellis.scratch_rows[0], trellis.scratch_rows[1]
    current_beta[-1] = 0.0
    for time in range(scores.frame_count, -1, -1):
        for entry in range(trellis.offsets[time + 1] - 1, trellis.offsets[time] - 1, -1):
            node, alpha = trellis.nodes[entry], trellis.alpha[entry] - log_likelihood
            beta = current_beta[node]
            for arc_index in range(graph.arc_offsets[node], graph.arc_offsets[node + 1]):
                arc = graph.arcs[arc_index]
                arc_beta = arc.weight + (current_beta if arc.emission == NON_EMITTING else next_beta)[arc.target]
                if alpha + arc_beta > -LOG_ADD_THRESHOLD:
                    arc_counts[arc_index] += np.exp(alpha + arc_beta)
                    beta = _log_add(beta, arc_beta)
            current_beta[node] = beta
            if beta > -np.inf and graph.emission_ids[node] != NON_EMITTING:
                current_beta[node] += get_emission_score(scores, graph.emission_ids[node], time - 1)
                gamma = np.exp(alpha + beta)
                if gamma > threshold:
                    posterior = posteriors[posterior_count]
                    posterior.frame, posterior.node, posterior.weight = time - 1, node, gamma
                    posterior_count += 1
        if time < scores.frame_count:
            for entry in range(trellis.offsets[time + 1], trellis.offsets[time + 2]):
                next_beta[trellis.nodes[entry]] = -np.inf
        current_beta, next_beta = next_beta, current_beta
    return posterior_count


@kernel
def _trace_best_path(graph: HmmGraph, trellis: Trellis, path: np.ndarray) -> None:
    """Backtrack from the final node. No backpointers are stored, so each best predecessor is recomputed.

    graph: the HMM.
    trellis: the result of `_run_forward_pass` with `is_viterbi`.
    path: (frames,) output, the node that emits each frame.
    """
    time = len(path)
    target = len(graph.emission_ids) - 1
    while time > 0:
        if graph.emission_ids[target] != NON_EMITTING:
            time -= 1
            path[time] = target
        best_score, best_source = -np.inf, target
        for entry in range(trellis.offsets[time], trellis.offsets[time + 1]):
            node = int32(trellis.nodes[entry])
            for arc_index in range(graph.arc_offsets[node], graph.arc_offsets[node + 1]):
                score = trellis.alpha[entry] + graph.arcs[arc_index].weight
                if graph.arcs[arc_index].target == target and score > best_score:
                    best_score, best_source = score, node
        target = best_source
