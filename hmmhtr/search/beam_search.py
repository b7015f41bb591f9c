"""Time-synchronous Viterbi beam search by token passing (Young, Russell and Thornton, 1989; Ney and Ortmanns, 1999).

The score of a path is log p(frames | tokens) - lm_scale * cost(tokens) - the sum of the tokens' penalties, where a cost
is a negative log probability. A *token* is a word or a character of the language model (LM). Token passing's own
"token", a score with a backpointer, is called a *cell* here.

There is one hypothesis per pair of a state chain (see `graph_builder`) and an LM state. It has one cell per HMM state
of its chain, which holds the best path that is about to enter that state. Two exit cells follow, for the paths that are
about to leave the chain: by a transition to the next state, and by a skip to the state after it. So only paths that
change chains need a hash table lookup.

For pruning, a cell's score also has two estimates of the path's future, which are removed again: the look-ahead of the
LM (see `lookahead`) and, except in an exit cell, that of the emission scores (see `hmm.optical_lookahead`).

| step                                           | function                                          |
|------------------------------------------------|---------------------------------------------------|
| initialization                                 | `_initialize_search`                              |
| for each frame: arc expansion                  | `_expand_arcs`                                    |
| - within a word, with LM look-ahead            | `_enter_chain`                                    |
| - at a word end, with the LM cost              | `_enter_non_emitting_node`, `_append_word_end`    |
| - recombination                                | `_find_or_add_hypothesis`, `_recombine_path`      |
| for each frame: Viterbi recursion              | `_process_emitting`                               |
| for each frame: beam and histogram pruning     | `_compute_cutoff`                                 |
| termination                                    | `_finalize_search`                                |
| traceback                                      | `decoder.Decoder.decode_line`                     |
"""

from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import float32, inlined, int32, kernel, uint32
from hmmhtr.hmm.emissions import EmissionScores, get_emission_score, get_lookahead_score
from hmmhtr.hmm.graph import NO_TOKEN
from hmmhtr.hmm.topology import LOOP, NEXT, SKIP
from hmmhtr.lm.trie import NgramTrie, compute_backoff_cost, score_token
from hmmhtr.search.graph_builder import MAX_CHAIN_LENGTH, SearchGraph
from hmmhtr.search.lookahead import NO_LOOKAHEAD, get_lookahead

HYPOTHESIS = np.dtype(
    [
        ("chain_id", "u4"),
        ("lm_state", "i4"),
        ("lookahead_cost", "f4"),  # estimated LM cost of the unfinished token; the cells' scores include it
        ("best_score", "f4"),  # maximum over its HMM states in the last frame
        ("is_queued", "i4"),  # for arc expansion
    ]
)
# A cell's score is relative to the best score of the previous frame, which keeps it small enough for single precision.
# Its backpointer is the index in the trace of the path's last word end.
CELL = np.dtype([("score", "f4"), ("backpointer", "i4")])
WORD_END = np.dtype(
    [
        ("score", "f8"),  # absolute score of the path up to here
        ("token", "i4"),
        ("frame", "i4"),  # exclusive end frame; the start frame is the predecessor's end frame
        ("predecessor", "i4"),  # index in the trace
        ("node", "i4"),  # chain id of the non-emitting node at which the token ends
        ("lm_state", "i4"),  # after the token
        ("optical", "f4"),  # log likelihood of the token's frames
        ("cost", "f4"),  # negative LM log probability of the token, unscaled
    ]
)
SEARCH_STATE = np.dtype(
    [
        ("hypothesis_count", "i8"),
        ("first_serial", "i8"),  # serial number of hypotheses[0]; hash table entries below it are stale
        ("queue_length", "i8"),
        ("word_end_count", "i8"),
        ("has_overflowed", "i8"),  # an array of the workspace is too small
        ("score_offset", "f8"),  # absolute score = score_offset + a cell's score
        ("best_score", "f4"),
        ("cutoff", "f4"),  # paths that do not score above it are pruned
    ]
)
CELLS_PER_HYPOTHESIS = MAX_CHAIN_LENGTH + 2
CAPACITY_EXCEEDED = -1
HISTOGRAM_BIN_COUNT = 64
LOG_ZERO = float32(-np.inf)


