"""Summaries of the trained states, stored in the model so that reports can plot them without the corpus."""

from typing import NamedTuple

import numpy as np

from hmmhtr.decoding.metadata import StateSummaries
from hmmhtr.estimation.e_step import Alignment
from hmmhtr.estimation.shards import Sample, Shard
from hmmhtr.estimation.statistics import build_class_posteriors
from hmmhtr.hmm.forward_backward import run_forward_backward
from hmmhtr.hmm.graph import build_training_graph
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import Topology, expand_run_lengths


class PixelStatistics(NamedTuple):
    """Statistics of the image columns of each context-independent state, additive over shards."""

    occupancy: np.ndarray  # (states,)
    column_sums: np.ndarray  # (states, image rows) weighted by the state posteriors
    character_counts: np.ndarray  # (characters,) occurrences in the aligned lines


def compute_character_posteriors(model: OpticalModel, sample: Sample, frames: np.ndarray) -> np.ndarray:
    """Return the posterior of each character of `sample` at each of its `frames`, quantized to the range 0 to 255.

    The shape is (characters of the transcript, frames). All values are 0 if the alignment fails.
    """
    graph, character_index_of_node, _ = build_training_graph(model.topology, sample.characters)
    posteriors = np.zeros((len(sample.characters), len(frames)))
    if result := run_forward_backward(graph, model.score_frames(frames), beam=1000, threshold=1e-4):
        records = result.posteriors
        np.add.at(posteriors, (character_index_of_node[records["node"]], records["frame"]), records["weight"])
    return np.rint(255 * posteriors).clip(0, 255).astype(np.uint8)


def accumulate_pixel_statistics(topology: Topology, shard: Shard, alignment: Alignment) -> PixelStatistics:
    """Return the statistics of the line images of `shard`."""
    columns = np.hstack([sample.ink for sample in shard.samples]).T
    states = alignment.context_ids // topology.emission_ids.shape[1]
    state_posteriors = build_class_posteriors(states, len(topology.emission_ids), alignment, len(columns))
    return PixelStatistics(
        state_posteriors.sum(axis=1).astype(float),
        (state_posteriors @ columns).astype(float),
        alignment.character_counts,
    )


def summarize_states(state_counts: np.ndarray, statistics: PixelStatistics) -> StateSummaries:
    """Return each state's mean image column and mean frame count per occurrence."""
    mean_columns = statistics.column_sums / np.maximum(statistics.occupancy[:, None], 1e-6)
    character_of_state, _ = expand_run_lengths(state_counts)
    durations = statistics.occupancy / np.maximum(statistics.character_counts, 1)[character_of_state]
    return StateSummaries(np.rint(mean_columns).clip(0, 255).astype(np.uint8), durations.astype(np.float32))
