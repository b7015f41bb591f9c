"""Word lattice generation from the trace of a search, and lattice rescoring by the Viterbi algorithm.

A lattice (word graph; Ortmanns, Ney and Aubert, 1997) holds the competing paths of a search, so that other weights can
be evaluated without another search. A *boundary* is a pair of a frame and a non-emitting node at which words end. A
lattice vertex is a boundary together with a language-model (LM) state.
"""

from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import inlined, kernel
from hmmhtr.lm.trie import NgramTrie, score_token

MAX_LM_STATES = 8  # per boundary
# Limits the lattice density, ties excepted: with a poor model, the word ends within the beam would exhaust the memory.
MAX_WORD_ENDS_PER_FRAME = 25
ROUNDING_TOLERANCE = 1e-6
TIE_TOLERANCE = 0.01

# "optical" is the log likelihood of the token's frames, and "cost" its negative LM log probability, unscaled.
MAX_EPSILON_DEPTH = 3  # the longest sequence of tokens that consume no frames

LINK = np.dtype([("source", "i4"), ("target", "i4"), ("token", "i4"), ("optical", "f4"), ("cost", "f4")])


class IncomingLinks(NamedTuple):
    """Links sorted by target. Those into vertex v are links[offsets[v] : offsets[v + 1]]."""

    links: np.ndarray  # (links,) LINK
    offsets: np.ndarray  # (vertices + 1,)


class Lattice(NamedTuple):
    """An acyclic graph whose paths lead from vertex 0 to the last vertex."""

    links: np.ndarray  # (links,) LINK, in topological order: all links into a vertex precede those out of it
    frames: np.ndarray  # (vertices,) the frame index of each vertex
    lm_states: np.ndarray  # (vertices,) the LM state of each vertex

    @property
    def vertex_count(self) -> int:
        return len(self.frames)

    @staticmethod
    def compute_link_scores(lm_scale: float, penalties: np.ndarray, links: np.ndarray) -> np.ndarray:
        """Return each link's optical score minus its scaled LM cost and its token's penalty."""
        return links["optical"].astype(float) - lm_scale * links["cost"].astype(float) - penalties[links["token"]]

    def sort_links_by_target(self) -> IncomingLinks:
        links = self.links[np.argsort(self.links["target"], kind="stable")]
        return IncomingLinks(links, np.searchsorted(links["target"], np.arange(self.vertex_count + 1)))

    def find_best_tokens(self, lm_scale: float, penalties: np.ndarray) -> np.ndarray:
        """Return the token ids of the best path under `lm_scale` and the per-token `penalties`."""
        scores = np.full(self.vertex_count, -np.inf)
        backpointers = np.full(self.vertex_count, -1, np.int32)
        reversed_tokens = np.empty(self.vertex_count, np.int32)
        token_count = _find_best_path(self.links, float(lm_scale), penalties, scores, backpointers, reversed_tokens)
        return reversed_tokens[:token_count][::-1]


def build_lattice(
    trace: np.ndarray,
    best_path_indices: list[int],
    trie: NgramTrie,
    start_lm_state: int,
    lm_scale: float,
    penalties: np.ndarray,
    beam: float,
) -> Lattice:
    """Return the lattice of the word ends in `trace` that lie on paths within `beam` of the best path.

    The last entry of `trace` must end the line, and `best_path_indices` are the best path's entries.

    A word end that loses recombination has no successor in the trace. In the lattice any word may follow any word that
    ends at its start boundary, and the LM costs are recomputed. The best path of the search is always kept and remains
    the best: a path that would outscore it is one that the search pruned, and is omitted.
    """
    # Assign a boundary to each word end. The root of the trace has a separate one.
    boundary_keys = trace["frame"].astype(np.int64) << 32 | trace["node"]
    boundary_keys[0] = -1
    boundary_ids = np.unique(boundary_keys, return_inverse=True)[1].astype(np.int32)
    boundary_count = boundary_ids.max() + 1

    # Prune the word ends by the beam, then by the lattice density.
    extra_costs = np.full(len(trace), np.inf)
    _compute_extra_costs(trace, boundary_ids, extra_costs, *np.full((2, boundary_count), np.inf))
    trace_indices = np.flatnonzero(extra_costs <= beam)[1:]
    max_count = MAX_WORD_ENDS_PER_FRAME * trace["frame"][-1]
    if len(trace_indices) > max_count:
        max_extra_cost = np.partition(extra_costs[trace_indices], max_count)[max_count] + TIE_TOLERANCE
        trace_indices = trace_indices[extra_costs[trace_indices] <= max_extra_cost]
    word_ends = trace[trace_indices]
    sources = boundary_ids[word_ends["predecessor"]]
    targets = boundary_ids[trace_indices]

    # Sort the boundaries topologically. A few tokens consume no frames, and so order the boundaries within one frame.
    depths = np.zeros(boundary_count, int)
    has_no_frames = word_ends["frame"] == trace["frame"][word_ends["predecessor"]]
    for _ in range(MAX_EPSILON_DEPTH):
        np.maximum.at(depths, targets[has_no_frames], depths[sources[has_no_frames]] + 1)
    order = np.lexsort((targets, depths[targets], targets == boundary_ids[-1], word_ends["frame"]))
    offsets = np.flatnonzero(np.diff(targets[order], prepend=-1, append=-1))
    boundary_ranks = np.zeros(boundary_count, np.int32)
    boundary_ranks[targets[order][offsets[:-1]]] = np.arange(1, len(offsets))
    word_links = np.zeros(len(trace_indices), LINK)
    word_links["source"] = boundary_ranks[sources[order]]
    word_links["token"] = word_ends["token"][order]
    word_links["optical"] = word_ends["optical"][order]

    # Expand each boundary into one vertex per LM state.
    slots = _VertexSlots(
        scores=np.full((len(offsets), MAX_LM_STATES), -np.inf),
        lm_states=np.zeros((len(offsets), MAX_LM_STATES), np.int32),
        best_path_links=np.full(len(offsets), -1),
    )
    best_path_links = np.flatnonzero(np.isin(trace_indices[order], best_path_indices))
    slots.best_path_links[np.searchsorted(offsets, best_path_links, side="right")] = best_path_links
    slots.scores[0, 0] = 0
    slots.lm_states[0, 0] = start_lm_state
    links = np.empty(len(word_links) * MAX_LM_STATES, LINK)
    link_count = _expand_lm_states(word_links, offsets, trie, float(lm_scale), penalties, float(beam), slots, links)
    frames = np.repeat(np.append(0, word_ends["frame"][order][offsets[:-1]]), MAX_LM_STATES)
    vertex_count = len(frames) - (MAX_LM_STATES - 1)  # the final boundary has only one vertex
    return Lattice(links[:link_count].copy(), frames[:vertex_count], slots.lm_states.ravel()[:vertex_count])