class SearchInput(NamedTuple):
    """The search graph, the language model, and the weights and pruning thresholds."""

    graph: SearchGraph
    trie: NgramTrie
    start_lm_state: int
    end_token: int
    penalties: np.ndarray  # (tokens,)
    lm_scale: np.float32
    beam: np.float32  # relative to the best score of the frame
    word_beam: np.float32  # word-end pruning: relative to the best score at a non-emitting node
    max_active: int  # histogram pruning: the maximum number of hypotheses


class Workspace(NamedTuple):
    """The preallocated arrays that one search writes to."""

    hypotheses: np.ndarray  # (capacity,) HYPOTHESIS
    cells: np.ndarray  # (capacity, CELLS_PER_HYPOTHESIS) CELL
    hash_table: np.ndarray  # (2 * capacity,) maps (chain id, LM state) to a hypothesis's serial number
    queue: np.ndarray  # (2 * capacity,) indices of the hypotheses that have a path in an exit cell
    trace: np.ndarray  # (trace capacity,) WORD_END: every word end within the beam, also those that lose recombination
    lookahead_cache: np.ndarray  # (CACHE_SIZE,) LOOKAHEAD_ENTRY
    histogram: np.ndarray  # (HISTOGRAM_BIN_COUNT + 1,)
    search_state: np.ndarray  # (1,) SEARCH_STATE


@kernel
def search_frames(
    search_input: SearchInput, emission_scores: EmissionScores, workspace: Workspace, first_frame: int, last_frame: int
) -> int:
    """Run the search from `first_frame` to `last_frame` inclusive, and append the word ends to `workspace.trace`.

    Args:
        search_input: the graph, language model, weights and beams.
        emission_scores: the (frames, emissions) log likelihoods of one line.
        workspace: the search's memory; see `Workspace` for the shapes. Its hash table must be zero at frame 0.
        first_frame: 0 to start a search, or the previous call's `last_frame` + 1 to resume it. A caller may resume
            after each frame to inspect the hypotheses.
        last_frame: at most the frame count, which stands for the step after the last frame: termination.

    Returns:
        CAPACITY_EXCEEDED if `workspace` is too small. Otherwise, after termination, the index in the trace of the best
        path's last word end; before termination, 0.
    """
    search_state = workspace.search_state[0]
    frame_count = emission_scores.frame_count
    if first_frame == 0:
        _initialize_search(search_input, workspace)
    for frame in range(first_frame, last_frame + 1):
        _expand_arcs(search_input, emission_scores, workspace, frame, frame == frame_count)
        if search_state.has_overflowed:
            return CAPACITY_EXCEEDED
        if frame < frame_count:
            _process_emitting(search_input.graph, emission_scores, workspace, frame)
            # Do not prune after the last frame: any path that reaches the final node counts, however low its score.
            search_state.cutoff = _compute_cutoff(search_input, workspace) if frame + 1 < frame_count else LOG_ZERO
    return _finalize_search(search_input, workspace, last_frame) if last_frame == frame_count else 0


@inlined
def _initialize_search(search_input: SearchInput, workspace: Workspace) -> None:
    """Reset the search state, write the root of the trace, and put a path with score 0 on the start node."""
    search_state = workspace.search_state[0]
    search_state.hypothesis_count = 0
    search_state.first_serial = 1
    search_state.queue_length = 0
    search_state.word_end_count = 1
    search_state.has_overflowed = False
    search_state.score_offset = 0.0
    search_state.best_score = 0.0
    search_state.cutoff = LOG_ZERO

    root = workspace.trace[0]
    root.score = 0.0
    root.token = NO_TOKEN
    root.frame = 0
    root.predecessor = -1
    root.node = 0
    root.lm_state = search_input.start_lm_state

    hypothesis_index = _find_or_add_hypothesis(workspace, uint32(0), int32(search_input.start_lm_state), float32(0))
    _recombine_path(workspace, hypothesis_index, 0, float32(0), int32(0), True)


