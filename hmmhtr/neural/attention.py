"""The paragraph reader of Bluche (2016), "Joint line segmentation and transcription for end-to-end handwritten
paragraph recognition".

The MDLSTM recognizer sums each column of its features. Here that sum is weighted, and an attention network computes new
weights for each line. Each column has its own weights, so a line may slope or curve.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hmmhtr.neural.line_network import Batch, compute_ctc_loss
from hmmhtr.neural.mdlstm import CHANNEL_COUNT, MdlstmNetwork
from hmmhtr.neural.paragraph_reader import (
    SPACE_ID,
    ParagraphReader,
    compute_end_logit,
    select_first_row,
    sum_rows_above,
)
from hmmhtr.neural.two_dimensional_lstm import TwoDimensionalLstm

FRAMES_PER_ATTENTION_COLUMN = 24  # about seven letters; the weights are interpolated between these columns
KEY_SIZE, ATTENTION_CELL_COUNT = 16, 8


class AttentionReader(ParagraphReader):
    def __init__(self, symbol_count: int) -> None:
        super().__init__(MdlstmNetwork(symbol_count))
        self.key_layer = nn.Sequential(nn.Conv2d(CHANNEL_COUNT, KEY_SIZE, 1), nn.ReLU())
        self.key_norm = nn.LayerNorm(KEY_SIZE)
        self.attention_network = TwoDimensionalLstm(KEY_SIZE + 2, ATTENTION_CELL_COUNT)
        self.score_layer = nn.Conv2d(4 * ATTENTION_CELL_COUNT, 1, 1)
        self.decoder = nn.LSTM(CHANNEL_COUNT, CHANNEL_COUNT // 2, batch_first=True, bidirectional=True)

    def compute_keys(self, features: Tensor) -> Tensor:
        size = features.shape[2], math.ceil(features.shape[3] / FRAMES_PER_ATTENTION_COLUMN)
        keys = functional.adaptive_avg_pool2d(self.key_layer(features), size)
        return self.key_norm(keys.movedim(1, 3)).movedim(3, 1)

    def attend_to_next_line(self, keys: Tensor, previous_weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """The paper runs a fixed number of steps. This reader stops when most of the weight passes the last row."""
        if previous_weights is None:
            location = [torch.zeros_like(keys[:, 0]), torch.ones_like(keys[:, 0])]
        else:
            location = [previous_weights, sum_rows_above(previous_weights)]
        hidden = self.attention_network(torch.cat([keys, 4 * torch.stack(location, 1) - 2], 1))
        log_weights = select_first_row(4 * self.score_layer(hidden)[:, 0], previous_weights)
        return log_weights, compute_end_logit(log_weights)

    def decode_lines(self, lines: Tensor) -> Tensor:
        """A bidirectional LSTM reads all lines as one sequence. Its skip connection keeps the encoder's training."""
        frames = lines.flatten(1, 2)
        return self.encoder.output(frames + self.decoder(frames)[0]).unflatten(1, lines.shape[1:3])

    def compute_text_loss(self, scores: Tensor, batch: Batch) -> Tensor:
        """Return the CTC loss of each whole paragraph, in which a line break is a space."""
        scores = scores.flatten(1, 2)
        transcripts = [np.concatenate([np.append(row, SPACE_ID) for row in rows]) for rows in batch.transcripts]
        return compute_ctc_loss(scores, torch.full_like(batch.lengths, scores.shape[1]), transcripts)

    def join_lines(self, scores: Tensor) -> Tensor:
        return scores.flatten(0, 1)
