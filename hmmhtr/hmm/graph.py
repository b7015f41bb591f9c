"""HMM graphs in compressed sparse row form, and the training graph (composite HMM) of one transcript.

A node is either an emitting state, which consumes one frame on entry, or non-emitting, and consumes none.
Every path starts at node 0 and ends at the last node. Both are non-emitting.
"""

from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import inlined, int32, kernel
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.topology import (
    BYPASS_MARGIN,
    BYPASS_WHITESPACE,
    ENTER_MARGIN,
    ENTER_WHITESPACE,
    EPSILON_TRANSITION,
    FIXED_ROW_COUNT,
    LOOP,
    NEXT,
    SKIP,
    TRANSITION_COUNT,
    Topology,
)

NON_EMITTING = -1
NO_TOKEN = -1

# An arc stores a copy of its target's emission id, which saves a lookup in the innermost loops.
ARC = np.dtype([("target", "u4"), ("emission", "i4"), ("weight", "f4"), ("token", "i4"), ("transition_id", "u4")])


class HmmGraph(NamedTuple):
    emission_ids: np.ndarray  # (nodes,) emission id, or NON_EMITTING
    arc_offsets: np.ndarray  # (nodes + 1,) the arcs out of node n are arc_offsets[n] : arc_offsets[n + 1]
    arcs: np.ndarray  # ARC records


class Edges(NamedTuple):
    """The successor relation of a graph's nodes, without self-loops and skips. Each array has shape (edges,)."""

    source: np.ndarray
    target: np.ndarray
    transition_id: np.ndarray  # used only if the source is non-emitting
    token: np.ndarray  # used only if the target is non-emitting


def build_hmm_graph(topology: Topology, emission_ids: np.ndarray, edges: Edges) -> HmmGraph:
    """Build the graph of the nodes `emission_ids`, weighted by the transitions of `topology`.

    Each emitting state gets a self-loop, an arc for each of its `edges`, and skip arcs over each emitting successor.
    """
    order = np.argsort(edges.source, kind="stable")
    edges = Edges(*(column[order].astype(np.int32) for column in edges))
    out_degrees = np.bincount(edges.source, minlength=len(emission_ids))
    max_skip_count = out_degrees[edges.target][emission_ids[edges.source] != NON_EMITTING].sum()
    arc_capacity = len(emission_ids) + len(order) + max_skip_count
    edge_offsets = np.append(0, np.cumsum(out_degrees))
    return _build_from_sorted_edges(topology, emission_ids.astype(np.int32), edges, edge_offsets, arc_capacity)


def _build_from_sorted_edges(
    topology: Topology, emission_ids: np.ndarray, edges: Edges, edge_offsets: np.ndarray, arc_capacity: int
) -> HmmGraph:
    graph = HmmGraph(emission_ids, np.zeros(len(emission_ids) + 1, np.uint32), np.empty(arc_capacity, ARC))
    _fill_arcs(graph, edges, edge_offsets, topology.log_transitions)
    return graph._replace(arcs=graph.arcs[: graph.arc_offsets[-1]])


@kernel
def _fill_arcs(graph: HmmGraph, edges: Edges, edge_offsets: np.ndarray, weights: np.ndarray) -> None:
    """Write the self-loop, next and skip arcs of every node.

    graph: output, with its emission ids already set.
    edges: sorted by source.
    edge_offsets: (nodes + 1,) the edges out of node n are edge_offsets[n] : edge_offsets[n + 1].
    weights: (transition ids,) log probabilities.
    """
    for node in range(len(graph.emission_ids)):
        graph.arc_offsets[node + 1] = graph.arc_offsets[node]
        is_emitting = graph.emission_ids[node] != NON_EMITTING
        row_offset = (FIXED_ROW_COUNT + graph.emission_ids[node]) * TRANSITION_COUNT
        if is_emitting:
            _add_arc(graph, node, int32(node), row_offset + LOOP, int32(NO_TOKEN), weights)
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            target = edges.target[edge]
            transition_id = row_offset + NEXT if is_emitting else edges.transition_id[edge]
            _add_arc(graph, node, target, transition_id, edges.token[edge], weights)
            if is_emitting and graph.emission_ids[target] != NON_EMITTING:
                for next_edge in range(edge_offsets[target], edge_offsets[target + 1]):
                    _add_arc(graph, node, edges.target[next_edge], row_offset + SKIP, edges.token[next_edge], weights)


