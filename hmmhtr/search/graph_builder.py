"""Construction of the lexical prefix tree: state sequences that start at one node share their common prefixes.

The nodes of the resulting graph are *state chains*: sequences of up to MAX_CHAIN_LENGTH HMM states without a fork.
A non-emitting node is a chain of length 0.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmhtr.common.jit import kernel
from hmmhtr.hmm.graph import NO_TOKEN, NON_EMITTING, Edges
from hmmhtr.hmm.topology import EPSILON_TRANSITION, FIXED_ROW_COUNT, TRANSITION_COUNT, Topology, expand_run_lengths
from hmmhtr.search.lookahead import NO_LOOKAHEAD, TokenSets

START_NODE, FINAL_NODE = 0, -1  # the non-emitting nodes that every graph has
MAX_CHAIN_LENGTH = 6

STATE_CHAIN = np.dtype([("first_state", "u4"), ("length", "u4"), ("first_arc", "u4"), ("token_set_id", "i4")])
# An arc duplicates its target's length, first emission id and token set id, which saves lookups in the innermost loop.
ARC = np.dtype(
    [
        ("target", "u4"),
        ("target_length", "u4"),
        ("emission_id", "u4"),
        ("token_set_id", "i4"),
        ("token", "i4"),
        ("weight", "f4"),
    ]
)


class StatePaths(NamedTuple):
    """Sequences of HMM states, each from one non-emitting node to another, where it may output a token."""

    sources: np.ndarray  # (paths,)
    targets: np.ndarray  # (paths,)
    tokens: np.ndarray  # (paths,) a token id, or NO_TOKEN
    lengths: np.ndarray  # (paths,)
    emission_ids: np.ndarray  # (steps,) of all paths, concatenated; a step is one state of one path


class SearchGraph(NamedTuple):
    """A search network as the flat arrays that the kernels read."""

    chains: np.ndarray  # STATE_CHAIN: the start node first, the final node last, then a sentinel for `first_arc`
    arcs: np.ndarray  # ARC: those out of chain c are arcs[chains[c].first_arc : chains[c + 1].first_arc]
    emission_ids: np.ndarray  # (states,)
    log_transitions: np.ndarray  # (emissions, TRANSITION_COUNT) log probabilities
    token_sets: TokenSets  # the tokens that are reachable from each chain, for look-ahead
    final_margin_id: int  # the chain of the whitespace after the last word, or -1


class GraphBuilder:
    """Collects non-emitting nodes, epsilon arcs and state paths, and compiles them into a `SearchGraph`."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._non_emitting_count = 1
        self._epsilon_arcs: list[tuple[int, int, int, int]] = []
        self._paths: list[StatePaths] = []

    def add_non_emitting_nodes(self, count: int) -> np.ndarray:
        """Return the ids of `count` new non-emitting nodes."""
        self._non_emitting_count += count
        return np.arange(self._non_emitting_count - count, self._non_emitting_count)

    def add_epsilon_arc(
        self, source: int, target: int, *, transition_id: int = EPSILON_TRANSITION, token: int = NO_TOKEN
    ) -> None:
        """Add an arc that consumes no frame between the non-emitting nodes `source` and `target`."""
        self._epsilon_arcs.append((source, target, transition_id, token))

    def add_paths(
        self,
        sources: int | np.ndarray,
        targets: int | np.ndarray,
        tokens: int | np.ndarray,
        *,
        lengths: np.ndarray,
        emission_ids: np.ndarray,
    ) -> None:
        """Add paths as in `StatePaths`. Scalars are broadcast, and a path of length 0 becomes an epsilon arc."""
        sources, targets, tokens, _ = np.broadcast_arrays(sources, targets, tokens, lengths)
        for path_index in np.flatnonzero(lengths == 0):
            self.add_epsilon_arc(sources[path_index], targets[path_index], token=tokens[path_index])
        has_states = lengths > 0
        self._paths.append(
            StatePaths(sources[has_states], targets[has_states], tokens[has_states], lengths[has_states], emission_ids)
        )

    def build_graph(self) -> SearchGraph:
        """Merge the paths into a prefix tree, split the tree into state chains, and connect the chains by arcs."""
        paths = StatePaths(*(np.concatenate(column).astype(np.int32) for column in zip(*self._paths, strict=True)))
        tree = _PrefixTree(*np.full((4, self._non_emitting_count + len(paths.emission_ids) + 1), -1, np.int32))
        node_of_step = np.empty(len(paths.emission_ids), np.int32)
        final_node = _merge_prefixes(paths, tree, self._non_emitting_count, node_of_step)
        emission_ids, parents = tree.emission_ids[: final_node + 1], tree.parents[: final_node + 1]

        nodes = np.arange(len(parents))
        path_counts = np.bincount(node_of_step, minlength=len(parents))
        follows_branch_node = (parents >= 0) & (path_counts != path_counts[parents])
        # The states of a sequence without forks have consecutive node ids.
        starts_sequence = follows_branch_node | (emission_ids == NON_EMITTING)
        starts_chain = (nodes - np.maximum.accumulate(nodes * starts_sequence)) % MAX_CHAIN_LENGTH == 0
        first_nodes = np.flatnonzero(starts_chain)
        chain_ids = np.cumsum(starts_chain, dtype=np.int32) - 1
        token_set_ids, token_sets = _compute_token_sets(paths, node_of_step, parents, follows_branch_node)

        chains = np.zeros(len(first_nodes) + 1, STATE_CHAIN)
        is_emitting = emission_ids[first_nodes] != NON_EMITTING
        chains["first_state"][:-1] = first_nodes
        chains["token_set_id"][:-1] = token_set_ids[first_nodes]
        chains["length"][:-1] = np.diff(first_nodes, append=len(nodes)) * is_emitting

        last_nodes = node_of_step[np.cumsum(paths.lengths) - 1]
        edge_blocks: list[Any] = [
            np.broadcast_arrays(
                parents[first_nodes[is_emitting]], first_nodes[is_emitting], EPSILON_TRANSITION, NO_TOKEN
            ),
            np.broadcast_arrays(last_nodes, paths.targets, EPSILON_TRANSITION, paths.tokens),
            np.array(self._epsilon_arcs, int).reshape(-1, 4).T,
        ]
        sources, targets, transition_ids, tokens = np.hstack(edge_blocks)
        arcs = self._build_arcs(chains, Edges(chain_ids[sources], chain_ids[targets], transition_ids, tokens))
        arcs["emission_id"] = emission_ids[first_nodes][arcs["target"]]

        log_transitions = self.topology.log_transitions.reshape(-1, TRANSITION_COUNT)[FIXED_ROW_COUNT:].astype(
            np.float32
        )
        margin_nodes = last_nodes[(paths.targets == FINAL_NODE) & (paths.tokens == NO_TOKEN)]
        final_margin_id = int(chain_ids[margin_nodes].max(initial=-1))
        return SearchGraph(chains, arcs, emission_ids.astype(np.uint32), log_transitions, token_sets, final_margin_id)

    def _build_arcs(self, chains: np.ndarray, edges: Edges) -> np.ndarray:
        """Return the `edges` of nonzero probability as arcs sorted by source, and set `first_arc` in `chains`."""
        weights = self.topology.log_transitions[edges.transition_id]
        order = np.argsort(edges.source, kind="stable")
        order = order[weights[order] > -np.inf]
        arcs = np.empty(len(order), ARC)
        arcs["target"] = edges.target[order]
        arcs["token"] = edges.token[order]
        arcs["weight"] = weights[order]
        arcs["target_length"] = chains["length"][arcs["target"]]
        arcs["token_set_id"] = chains["token_set_id"][arcs["target"]]
        chains["first_arc"] = np.searchsorted(edges.source[order], np.arange(len(chains)))
        return arcs


