"""Optical look-ahead: how well the rest of the line can follow a state, estimated with a much smaller model.

A backward Viterbi pass through a loop of all characters gives the score beta_t(s) of the best path that emits frame t
from state s and continues to the end of the line. For pruning, a path's score includes beta_t(s) - max_s beta_t(s).
So a character that does not fit the next frames is dropped before its mixtures are evaluated. This is the
forward-backward search of Austin, Schwartz and Placeway (1991). The score of a complete path does not change.
"""

from typing import NamedTuple

import numpy as np

from hmmhtr.common.jit import float32, kernel, uint32
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.emissions import EmissionScores, LookaheadScores, create_gmm_scores, get_emission_score, get_frames
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.topology import Topology

FRAME_STRIDE = 2  # consecutive frames that share their scores under the small model
CHARACTER_COST, SKIP_COST = float32(10), float32(2)  # in log likelihood; the loop has no other transition weights


class LookaheadModel(NamedTuple):
    """A context-independent model. A state's mixture has one Gaussian for each of its contexts in the full model."""

    mixtures: Mixtures
    state_offsets: np.ndarray  # (characters + 1,) character c has the states state_offsets[c] : state_offsets[c + 1]
    state_of_emission: np.ndarray  # (emissions of the full model,)

    @classmethod
    def from_full_model(cls, topology: Topology, mixtures: Mixtures) -> LookaheadModel:
        """Replace each of `mixtures` by the Gaussian that has its mean and variance."""
        weights, starts = mixtures.weights[:, None], mixtures.offsets[:-1]
        means = np.add.reduceat(weights * mixtures.means, starts)
        deviations = mixtures.means - means[mixtures.emission_of_component]
        variances = np.add.reduceat(weights * (mixtures.variances + deviations**2), starts)
        states = topology.state_of_emission
        order = np.argsort(states, kind="stable")
        offsets = np.searchsorted(states[order], np.arange(len(topology.emission_ids) + 1))
        small_mixtures = Mixtures(offsets, np.ones(len(order)), means[order], variances[order])
        return cls(small_mixtures, np.append(0, np.cumsum(topology.state_counts)), states.astype(np.uint32))

    def add_lookahead(self, scores: EmissionScores, weight: float) -> EmissionScores:
        """Return `scores`, which are those of the full model's mixtures, with the look-ahead times `weight`."""
        small_scores = create_gmm_scores(self.mixtures, get_frames(scores)[::FRAME_STRIDE])
        table = np.zeros((scores.frame_count + 1, len(self.mixtures)), np.float32)
        _run_backward_pass(small_scores, self.state_offsets, table)
        table *= weight * scores.scale
        return scores._replace(lookahead=LookaheadScores(table, self.state_of_emission))


@kernel
def _run_backward_pass(scores: EmissionScores, state_offsets: np.ndarray, beta: np.ndarray) -> None:
    """Fill `beta` with the backward Viterbi scores of the character loop, relative to each frame's best.

    scores: of the small model, for every FRAME_STRIDE-th frame.
    state_offsets: (characters + 1,) the first state of each character.
    beta: (frames + 1, states) output, whose last row must be 0.
    """
    for frame in range(len(beta) - 2, -1, -1):
        current_row, next_row = beta[frame], beta[frame + 1]
        exit_score = next_row[WHITESPACE]  # of the best path after the end of a character
        for state in state_offsets[:-1]:
            exit_score = max(exit_score, next_row[uint32(state)] - CHARACTER_COST)
        best_score = float32(-np.inf)
        for character in range(len(state_offsets) - 1):
            next_score, skip_score = exit_score, exit_score
            for state in range(state_offsets[character + 1] - 1, state_offsets[character] - 1, -1):
                loop_score = next_row[uint32(state)]
                score = get_emission_score(scores, state, frame // FRAME_STRIDE)
                score += max(loop_score, next_score, skip_score - SKIP_COST)
                current_row[uint32(state)] = score
                best_score = max(best_score, score)
                next_score, skip_score = loop_score, next_score
        for state in range(len(current_row)):
            current_row[state] -= best_score