@inlined
def _process_emitting(graph: SearchGraph, emission_scores: EmissionScores, workspace: Workspace, frame: int) -> None:
    """Apply the Viterbi recursion for `frame` within each chain (Kaldi: ProcessEmitting).

    With c(j) the score in cell j, b_j the emission likelihood and a the transition probabilities (Rabiner, 1989):

        delta(j) = c(j) + log b_j(frame)          if c(j) is above the cutoff, else LOG_ZERO
        c(j)     = max(delta(i) + log a_ij)       over i = j (self-loop), j - 1 (next) and j - 2 (skip)

    Hypotheses without a surviving path are deleted, and the others are compacted in place and hashed again.
    """
    search_state = workspace.search_state[0]
    previous_best_score = search_state.best_score
    previous_count = search_state.hypothesis_count
    cutoff = search_state.cutoff
    search_state.score_offset += previous_best_score
    search_state.first_serial += previous_count  # invalidates every entry of the hash table
    search_state.hypothesis_count = 0

    frame_best_score = LOG_ZERO
    for read_index in range(previous_count):
        hypothesis = workspace.hypotheses[uint32(read_index)]
        write_index = uint32(search_state.hypothesis_count)
        chain = graph.chains[hypothesis.chain_id]
        chain_best_score = LOG_ZERO
        next_score, next_backpointer = LOG_ZERO, int32(0)  # the best path from earlier states into this one
        skip_score, skip_backpointer = LOG_ZERO, int32(0)  # the path that skips this state
        for position in range(chain.length):
            source_cell = workspace.cells[uint32(read_index), uint32(position)]
            score, backpointer = source_cell.score, source_cell.backpointer
            emission_id = graph.emission_ids[uint32(chain.first_state + position)]
            if score > cutoff:
                score -= previous_best_score + get_lookahead_score(emission_scores, emission_id, frame)
                score += get_emission_score(emission_scores, emission_id, frame)
            else:
                score = LOG_ZERO
            lookahead_score = get_lookahead_score(emission_scores, emission_id, frame + 1)
            chain_best_score = max(chain_best_score, score + lookahead_score)

            cell = workspace.cells[write_index, uint32(position)]
            cell.score, cell.backpointer = _select_best_path(
                score + graph.log_transitions[emission_id, LOOP], backpointer, next_score, next_backpointer
            )
            cell.score += lookahead_score
            next_score, next_backpointer = _select_best_path(
                score + graph.log_transitions[emission_id, NEXT], backpointer, skip_score, skip_backpointer
            )
            skip_score, skip_backpointer = score + graph.log_transitions[emission_id, SKIP], backpointer

        if chain_best_score > LOG_ZERO:
            # The final margin incurs no further LM cost. If it set the best score, the beam would prune every path
            # that still has words to recognize.
            is_final_margin = hypothesis.chain_id == graph.final_margin_id
            frame_best_score = max(frame_best_score, LOG_ZERO if is_final_margin else chain_best_score)

            exit_cell = workspace.cells[write_index, chain.length]
            exit_cell.score, exit_cell.backpointer = next_score, next_backpointer
            skip_exit_cell = workspace.cells[write_index, chain.length + uint32(1)]
            skip_exit_cell.score, skip_exit_cell.backpointer = skip_score, skip_backpointer

            slot = _find_hash_slot(workspace, hypothesis.chain_id, hypothesis.lm_state)
            _add_hypothesis(
                workspace, slot, hypothesis.chain_id, hypothesis.lm_state, hypothesis.lookahead_cost, chain_best_score
            )
            _enqueue_hypothesis(workspace, write_index, next_score > LOG_ZERO)
    search_state.best_score = frame_best_score if frame_best_score > LOG_ZERO else 0


@inlined
def _select_best_path(score: float, backpointer: int, other_score: float, other_backpointer: int) -> tuple[float, int]:
    """Return the higher score and its backpointer; the first pair on a tie."""
    return max(score, other_score), backpointer if score >= other_score else other_backpointer


@inlined
def _compute_cutoff(search_input: SearchInput, workspace: Workspace) -> float:
    """Return the score that a path must exceed to survive (Kaldi: GetCutoff).

    Beam pruning sets it to the best score minus `beam`. Histogram pruning (Steinbiss, Tran and Ney, 1994) raises it
    until at most `max_active` hypotheses are above it, or only the first bin is.
    """
    search_state, histogram = workspace.search_state[0], workspace.histogram
    if search_state.hypothesis_count > search_input.max_active:
        bin_width = search_input.beam / HISTOGRAM_BIN_COUNT
        for bin_index in range(HISTOGRAM_BIN_COUNT + 1):
            histogram[bin_index] = 0
        for hypothesis_index in range(search_state.hypothesis_count):
            hypothesis = workspace.hypotheses[uint32(hypothesis_index)]
            bin_position = max(search_state.best_score - hypothesis.best_score, 0) / bin_width
            histogram[uint32(bin_position if bin_position < HISTOGRAM_BIN_COUNT else HISTOGRAM_BIN_COUNT)] += 1
        cumulative_count = histogram[0]
        for bin_index in range(1, HISTOGRAM_BIN_COUNT):
            cumulative_count += histogram[bin_index]
            if cumulative_count > search_input.max_active:
                return search_state.best_score - bin_index * bin_width
    return search_state.best_score - search_input.beam