@inlined
def _add_arc(graph: HmmGraph, source: int, target: int, transition_id: int, token: int, weights: np.ndarray) -> None:
    """Append an arc to those of `source`, unless `transition_id` has probability 0."""
    if weights[transition_id] > -np.inf:
        arc = graph.arcs[graph.arc_offsets[source + 1]]
        arc.target = target
        arc.emission = graph.emission_ids[target]
        arc.token = token
        arc.transition_id = transition_id
        arc.weight = weights[transition_id]
        graph.arc_offsets[source + 1] += 1


class TrainingGraph(NamedTuple):
    """The graph of one transcript, with labels for its nodes. Both labels of a non-emitting node are -1."""

    graph: HmmGraph
    character_indices: np.ndarray  # (nodes,) indices into the transcript's characters
    context_ids: np.ndarray  # (nodes,) see `Topology.compute_context_ids`


def build_training_graph(topology: Topology, characters: np.ndarray) -> TrainingGraph:
    """Concatenate the HMMs of the model ids `characters`.

    Each whitespace model lies between two non-emitting nodes, and an arc between those makes it optional.
    """
    states = topology.expand_states(characters)
    is_whitespace = characters == WHITESPACE
    node_count = len(states.character_indices) + 2 * int(np.count_nonzero(is_whitespace))
    node_characters, node_contexts, emission_ids = np.full((3, node_count), NON_EMITTING, np.int32)
    edges = Edges(*np.full((4, 2 * node_count), NO_TOKEN, np.int32))
    edge_offsets = np.zeros(node_count + 1, int)
    _concatenate_states(
        is_whitespace, states.character_indices, states.context_ids, node_characters, node_contexts, edges, edge_offsets
    )
    emission_ids[node_characters >= 0] = topology.emission_ids.take(states.context_ids)
    graph = _build_from_sorted_edges(topology, emission_ids, edges, edge_offsets, TRANSITION_COUNT * node_count)
    return TrainingGraph(graph, node_characters, node_contexts)


@kernel
def _concatenate_states(
    is_whitespace: np.ndarray,
    state_characters: np.ndarray,
    state_contexts: np.ndarray,
    node_characters: np.ndarray,
    node_contexts: np.ndarray,
    edges: Edges,
    edge_offsets: np.ndarray,
) -> None:
    """Assign a node to each state, with an edge to the next node, and add a bypass around each whitespace model.

    is_whitespace: (characters,) mask of the transcript's whitespace models.
    state_characters, state_contexts: (states,) the character index and the context id of each state.
    node_characters, node_contexts: (nodes,) output, the same for each emitting node.
    edges: output, sorted by source; only the targets and the transition ids are written.
    edge_offsets: (nodes + 1,) output, the index of each node's first edge.
    """
    node = 0
    bypass_source = 0
    for state, index in enumerate(state_characters):
        if is_whitespace[index] and (state == 0 or state_characters[state - 1] != index):
            is_margin = index in (0, len(is_whitespace) - 1)
            bypass_source = node
            node = _add_next_edge(edges, edge_offsets, node, ENTER_MARGIN if is_margin else ENTER_WHITESPACE)
            edges.transition_id[edge_offsets[node]] = BYPASS_MARGIN if is_margin else BYPASS_WHITESPACE
            edge_offsets[node] += 1  # the bypass edge, whose target is set after the model's last state
        node_characters[node] = index
        node_contexts[node] = state_contexts[state]
        node = _add_next_edge(edges, edge_offsets, node, EPSILON_TRANSITION)
        if is_whitespace[index] and (state == len(state_characters) - 1 or state_characters[state + 1] != index):
            edges.target[edge_offsets[bypass_source] + 1] = node
            node = _add_next_edge(edges, edge_offsets, node, EPSILON_TRANSITION)
    edge_offsets[-1] = edge_offsets[-2]  # the final node has no outgoing edge


@inlined
def _add_next_edge(edges: Edges, edge_offsets: np.ndarray, node: int, transition_id: int) -> int:
    """Add the edge from `node` to `node + 1`, and return `node + 1`."""
    edges.target[edge_offsets[node]] = node + 1
    edges.transition_id[edge_offsets[node]] = transition_id
    edge_offsets[node + 1] = edge_offsets[node] + 1
    return node + 1