@kernel
def _compute_extra_costs(
    trace: np.ndarray,
    boundary_ids: np.ndarray,
    extra_costs: np.ndarray,
    required_scores: np.ndarray,
    min_extra_costs: np.ndarray,
) -> None:
    """Compute by how much the best path through each word end scores below the best path (Kaldi: extra_cost).

    Args:
        trace: (word ends,) WORD_END, whose last entry ends the line.
        boundary_ids: (word ends,) the boundary of each entry of `trace`.
        extra_costs: (word ends,) output, filled with infinity.
        required_scores: (boundaries,) scratch, filled with infinity; the score that a path needs at each boundary for
            its best continuation to tie with the best path.
        min_extra_costs: (boundaries,) scratch, filled with infinity; the lowest extra cost at each boundary.
    """
    final_boundary = boundary_ids[-1]
    min_extra_costs[final_boundary] = 0.0
    required_scores[final_boundary] = -np.inf
    for index in range(len(trace)):
        if boundary_ids[index] == final_boundary:
            required_scores[final_boundary] = max(required_scores[final_boundary], trace[index].score)
    for index in range(len(trace) - 1, 0, -1):
        # A word end can take the continuation of any other at its boundary, at the cost of their score difference.
        boundary = boundary_ids[index]
        extra_cost = max(required_scores[boundary] - trace[index].score, min_extra_costs[boundary])
        extra_costs[index] = min(extra_costs[index], extra_cost)

        predecessor = trace[index].predecessor
        start_boundary = boundary_ids[predecessor]
        extra_costs[predecessor] = min(extra_costs[predecessor], extra_costs[index])
        required_score = extra_costs[predecessor] + trace[predecessor].score
        required_scores[start_boundary] = min(required_scores[start_boundary], required_score)
        min_extra_costs[start_boundary] = min(min_extra_costs[start_boundary], extra_costs[predecessor])


class _VertexSlots(NamedTuple):
    """The vertices of each boundary. Slot s of boundary b is vertex b * MAX_LM_STATES + s."""

    scores: np.ndarray  # (boundaries, MAX_LM_STATES) Viterbi scores; minus infinity in an unused slot
    lm_states: np.ndarray  # (boundaries, MAX_LM_STATES)
    best_path_links: np.ndarray  # (boundaries,) the best path's word link, for which slot 0 is reserved, or -1