@inlined
def _expand_arcs(
    search_input: SearchInput, emission_scores: EmissionScores, workspace: Workspace, frame: int, is_end_of_line: bool
) -> None:
    """Propagate the exit cells of the queued hypotheses along all outgoing arcs (Kaldi: ProcessNonemitting).

    All LM costs except the end token's are applied in this step. A path leaves a non-emitting node for a chain only if
    it is within `word_beam` of the best score at such a node so far (word-end pruning). If `is_end_of_line`, no frame
    is left to emit, so the only chains entered are those of one state, which a path can skip.
    """
    graph, search_state = search_input.graph, workspace.search_state[0]
    cutoff = search_state.cutoff
    final_node = len(graph.chains) - 2
    best_node_score = LOG_ZERO
    queue_index = 0
    # The queue grows during the loop, because a path that enters a non-emitting node leaves it in the same frame.
    while queue_index < search_state.queue_length and not search_state.has_overflowed:
        hypothesis_index = workspace.queue[uint32(queue_index)]
        queue_index += 1
        hypothesis = workspace.hypotheses[hypothesis_index]
        hypothesis.is_queued = False
        chain = graph.chains[hypothesis.chain_id]
        exit_cell = workspace.cells[hypothesis_index, chain.length]
        skip_exit_cell = workspace.cells[hypothesis_index, chain.length + uint32(1)]
        if exit_cell.score <= cutoff:
            continue
        can_enter_chain = not is_end_of_line and (
            chain.length > 0 or exit_cell.score >= best_node_score - search_input.word_beam
        )
        for arc_index in range(chain.first_arc, graph.chains[hypothesis.chain_id + uint32(1)].first_arc):
            arc = graph.arcs[uint32(arc_index)]
            if arc.target_length == 0:
                score = _enter_non_emitting_node(search_input, workspace, hypothesis, exit_cell, arc, frame)
                if arc.target != final_node:  # a path that ends the line must not prune the start of a word
                    best_node_score = max(best_node_score, score)
            elif can_enter_chain or (is_end_of_line and arc.target_length == 1):
                _enter_chain(
                    search_input, emission_scores, workspace, hypothesis, exit_cell, skip_exit_cell, arc, frame
                )
    search_state.queue_length = 0


@inlined
def _enter_chain(
    search_input: SearchInput,
    emission_scores: EmissionScores,
    workspace: Workspace,
    hypothesis: np.void,
    exit_cell: np.void,
    skip_exit_cell: np.void,
    arc: np.void,
    frame: int,
) -> None:
    """Pass `exit_cell` to the first cell of the target chain of `arc`, and `skip_exit_cell` to the second.

    If the target's set of reachable tokens differs from that of `hypothesis`, its LM look-ahead replaces the old one.
    """
    graph, cutoff = search_input.graph, workspace.search_state[0].cutoff
    score = exit_cell["score"] + get_lookahead_score(emission_scores, arc["emission_id"], frame)
    score_delta = arc["weight"]
    if score + score_delta <= cutoff:
        return
    lm_state = hypothesis["lm_state"]
    lookahead_cost = hypothesis["lookahead_cost"]
    token_set_id = arc["token_set_id"]
    if token_set_id != graph.chains[hypothesis["chain_id"]].token_set_id and token_set_id != NO_LOOKAHEAD:
        entry = get_lookahead(search_input.trie, graph.token_sets, workspace.lookahead_cache, lm_state, token_set_id)
        score_delta -= search_input.lm_scale * (entry["backoff_cost"] + entry["lookahead_cost"] - lookahead_cost)
        lm_state = entry["backoff_state"]
        lookahead_cost = entry["lookahead_cost"]
    if score + score_delta > cutoff:
        target_index = _find_or_add_hypothesis(workspace, arc["target"], lm_state, lookahead_cost)
        _recombine_path(workspace, target_index, 0, score + score_delta, exit_cell["backpointer"], False)
        skip_score = skip_exit_cell["score"] + score_delta
        skips_chain = arc["target_length"] == 1  # cell 1 is then the target's exit cell
        if not skips_chain:
            second_emission_id = graph.emission_ids[graph.chains[arc["target"]].first_state + uint32(1)]
            skip_score += get_lookahead_score(emission_scores, second_emission_id, frame)
        _recombine_path(workspace, target_index, 1, skip_score, skip_exit_cell["backpointer"], skips_chain)