class _PrefixTree(NamedTuple):
    """A forest in first-child, next-sibling form, whose roots are the non-emitting nodes. -1 means none."""

    emission_ids: np.ndarray
    parents: np.ndarray
    first_children: np.ndarray
    next_siblings: np.ndarray


@kernel
def _merge_prefixes(paths: StatePaths, tree: _PrefixTree, node_count: int, node_of_step: np.ndarray) -> int:
    """Insert every path into the prefix tree below its source node, and return the new node count.

    Args:
        paths: the state sequences; see `StatePaths` for the shapes.
        tree: output; arrays of at least `node_count` + steps elements, filled with -1.
        node_count: the number of non-emitting nodes, which have the lowest ids.
        node_of_step: (steps,) output; the tree node of each element of `paths.emission_ids`.
    """
    step_index = 0
    for path_index in range(len(paths.lengths)):
        node = paths.sources[path_index]
        for _ in range(paths.lengths[path_index]):
            emission_id = paths.emission_ids[step_index]
            child = tree.first_children[node]
            while child >= 0 and tree.emission_ids[child] != emission_id:
                child = tree.next_siblings[child]
            if child < 0:
                child = node_count
                node_count += 1
                tree.emission_ids[child] = emission_id
                tree.parents[child] = node
                tree.next_siblings[child] = tree.first_children[node]
                tree.first_children[node] = child
            node_of_step[step_index] = node = child
            step_index += 1
    return node_count


def _compute_token_sets(
    paths: StatePaths, node_of_step: np.ndarray, parents: np.ndarray, follows_branch_node: np.ndarray
) -> tuple[np.ndarray, TokenSets]:
    """Return the id of the set of tokens that are reachable from each node, and those sets.

    A node has the same set as its parent unless the tree forks between them.
    """
    branch_children = np.flatnonzero(follows_branch_node)
    # Siblings get consecutive ids, and therefore adjacent slots in the look-ahead cache.
    branch_children = branch_children[np.argsort(parents[branch_children], kind="stable")]
    set_count = len(branch_children)
    node_set_ids = np.full(len(parents), NO_LOOKAHEAD, np.int32)
    node_set_ids[branch_children] = np.arange(set_count)

    branch_steps = np.flatnonzero(node_set_ids[node_of_step] != NO_LOOKAHEAD)
    set_ids = node_set_ids[node_of_step[branch_steps]]
    tokens = paths.tokens[expand_run_lengths(paths.lengths)[0][branch_steps]]
    # Look-ahead is disabled for a set if one of its paths ends without a token.
    has_lookahead = np.bincount(set_ids, tokens == NO_TOKEN, set_count) == 0
    node_set_ids[node_of_step] = np.repeat(
        np.where(has_lookahead[set_ids], set_ids, NO_LOOKAHEAD), np.diff(branch_steps, append=len(node_of_step))
    )

    order = np.lexsort((tokens, set_ids))
    set_ids, tokens = set_ids[order], tokens[order]
    token_ranks = np.unique(tokens, return_inverse=True)[1]  # tokens that are not in the graph do not split a range
    range_starts = np.flatnonzero((np.diff(set_ids, prepend=-1) != 0) | (np.diff(token_ranks, prepend=0) > 1))
    ranges = np.column_stack([tokens[range_starts], tokens[np.roll(range_starts, -1) - 1] + 1])
    offsets = np.searchsorted(set_ids[range_starts], np.arange(set_count + 1)).astype(np.int32)
    return node_set_ids, TokenSets(offsets, ranges)