@kernel
def _expand_lm_states(
    word_links: np.ndarray,
    offsets: np.ndarray,
    trie: NgramTrie,
    lm_scale: float,
    penalties: np.ndarray,
    beam: float,
    slots: _VertexSlots,
    links: np.ndarray,
) -> int:
    """Split each boundary into one vertex for each of its best LM states (lattice expansion). Return the link count.

    Args:
        word_links: (word links,) LINK, sorted by end boundary. The sources are boundaries; target and cost are unset.
        offsets: (boundaries,) the word links into boundary b are word_links[offsets[b - 1] : offsets[b]].
        trie: the language model.
        lm_scale: the weight of the LM costs.
        penalties: (tokens,) the penalty of each token.
        beam: a vertex is pruned if it scores more than this below the best one of its boundary.
        slots: the vertices. Those of boundary 0 and `best_path_links` are input, the others output.
        links: (word links * MAX_LM_STATES,) LINK, output.
    """
    link_count = 0
    for boundary in range(1, len(offsets)):
        first_link = link_count
        best_score = -np.inf
        scores, lm_states = slots.scores[boundary], slots.lm_states[boundary]
        is_final = boundary == len(offsets) - 1
        is_on_best_path = slots.best_path_links[boundary] >= 0
        first_free_slot = int(is_on_best_path)
        if is_on_best_path:
            best_path_link = word_links[slots.best_path_links[boundary]]
            _, lm_states[0], scores[0] = _extend_path(best_path_link, 0, trie, lm_scale, penalties, slots, is_final)

        for word_link in word_links[offsets[boundary - 1] : offsets[boundary]]:
            for slot in range(MAX_LM_STATES):
                if slots.scores[word_link.source, slot] > -np.inf:
                    lm_cost, lm_state, score = _extend_path(word_link, slot, trie, lm_scale, penalties, slots, is_final)
                    if not (is_on_best_path and lm_state == lm_states[0]):
                        _recombine_lm_state(scores[first_free_slot:], lm_states[first_free_slot:], score, lm_state)
                    elif score > scores[0] + ROUNDING_TOLERANCE:
                        continue  # the search pruned this path; omitting it keeps the search's result the 1-best
                    best_score = max(best_score, score)
                    link = links[link_count]
                    link.source = word_link.source * MAX_LM_STATES + slot
                    link.target = lm_state  # a placeholder until the slots of this boundary are final
                    link.token = word_link.token
                    link.optical = word_link.optical
                    link.cost = lm_cost
                    link_count += 1

        for slot in range(first_free_slot, MAX_LM_STATES):
            if slots.scores[boundary, slot] < best_score - beam:
                slots.scores[boundary, slot] = -np.inf

        # Keep only the links whose LM state has a slot, and set their targets.
        candidates_end = link_count
        link_count = first_link
        for index in range(first_link, candidates_end):
            for slot in range(MAX_LM_STATES):
                if slots.scores[boundary, slot] > -np.inf and slots.lm_states[boundary, slot] == links[index].target:
                    links[link_count] = links[index]
                    links[link_count].target = boundary * MAX_LM_STATES + slot
                    link_count += 1
                    break
    return link_count


@inlined
def _extend_path(
    word_link: np.void,
    slot: int,
    trie: NgramTrie,
    lm_scale: float,
    penalties: np.ndarray,
    slots: _VertexSlots,
    is_final: bool,
) -> tuple[float, int, float]:
    """Return the LM cost of `word_link` after `slot` of its source boundary, and the next LM state and path score.

    If `is_final`, the next LM state is 0, so that all paths end in one vertex.
    """
    source, token = word_link["source"], word_link["token"]
    lm_cost, lm_state = score_token(trie, slots.lm_states[source, slot], token)
    score = slots.scores[source, slot] + word_link["optical"] - lm_scale * lm_cost - penalties[token]
    return lm_cost, 0 if is_final else lm_state, score


@inlined
def _recombine_lm_state(scores: np.ndarray, lm_states: np.ndarray, score: float, lm_state: int) -> None:
    """Store `score` in the slot of `lm_state`, or else in the lowest-scoring slot, if it exceeds that slot's score."""
    target_slot = 0
    for slot in range(len(scores)):
        if lm_states[slot] == lm_state and scores[slot] > -np.inf:
            target_slot = slot
            break
        target_slot = slot if scores[slot] < scores[target_slot] else target_slot
    if score > scores[target_slot]:
        scores[target_slot], lm_states[target_slot] = score, lm_state


@kernel
def _find_best_path(
    links: np.ndarray,
    lm_scale: float,
    penalties: np.ndarray,
    scores: np.ndarray,
    backpointers: np.ndarray,
    reversed_tokens: np.ndarray,
) -> int:
    """Run the Viterbi algorithm over a lattice, and return the number of tokens on the best path.

    Args:
        links: (links,) LINK, in topological order.
        lm_scale: the weight of the LM costs.
        penalties: (tokens,) the penalty of each token.
        scores: (vertices,) scratch, filled with minus infinity; the best score of each vertex.
        backpointers: (vertices,) scratch, filled with -1; the index of the best link into each vertex.
        reversed_tokens: (vertices,) output; starts with the best path's tokens, from last to first.
    """
    scores[0] = 0.0
    for index in range(len(links)):
        link = links[index]
        score = scores[link.source] + link.optical - lm_scale * link.cost - penalties[link.token]
        if score > scores[link.target]:
            scores[link.target], backpointers[link.target] = score, index
    token_count = 0
    vertex = len(scores) - 1
    while backpointers[vertex] >= 0:
        link = links[backpointers[vertex]]
        reversed_tokens[token_count] = link.token
        token_count += 1
        vertex = link.source
    return token_count