@inlined
def _enter_non_emitting_node(
    search_input: SearchInput, workspace: Workspace, hypothesis: np.void, exit_cell: np.void, arc: np.void, frame: int
) -> float:
    """Pass `exit_cell` to the target node of `arc`, and return its score there, or LOG_ZERO if it is pruned.

    The look-ahead cost is removed from the score. If `arc` has a token, this is a word end: the token's exact LM cost
    and penalty are applied, and the trace gets an entry.
    """
    score = exit_cell["score"] + arc["weight"] + search_input.lm_scale * hypothesis["lookahead_cost"]
    lm_state = hypothesis["lm_state"]
    backpointer = exit_cell["backpointer"]
    token = arc["token"]
    if token != NO_TOKEN:
        lm_cost, next_lm_state = score_token(search_input.trie, lm_state, token)
        score = float32(score - search_input.lm_scale * lm_cost - search_input.penalties[token])
        if score <= workspace.search_state[0].cutoff:
            return LOG_ZERO
        # The trace records the token's full cost, including the back-off that look-ahead has already applied.
        lm_cost += compute_backoff_cost(search_input.trie, workspace.trace[backpointer].lm_state, lm_state)
        lm_state = int32(next_lm_state)
        backpointer = _append_word_end(
            search_input, workspace, backpointer, token, arc["target"], lm_state, frame, score, lm_cost
        )
    target_index = _find_or_add_hypothesis(workspace, arc["target"], lm_state, float32(0))
    _recombine_path(workspace, target_index, 0, score, backpointer, True)
    return score


@inlined
def _recombine_path(
    workspace: Workspace, hypothesis_index: int, cell_index: int, score: float, backpointer: int, is_exit: bool
) -> None:
    """Store `score` and `backpointer` in the cell if `score` exceeds the cell's score (Viterbi recombination).

    If `is_exit` is true and the cell improved, queue the hypothesis for arc expansion, unless it is queued already.
    """
    cell = workspace.cells[hypothesis_index, cell_index]
    is_improved = score > cell.score
    cell.score, cell.backpointer = _select_best_path(cell.score, cell.backpointer, score, backpointer)
    if is_exit:
        is_queued = workspace.hypotheses[hypothesis_index].is_queued
        _enqueue_hypothesis(workspace, hypothesis_index, is_improved and not is_queued)


@inlined
def _enqueue_hypothesis(workspace: Workspace, hypothesis_index: int, should_enqueue: bool) -> None:
    """Append `hypothesis_index` to the queue for arc expansion if `should_enqueue` is true."""
    search_state = workspace.search_state[0]
    # An unconditional write is faster than a conditional jump.
    workspace.queue[uint32(search_state.queue_length)] = hypothesis_index
    workspace.hypotheses[hypothesis_index].is_queued |= should_enqueue
    search_state.has_overflowed |= search_state.queue_length + 1 == len(workspace.queue)
    search_state.queue_length += should_enqueue and not search_state.has_overflowed


@inlined
def _find_hash_slot(workspace: Workspace, chain_id: int, lm_state: int) -> int:
    """Return the hash table slot that holds the key (`chain_id`, `lm_state`), or a free one, by linear probing."""
    first_serial = workspace.search_state[0].first_serial
    mask = len(workspace.hash_table) - 1
    slot = uint32((chain_id + lm_state * 40503) * 0x9E3779B1 >> 12 & mask)
    while workspace.hash_table[slot] >= first_serial:  # lower serial numbers are stale entries of earlier frames
        candidate = workspace.hypotheses[uint32(workspace.hash_table[slot] - first_serial)]
        if candidate.chain_id == chain_id and candidate.lm_state == lm_state:
            break
        slot = uint32((slot + 1) & mask)
    return slot


