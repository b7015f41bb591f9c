"""Forced alignment: the Viterbi path through the HMM of a known transcript."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.forward_backward import run_viterbi
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.hmm.model import EmissionModel
from hmmhtr.hmm.pruning import retry_with_wider_beam

ALIGNMENT_BEAM = 600.0


class ForcedAlignment(NamedTuple):
    score: float  # log likelihood of the best path
    character_indices: np.ndarray  # (frames,) indices into the result of `Alphabet.encode_line`
    nodes: np.ndarray  # (frames,) nodes of the training graph
    emission_ids: np.ndarray  # (frames,)


def force_align(model: EmissionModel, scores: EmissionScores, words: Sequence[str]) -> ForcedAlignment | None:
    """Return the best alignment of `words` to the frames of `scores`, or None if there are too few frames.

    If no path within ALIGNMENT_BEAM reaches the final node, the search is repeated without pruning.
    """
    characters = model.alphabet.encode_line(words)
    if len(characters) == 1 or np.count_nonzero(characters != WHITESPACE) > scores.frame_count:
        return None
    training_graph = build_training_graph(model.topology, characters)
    graph = training_graph.graph
    path = retry_with_wider_beam(lambda factor: run_viterbi(graph, scores, beam=factor * ALIGNMENT_BEAM), (1, np.inf))
    return path and ForcedAlignment(
        path.score, training_graph.character_indices[path.nodes], path.nodes, graph.emission_ids[path.nodes]
    )
