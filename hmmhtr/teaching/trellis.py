"""The trellis of one text: its Viterbi scores, its state posteriors, and the arithmetic of the best path's cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmhtr.hmm.emissions import EmissionScores, compute_score_matrix
from hmmhtr.hmm.forward_backward import compute_trellis, run_forward_backward, run_viterbi
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.hmm.model import EmissionModel
from hmmhtr.teaching.dense_hmm import convert_to_dense_hmm


@dataclass(frozen=True)
class Predecessor:
    state: int | None  # None for the start of the line
    transition: float  # its log probability
    viterbi: float  # the scores of its cell at the previous frame
    forward: float


@dataclass(frozen=True)
class TrellisCell:
    state: int
    predecessors: list[Predecessor]
    emission: float
    viterbi: float
    forward: float
    posterior: float


class TextTrellis(NamedTuple):
    characters: list[str]  # the model names of the text, with whitespace
    character_indices: np.ndarray  # (states,) into `characters`
    viterbi_scores: np.ndarray  # (frames, states)
    posteriors: np.ndarray  # (frames, states)
    cells: list[TrellisCell]  # of the Viterbi path, one for each frame


def build_text_trellis(model: EmissionModel, scores: EmissionScores, words: Sequence[str]) -> TextTrellis | None:
    """Return None if `words` have no character, or too many for the frames."""
    characters = model.alphabet.encode_line(words)
    if len(characters) == 1:
        return None
    graph, character_indices, _ = build_training_graph(model.topology, characters)
    best_path, expectation = run_viterbi(graph, scores), run_forward_backward(graph, scores, threshold=1e-4)
    if best_path is None or expectation is None:
        return None
    hmm, nodes = convert_to_dense_hmm(graph)
    viterbi, forward = (compute_trellis(graph, scores, use_maximum=flag)[:, nodes] for flag in (True, False))
    posteriors, records = np.zeros_like(forward), expectation.posteriors
    posteriors[records["frame"], np.searchsorted(nodes, records["node"])] = records["weight"]
    emissions = compute_score_matrix(scores)[np.arange(scores.frame_count), graph.emission_ids[best_path.nodes]]

    def describe_cell(frame: int, state: int) -> TrellisCell:
        predecessors = [Predecessor(None, _round_score(hmm.start[state]), 0.0, 0.0)]
        if frame:
            columns = hmm.transitions[:, state], viterbi[frame - 1], forward[frame - 1]
            predecessors = [
                Predecessor(source, *(_round_score(column[source]) for column in columns))
                for source in np.flatnonzero(np.isfinite(sum(columns))).tolist()
            ]
        values = emissions[frame], viterbi[frame, state], forward[frame, state], posteriors[frame, state]
        return TrellisCell(state, predecessors, *map(_round_score, values))

    cells = [describe_cell(*position) for position in enumerate(np.searchsorted(nodes, best_path.nodes).tolist())]
    names = [model.alphabet.model_names[character] for character in characters]
    return TextTrellis(names, character_indices[nodes], viterbi, posteriors, cells)


def _round_score(score: float) -> float:
    return round(float(score), 4)
