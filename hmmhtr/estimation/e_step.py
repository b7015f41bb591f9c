"""The expectation step (E-step) of embedded Baum-Welch: forward-backward over each line's training graph.

It yields the state posteriors gamma_j(t) = P(state j at frame t | frames, transcript), and the expected transition
counts, which are the sums of xi_ij(t) over t (Rabiner, 1989).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hmmhtr.estimation.shards import Shard
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.forward_backward import ForwardBackwardResult, run_forward_backward
from hmmhtr.hmm.graph import HmmGraph, build_training_graph
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.pruning import retry_with_wider_beam
from hmmhtr.hmm.topology import FIXED_ROW_COUNT

RETRY_BEAM_FACTORS = (1, 6)


class Alignment(NamedTuple):
    """The soft alignment of one shard, from which all statistics are accumulated.

    The first four arrays are parallel: they have one entry per state posterior, sorted by emission id.
    """

    frame_indices: np.ndarray  # into Shard.frames
    emission_ids: np.ndarray
    context_ids: np.ndarray  # (state, neighbor) pairs, as indices into the flattened Topology.emission_ids
    state_posteriors: np.ndarray  # gamma_j(t)
    transition_counts: np.ndarray  # expected transition counts, shaped like Topology.transitions
    character_counts: np.ndarray  # (characters,) occurrences in the aligned lines
    log_likelihood: float  # summed over the aligned lines
    failed_line_ids: list[str]  # lines for which no path reached the final node

    def build_posterior_matrix(self, frame_count: int) -> csr_array:
        """Return the state posteriors as a sparse (emissions, `frame_count`) matrix."""
        emission_count = len(self.transition_counts) - FIXED_ROW_COUNT
        row_offsets = np.searchsorted(self.emission_ids, np.arange(emission_count + 1, dtype=np.int32))
        return csr_array(
            (self.state_posteriors, self.frame_indices, row_offsets.astype(np.int32)),
            shape=(emission_count, frame_count),
        )


def align_shard(model: OpticalModel, shard: Shard, *, beam: float, threshold: float) -> Alignment:
    """Run forward-backward on each line of `shard`, and return the state posteriors that exceed `threshold`.

    A line with no complete path within `beam` is retried with the wider beams of RETRY_BEAM_FACTORS. If those fail too,
    it contributes no statistics and is listed in `failed_line_ids`.
    """
    topology = model.topology
    # The empty arrays keep np.concatenate valid if every line fails.
    frame_indices_by_line = [np.zeros(0, np.int32)]
    context_ids_by_line = [np.zeros(0, np.int32)]
    posteriors_by_line = [np.zeros(0, np.float32)]
    transition_counts = np.zeros(topology.transitions.size)
    character_counts = np.zeros(len(model.alphabet), int)
    log_likelihood = 0.0
    failed_line_ids = []
    for line_offset, (sample, line_frames) in zip(shard.line_offsets.tolist(), shard, strict=False):
        graph, _, context_of_node = build_training_graph(topology, sample.characters)
        result = _run_with_retries(graph, model.score_frames(line_frames), beam, threshold)
        if result is None:
            failed_line_ids.append(sample.id)
            continue
        frame_indices_by_line.append(result.posteriors["frame"] + line_offset)
        context_ids_by_line.append(context_of_node[result.posteriors["node"]])
        posteriors_by_line.append(result.posteriors["weight"])
        transition_counts += np.bincount(graph.arcs["transition_id"], result.arc_counts, len(transition_counts))
        np.add.at(character_counts, sample.characters, 1)
        log_likelihood += result.log_likelihood

    context_ids = np.concatenate(context_ids_by_line)
    emission_ids = topology.emission_ids.ravel()[context_ids]
    order = np.argsort(emission_ids.astype(np.min_scalar_type(topology.emission_count)), kind="stable")
    return Alignment(
        np.concatenate(frame_indices_by_line)[order],
        emission_ids[order],
        context_ids[order],
        np.concatenate(posteriors_by_line)[order],
        transition_counts.reshape(topology.transitions.shape),
        character_counts,
        log_likelihood,
        failed_line_ids,
    )


def _run_with_retries(
    graph: HmmGraph, scores: EmissionScores, beam: float, threshold: float
) -> ForwardBackwardResult | None:
    return retry_with_wider_beam(
        lambda factor: run_forward_backward(graph, scores, beam=beam * factor, threshold=threshold), RETRY_BEAM_FACTORS
    )
