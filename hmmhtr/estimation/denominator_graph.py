"""The denominator graph of MMI training: a character loop weighted by a character bigram.

This is the graph of lattice-free MMI (Povey et al., 2016).
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.graph import NON_EMITTING, Edges, HmmGraph, build_hmm_graph
from hmmhtr.hmm.topology import (
    BYPASS_MARGIN,
    BYPASS_WHITESPACE,
    ENTER_MARGIN,
    ENTER_WHITESPACE,
    EPSILON_TRANSITION,
    Topology,
)


class _StateChain(NamedTuple):
    first_node: int
    last_node: int


def count_bigrams(transcripts: Iterable[np.ndarray], character_count: int) -> np.ndarray:
    """Return counts[left, right]: how often character `right` follows character `left` in `transcripts`."""
    counts = np.zeros((character_count, character_count))
    for characters in transcripts:
        np.add.at(counts, (characters[:-1], characters[1:]), 1)
    return counts


def compute_bigram_costs(counts: np.ndarray) -> np.ndarray:
    """Return costs[left, right] = -log P(right | left), by relative frequency; infinite where `counts` is 0."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(counts.sum(axis=1, keepdims=True), 1)) - np.log(counts)


def build_denominator_graph(topology: Topology, costs: np.ndarray, acoustic_scale: float) -> HmmGraph:
    """Return the graph of all word sequences whose character bigrams have finite `costs`.

    An arc's weight is `acoustic_scale` times its log transition probability, minus its bigram cost. Unlike the
    decoder's character loop, the graph has each distinct left and right half of a character only once, because
    forward-backward visits every node.
    """
    node_emissions = [NON_EMITTING]
    edges: list[tuple[int, int, int, int]] = []
    is_allowed = np.isfinite(costs)

    def add_node(source: int | None, emission: int = NON_EMITTING, transition_id: int = EPSILON_TRANSITION) -> int:
        """Append a node, with an edge from `source` unless that is None, and return its index."""
        node_emissions.append(emission)
        node = len(node_emissions) - 1
        if source is not None:
            add_edge(source, node, transition_id=transition_id)
        return node

    def add_edge(
        source: int, target: int, bigram: tuple[int, int] | None = None, transition_id: int = EPSILON_TRANSITION
    ) -> None:
        """Append an edge whose token is the index of `bigram` in the flattened `costs`, or -1 without a bigram."""
        edges.append((source, target, transition_id, -1 if bigram is None else bigram[0] * len(costs) + bigram[1]))

    def add_state_chains(emission_ids: np.ndarray, neighbors: np.ndarray, source: int | None) -> dict[int, _StateChain]:
        """Append the states of one half of a character, and return the chain for each of `neighbors`.

        `emission_ids` has shape (states, characters). Neighbors with equal columns in it use the same chain.
        """
        chains: dict[bytes, _StateChain] = {}
        for column in emission_ids.T[neighbors]:
            if column.tobytes() not in chains:
                nodes = [add_node(None, emission) for emission in column.tolist()] or [add_node(None)]
                for predecessor, successor in pairwise(nodes if source is None else [source, *nodes]):
                    add_edge(predecessor, successor)
                chains[column.tobytes()] = _StateChain(nodes[0], nodes[-1])
        return {neighbor: chains[emission_ids[:, neighbor].tobytes()] for neighbor in neighbors.tolist()}

    def add_optional_whitespace(source: int, entry_transition_id: int, bypass_transition_id: int) -> int:
        """Append a whitespace state after `source`, with an edge that bypasses it, and return the exit node."""
        entry_node = add_node(source, transition_id=entry_transition_id)
        whitespace_node = add_node(entry_node, int(topology.emission_ids[WHITESPACE, WHITESPACE]))
        exit_node = add_node(whitespace_node)
        add_edge(source, exit_node, transition_id=bypass_transition_id)
        return exit_node

    left_chains, right_chains = {}, {}
    for character in np.flatnonzero(is_allowed.any(axis=0)).tolist():
        if character != WHITESPACE:
            emission_ids = topology.emission_table[topology.state_offsets[character] :][
                : topology.state_counts[character]
            ]
            left_half, right_half = np.split(emission_ids, [topology.left_context_state_counts[character]])
            left_chains[character] = add_state_chains(left_half, np.flatnonzero(is_allowed[:, character]), None)
            middle_node = add_node(None)
            for chain in set(left_chains[character].values()):
                add_edge(chain.last_node, middle_node)
            right_chains[character] = add_state_chains(right_half, np.flatnonzero(is_allowed[character]), middle_node)

    word_end_node = add_node(None)
    margin_exit_node = add_optional_whitespace(0, ENTER_MARGIN, BYPASS_MARGIN)
    space_exit_node = add_optional_whitespace(word_end_node, ENTER_WHITESPACE, BYPASS_WHITESPACE)
    word_start_node = add_node(margin_exit_node)
    add_edge(space_exit_node, word_start_node)
    add_optional_whitespace(word_end_node, ENTER_MARGIN, BYPASS_MARGIN)  # its exit is the final node
    for left, right in np.argwhere(is_allowed).tolist():
        source = word_start_node if left == WHITESPACE else right_chains[left][right].last_node
        target = word_end_node if right == WHITESPACE else left_chains[right][left].first_node
        add_edge(source, target, (left, right))

    graph = build_hmm_graph(topology, np.array(node_emissions), Edges(*np.array(edges).T))
    # Token -1 selects the appended cost of 0.
    graph.arcs["weight"] = acoustic_scale * graph.arcs["weight"] - np.append(costs, 0)[graph.arcs["token"]]
    return graph
