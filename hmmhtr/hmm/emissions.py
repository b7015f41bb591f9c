"""The emission scores log b_j(o_t) of one line, computed on demand and cached.

Forward-backward and the beam search access the emission model only through these scores.
"""

from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import inlined, kernel, subroutine, uint32
from hmmhtr.hmm.gmm import Mixtures, PackedGaussians, score_block
from hmmhtr.hmm.simd import LANE_COUNT, broadcast, load_scalar, load_vector, store_vector


class LinearScores(NamedTuple):
    """A term of each score that is a dot product, as in the output layer of a neural network."""

    weights: np.ndarray  # (emissions, dimensions)
    input_blocks: np.ndarray  # (blocks, dimensions, LANE_COUNT)


_NO_LINEAR_SCORES = LinearScores(np.zeros((0, 0), np.float32), np.zeros((0, 0, LANE_COUNT), np.float32))


class LookaheadScores(NamedTuple):
    """Estimates of the future of a path, for pruning only; see `optical_lookahead`. All are at most 0."""

    table: np.ndarray  # (frames + 1, states) for a path that is about to emit that frame; the last row is 0
    state_of_emission: np.ndarray  # (emissions,) the column of each emission id

    @classmethod
    def create_zeros(cls, frame_count: int, emission_count: int) -> LookaheadScores:
        return cls(np.zeros((frame_count + 1, 1), np.float32), np.zeros(emission_count, np.uint32))


class EmissionScores(NamedTuple):
    """A table of log likelihoods that is filled on demand, one block of LANE_COUNT frames at a time."""

    frame_count: int
    table: np.ndarray  # (blocks, emissions, LANE_COUNT)
    is_computed: np.ndarray  # (blocks, emissions)
    frame_blocks: np.ndarray  # (blocks, dimensions, LANE_COUNT)
    gaussians: PackedGaussians
    scratch: np.ndarray  # work buffer of `score_block`
    scale: float  # factor on the mixtures' log likelihoods (the acoustic scale)
    lookahead: LookaheadScores
    linear_scores: LinearScores = _NO_LINEAR_SCORES


def create_gmm_scores(mixtures: Mixtures, frames: np.ndarray, scale: float = 1.0) -> EmissionScores:
    """Return the lazily computed log likelihoods of `frames` (frames, dimensions) under `mixtures`, times `scale`."""
    if frames.shape[1] != mixtures.means.shape[1]:
        raise ValueError(f"frames have dimension {frames.shape[1]}, but mixtures have {mixtures.means.shape[1]}")
    frame_blocks = _split_into_blocks(frames)
    gaussians = mixtures.packed_gaussians
    table = np.empty((len(frame_blocks), len(mixtures), LANE_COUNT), np.float32)
    is_computed = np.zeros(table.shape[:2], bool)
    scratch, lookahead = gaussians.allocate_scratch(), LookaheadScores.create_zeros(len(frames), len(mixtures))
    return EmissionScores(len(frames), table, is_computed, frame_blocks, gaussians, scratch, scale, lookahead)


def wrap_score_matrix(scores: np.ndarray) -> EmissionScores:
    """Wrap the precomputed log likelihoods `scores`, of shape (frames, emissions)."""
    table = _split_into_blocks(scores)
    gaussians = Mixtures.from_single_gaussians(np.zeros((0, 0)), np.zeros((0, 0))).packed_gaussians
    scratch, lookahead = gaussians.allocate_scratch(), LookaheadScores.create_zeros(*scores.shape)
    return EmissionScores(len(scores), table, np.ones(table.shape[:2], bool), table, gaussians, scratch, 1.0, lookahead)


def add_linear_scores(scores: EmissionScores, weights: np.ndarray, inputs: np.ndarray) -> EmissionScores:
    """Return `scores`, of which none is computed yet, plus `inputs` (frames, dimensions) times `weights`.T."""
    if inputs.shape != (scores.frame_count, weights.shape[1]) or len(weights) != scores.table.shape[1]:
        raise ValueError(
            f"inputs of shape {inputs.shape} or weights of shape {weights.shape} do not match the scores' shape"
        )
    linear_scores = LinearScores(np.ascontiguousarray(weights, np.float32), _split_into_blocks(inputs))
    return scores._replace(linear_scores=linear_scores)


def compute_score_matrix(scores: EmissionScores) -> np.ndarray:
    """Return every entry of `scores` as a matrix of shape (frames, emissions)."""
    matrix = np.empty((scores.frame_count, scores.table.shape[1]))
    _fill_score_matrix(scores, matrix)
    return matrix


def get_frames(scores: EmissionScores) -> np.ndarray:
    """Return the (frames, dimensions) feature vectors of a result of `create_gmm_scores`."""
    return scores.frame_blocks.transpose(0, 2, 1).reshape(-1, scores.frame_blocks.shape[1])[: scores.frame_count]


def subtract_from_scores(
    scores: EmissionScores, frame_indices: np.ndarray, emission_ids: np.ndarray, amounts: np.ndarray
) -> None:
    """Subtract `amounts` from the entries (`frame_indices`, `emission_ids`), which must be computed already."""
    np.subtract.at(scores.table, (frame_indices // LANE_COUNT, emission_ids, frame_indices % LANE_COUNT), amounts)


def _split_into_blocks(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` (frames, columns), padded with zeros, in the layout (blocks, columns, LANE_COUNT)."""
    block_count = -(-len(matrix) // LANE_COUNT)
    padded = np.zeros((block_count * LANE_COUNT, matrix.shape[1]), np.float32)
    padded[: len(matrix)] = matrix
    return padded.reshape(block_count, LANE_COUNT, matrix.shape[1]).transpose(0, 2, 1).copy()


@inlined
def get_emission_score(scores: EmissionScores, emission_id: int, frame: int) -> float:
    """Return the score of the frame with index `frame` under `emission_id`, computing its block if necessary."""
    block, lane = np.uint64(frame // LANE_COUNT), np.uint64(frame % LANE_COUNT)
    column = uint32(emission_id)
    if not scores.is_computed[block, column]:
        _fill_block(scores, column, block)
        scores.is_computed[block, column] = True
    return scores.table[block, column, lane]


@inlined
def get_lookahead_score(scores: EmissionScores, emission_id: int, frame: int) -> float:
    """Return the optical look-ahead of a path that is about to emit the frame with index `frame` from `emission_id`."""
    return scores.lookahead.table[uint32(frame), scores.lookahead.state_of_emission[uint32(emission_id)]]


@subroutine
def _fill_block(scores: EmissionScores, emission_id: int, block: np.uint64) -> None:
    """Write the scores of the frames of the block with index `block` under `emission_id` to `scores.table`."""
    total = broadcast(0.0)
    if scores.scale:
        total = scores.scale * score_block(scores.gaussians, emission_id, scores.frame_blocks[block], scores.scratch)
    weights, input_blocks = scores.linear_scores
    dimension_count = weights.shape[1]
    for dimension in range(dimension_count):
        weight = load_scalar(weights, np.intp(emission_id) * dimension_count + dimension)
        total = total + load_vector(input_blocks[block], dimension) * weight
    store_vector(scores.table[block], emission_id, total)


@kernel
def _fill_score_matrix(scores: EmissionScores, matrix: np.ndarray) -> None:
    """Write every entry of `scores` to `matrix`, of shape (frames, emissions)."""
    for frame in range(scores.frame_count):
        for emission_id in range(matrix.shape[1]):
            matrix[frame, emission_id] = get_emission_score(scores, emission_id, frame)
