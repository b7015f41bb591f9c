"""Per-shard accumulation for PCA, LDA, the semi-tied transform and MMI. Tasks run on threads or cluster nodes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hmmhtr.estimation.denominator_graph import count_bigrams
from hmmhtr.estimation.e_step import Alignment
from hmmhtr.estimation.mmi import MmiAccumulator, MmiStatistics
from hmmhtr.estimation.shards import Shard
from hmmhtr.estimation.statistics import assign_gaussians, build_class_posteriors
from hmmhtr.estimation.transforms import ScatterStatistics, sum_weighted_outer_products
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import Topology
from hmmhtr.training.shard_store import StoredShard

WHITESPACE_LDA_WEIGHT = np.float32(0.02)  # whitespace frames are frequent and easy to classify


class SemiTiedStatistics(NamedTuple):
    """The arguments of `estimate_semi_tied_transform`, additive over shards."""

    quadratic_terms: np.ndarray  # (dimensions, dimensions, dimensions)
    frame_count: np.ndarray  # 0-dimensional


class BigramStatistics(NamedTuple):
    counts: np.ndarray  # (characters, characters); see `count_bigrams`


def accumulate_pca_statistics(stored_shard: StoredShard) -> ScatterStatistics:
    """Return the scatter statistics of the spliced features, with all frames in one class."""
    frames = Shard.from_samples(stored_shard.load_samples(), stored_shard.front_end.extract_spliced_features).frames
    return ScatterStatistics.from_frames(frames, csr_array(np.ones((1, len(frames)), np.float32)))


def accumulate_lda_statistics(
    front_end: FrontEnd, topology: Topology, shard: Shard, alignment: Alignment
) -> ScatterStatistics:
    """Return the scatter statistics of the spliced features, with the emission ids of `topology` as classes."""
    frames = Shard.from_samples(shard.samples, front_end.extract_spliced_features).frames
    emission_ids = topology.emission_ids.ravel()[alignment.context_ids]
    class_weights = np.where(emission_ids == WHITESPACE, WHITESPACE_LDA_WEIGHT, 1)
    weighted_alignment = alignment._replace(state_posteriors=alignment.state_posteriors * class_weights)
    class_posteriors = build_class_posteriors(emission_ids, topology.emission_count, weighted_alignment, len(frames))
    return ScatterStatistics.from_frames(frames, class_posteriors)


def accumulate_semi_tied_statistics(mixtures: Mixtures, shard: Shard, alignment: Alignment) -> SemiTiedStatistics:
    """Return the statistics for the semi-tied transform, from a hard assignment of frames to Gaussians."""
    frame_indices, gaussian_indices = assign_gaussians(mixtures, shard.frames, alignment)
    centered_frames = shard.frames[frame_indices] - mixtures.means[gaussian_indices].astype(np.float32)
    precisions = 1 / mixtures.variances[gaussian_indices].astype(np.float32)
    return SemiTiedStatistics(sum_weighted_outer_products(centered_frames, precisions), np.array(len(frame_indices)))


def accumulate_bigram_statistics(stored_shard: StoredShard) -> BigramStatistics:
    """Return the character bigram counts of the transcripts, without their augmented copies."""
    samples = stored_shard.source.load_samples(stored_shard.alphabet)
    return BigramStatistics(count_bigrams((sample.characters for sample in samples), len(stored_shard.alphabet)))


def accumulate_mmi_statistics(
    accumulator: MmiAccumulator, model: OpticalModel, stored_shard: StoredShard
) -> MmiStatistics:
    return accumulator.accumulate_statistics(model, stored_shard.compute_shard())