@inlined
def _add_hypothesis(
    workspace: Workspace, slot: int, chain_id: int, lm_state: int, lookahead_cost: float, best_score: float
) -> None:
    """Append a hypothesis and register it in `slot` of the hash table. Its cells are left unchanged."""
    search_state = workspace.search_state[0]
    hypothesis = workspace.hypotheses[uint32(search_state.hypothesis_count)]
    hypothesis.chain_id = chain_id
    hypothesis.lm_state = lm_state
    hypothesis.lookahead_cost = lookahead_cost
    hypothesis.best_score = best_score
    hypothesis.is_queued = False
    workspace.hash_table[slot] = search_state.first_serial + search_state.hypothesis_count
    search_state.hypothesis_count += 1


@inlined
def _find_or_add_hypothesis(workspace: Workspace, chain_id: int, lm_state: int, lookahead_cost: float) -> int:
    """Return the index of the hypothesis (`chain_id`, `lm_state`). The cells of a new one start at LOG_ZERO."""
    search_state = workspace.search_state[0]
    slot = _find_hash_slot(workspace, chain_id, lm_state)
    if workspace.hash_table[slot] < search_state.first_serial:
        if search_state.hypothesis_count == len(workspace.hypotheses):
            search_state.has_overflowed = True
            return uint32(0)
        for cell_index in range(CELLS_PER_HYPOTHESIS):
            workspace.cells[uint32(search_state.hypothesis_count), cell_index].score = LOG_ZERO
        _add_hypothesis(workspace, slot, chain_id, lm_state, lookahead_cost, LOG_ZERO)
    return uint32(workspace.hash_table[slot] - search_state.first_serial)


@inlined
def _append_word_end(
    search_input: SearchInput,
    workspace: Workspace,
    predecessor: int,
    token: int,
    node: int,
    lm_state: int,
    frame: int,
    score: float,
    lm_cost: float,
) -> int:
    """Append a word end (HTK: word link record) to the trace, and return its index. `score` is a cell's score."""
    search_state = workspace.search_state[0]
    if search_state.word_end_count == len(workspace.trace):
        search_state.has_overflowed = True
        return int32(0)
    word_end = workspace.trace[search_state.word_end_count]
    word_end.score = search_state.score_offset + score
    word_end.token = token
    word_end.frame = frame
    word_end.predecessor = predecessor
    word_end.node = node
    word_end.lm_state = lm_state
    word_end.cost = lm_cost
    score_delta = word_end.score - workspace.trace[predecessor].score
    word_end.optical = score_delta + search_input.lm_scale * lm_cost + search_input.penalties[token]
    search_state.word_end_count += 1
    return int32(search_state.word_end_count - 1)


@inlined
def _finalize_search(search_input: SearchInput, workspace: Workspace, frame_count: int) -> int:
    """Append the end token to each path at the final node, and return the best one's index in the trace.

    If no path reached the final node, return the backpointer of the best partial path.
    """
    chains, end_token = search_input.graph.chains, search_input.end_token
    final_node = len(chains) - 2
    best_score, best_index = -np.inf, 0
    has_complete_path = False
    for hypothesis_index in range(workspace.search_state[0].hypothesis_count):
        hypothesis = workspace.hypotheses[hypothesis_index]
        if hypothesis.chain_id == final_node:
            cell = workspace.cells[hypothesis_index, 0]
            lm_state = hypothesis.lm_state
            lm_cost = score_token(search_input.trie, lm_state, end_token)[0]
            score = cell.score - search_input.lm_scale * lm_cost
            word_end_index = _append_word_end(
                search_input, workspace, cell.backpointer, end_token, final_node, lm_state, frame_count, score, lm_cost
            )
            if score > best_score or not has_complete_path:
                best_score, best_index = score, word_end_index
                has_complete_path = True
        elif not has_complete_path:
            for cell in workspace.cells[hypothesis_index, : chains[hypothesis.chain_id].length]:
                if cell.score > best_score:
                    best_score, best_index = cell.score, cell.backpointer
    return CAPACITY_EXCEEDED if workspace.search_state[0].has_overflowed else best_index
