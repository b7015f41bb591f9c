"""The network of a hybrid HMM: from a normalized line to a score for each tied state at each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from hmmhtr.features.normalization import NORMALIZED_HEIGHT
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.hybrid import NetworkOutput, NetworkWeights
from hmmhtr.hmm.model import EmissionModel
from hmmhtr.neural.runtime import select_device, use_one_thread

FRAMES_PER_STEP = 3  # of the LSTM layers; a letter has about ten frames
HIDDEN_SIZE = 256  # both directions of an LSTM layer together
BOTTLENECK_SIZE = 64
DROPOUT_RATE = 0.125
MARGIN_FRAME_COUNT = 6  # blank columns on each side of a line, since training has no window that starts with one
# The output channels, the kernel size, and the strides along the line and across it.
CONVOLUTIONS = ((16, 5, (1, 2)), (32, 3, (FRAMES_PER_STEP, 2)), (48, 3, (1, 1)), (64, 3, (1, 2)))
OUTPUT_LAYERS = ("emission_layer", "ctc_layer")


class HybridModule(nn.Module):
    """Four convolutions, two bidirectional LSTM layers and a linear bottleneck. Its parameter names are file keys."""

    def __init__(self, emission_count: int, character_count: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        in_channels = 1
        for out_channels, kernel_size, strides in CONVOLUTIONS:
            convolution = nn.Conv2d(in_channels, out_channels, kernel_size, strides, kernel_size // 2)
            nn.init.kaiming_normal_(convolution.weight)
            self.convolutions.extend([convolution, nn.ReLU(inplace=True)])
            in_channels = out_channels
        self.convolutions.to(memory_format=torch.channels_last)
        self.input_norm = nn.LayerNorm(in_channels * NORMALIZED_HEIGHT // 8)
        self.lstms = nn.ModuleList(
            nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE // 2, batch_first=True, bidirectional=True) for _ in range(2)
        )
        self.output_norm = nn.LayerNorm(HIDDEN_SIZE)
        self.bottleneck = nn.Linear(HIDDEN_SIZE, FRAMES_PER_STEP * BOTTLENECK_SIZE)
        self.emission_layer = nn.Linear(BOTTLENECK_SIZE, emission_count)
        self.ctc_layer = nn.Linear(HIDDEN_SIZE, character_count + 1)  # with the blank

    def forward(self, ink: Tensor, dropout_rng: np.random.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Return the bottleneck (lines, frames, BOTTLENECK_SIZE) and the last LSTM layer (lines, steps, HIDDEN_SIZE).

        `ink` has the shape (lines, frames, rows), and values from 0 to 255.
        """

        def apply_dropout(values: Tensor) -> Tensor:
            """PyTorch's own dropout has one generator for all threads, so its masks would depend on their timing."""
            if dropout_rng is None:
                return values
            is_kept = dropout_rng.integers(256, size=values.shape, dtype=np.uint8) >= 256 * DROPOUT_RATE
            return values * torch.from_numpy(is_kept * np.float32(1 / (1 - DROPOUT_RATE))).to(values.device)

        images = (ink[:, None] / 255).contiguous(memory_format=torch.channels_last)
        hidden = self.input_norm(self.convolutions(images).permute(0, 2, 3, 1).flatten(2))
        hidden = self.lstms[0](apply_dropout(hidden))[0]
        hidden = hidden + self.lstms[1](apply_dropout(hidden))[0]
        hidden = apply_dropout(self.output_norm(hidden))
        return self.bottleneck(hidden).reshape(len(ink), -1, BOTTLENECK_SIZE), hidden

    def get_weights(self) -> NetworkWeights:
        return {name: np.array(tensor.cpu().numpy(), order="C") for name, tensor in self.state_dict().items()}

    @classmethod
    def from_weights(cls, weights: NetworkWeights) -> Self:
        with torch.random.fork_rng(devices=[]):
            module = cls(len(weights["emission_layer.bias"]), len(weights["ctc_layer.bias"]) - 1)
        module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return module.to(select_device())


@dataclass(frozen=True, eq=False)
class HybridNetwork:
    """A `StateNetwork`."""

    weights: NetworkWeights

    @classmethod
    def from_weights(cls, weights: NetworkWeights, model: EmissionModel) -> Self | None:
        """Return None unless `weights` have the names and shapes of a network for `model`."""
        with torch.random.fork_rng(devices=[]):
            parameters = HybridModule(model.topology.emission_count, len(model.alphabet)).state_dict()
        expected_shapes = {name: tuple(parameter.shape) for name, parameter in parameters.items()}
        return cls(weights) if {name: array.shape for name, array in weights.items()} == expected_shapes else None

    @cached_property
    def module(self) -> HybridModule:
        return HybridModule.from_weights(self.weights)

    @cached_property
    def output_layer(self) -> np.ndarray:
        """The biases are the last column, and `compute_output` appends a constant 1 for them."""
        return np.column_stack([self.weights["emission_layer.weight"], self.weights["emission_layer.bias"]])

    def compute_output(self, ink: np.ndarray) -> NetworkOutput:
        padded_ink = torch.from_numpy(np.pad(ink.T, ((MARGIN_FRAME_COUNT,), (0,))))
        with use_one_thread(), torch.no_grad():
            (bottleneck,), (hidden,) = self.module(padded_ink[None].to(select_device()))
            ctc_scores = self.module.ctc_layer(hidden).log_softmax(1).cpu().numpy()
        bottleneck = bottleneck[MARGIN_FRAME_COUNT:][: ink.shape[1]].cpu().numpy()
        return NetworkOutput(np.pad(bottleneck, ((0, 0), (0, 1)), constant_values=1), ctc_scores)

    def score_transcripts(self, output: NetworkOutput, transcripts: Sequence[np.ndarray]) -> np.ndarray:
        # The network may or may not output a space in a margin. An extra step at each end may supply it at no cost.
        margin = torch.full((1, output.ctc_scores.shape[1]), -torch.inf)
        margin[0, [0, WHITESPACE + 1]] = 0
        scores = torch.cat([margin, torch.from_numpy(output.ctc_scores), margin])
        with use_one_thread():
            losses = compute_ctc_losses(scores.expand(len(transcripts), -1, -1), transcripts)
        return -losses.double().numpy()


def compute_ctc_losses(scores: Tensor, transcripts: Sequence[np.ndarray], *, zero_infinity: bool = False) -> Tensor:
    """Return the loss of each of `transcripts` under its log probabilities in `scores` (lines, steps, 1 + ids)."""
    targets = torch.from_numpy(np.concatenate(transcripts) + 1).long().to(scores.device)  # 0 is the blank
    lengths = [scores.shape[1]] * len(scores), list(map(len, transcripts))
    return nn.functional.ctc_loss(
        scores.transpose(0, 1), targets, *lengths, reduction="none", zero_infinity=zero_infinity
    )
