"""Hybrid emissions (Bourlard and Morgan, 1994): a neural network scores the tied states of the GMM-HMM.

The score of emission id j at frame t is

    (1 - w) log b_j(o_t) + w NETWORK_SCALE (u_j . h_t)

where b_j is the state's mixture, w the network's weight, h_t its last hidden layer, and u_j a row of its output layer.
u_j . h_t is the scaled likelihood log P(j | image, t) - log P(j), plus a term that is equal for all j.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hmmhtr.hmm.emissions import EmissionScores, add_linear_scores
from hmmhtr.hmm.model import EmissionModel, FrameScorer

# A mixture's log likelihoods have about this many times the range of a network's. With both in one unit, the same
# beams, penalties and transition weights apply.
NETWORK_SCALE = 4.0

type NetworkWeights = dict[str, np.ndarray]


class NetworkOutput(NamedTuple):
    bottleneck: np.ndarray  # (frames, dimensions) h_t
    ctc_scores: np.ndarray  # (steps, 1 + character models) log probabilities, with the blank first


class StateNetwork(Protocol):
    """A network with one output for each emission id. `neural.hybrid_model` implements it."""

    @property
    def weights(self) -> NetworkWeights: ...

    @property
    def output_layer(self) -> np.ndarray:
        """The (emissions, dimensions) matrix whose rows are u_j."""

    def compute_output(self, ink: np.ndarray) -> NetworkOutput:
        """Run the network on the normalized line `ink`."""

    def score_transcripts(self, output: NetworkOutput, transcripts: Sequence[np.ndarray]) -> np.ndarray:
        """Return the CTC log probability of each of `transcripts`, which are results of `Alphabet.encode_line`."""


type NetworkReader = Callable[[NetworkWeights, EmissionModel], StateNetwork | None]  # None for wrong shapes


@dataclass(frozen=True, eq=False)
class HybridScorer:
    """The `FrameScorer` of the one line whose `output` it holds."""

    gmm_scorer: FrameScorer  # adapted or not
    network: StateNetwork
    output: NetworkOutput
    network_weight: float

    def score_frames(self, frames: np.ndarray) -> EmissionScores:
        scores = self.gmm_scorer.score_frames(frames)._replace(scale=1.0 - self.network_weight)
        inputs = self.network_weight * NETWORK_SCALE * self.output.bottleneck
        return add_linear_scores(scores, self.network.output_layer, inputs)
