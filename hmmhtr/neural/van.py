"""The vertical attention network of Coquenet, Chatelain and Paquet (2023), "End-to-end handwritten paragraph text
recognition using a vertical attention network".

The encoder has a tenth of the paper's weights. The attention sees the previous line's position, but not the decoder's
state, so all lines are decoded in one batch.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hmmhtr.hmm.ctc import LOG_PROBABILITY_FLOOR
from hmmhtr.neural.line_network import Batch, LineNetwork, build_output_layer, compute_ctc_loss
from hmmhtr.neural.paragraph_reader import (
    SPACE_ID,
    ParagraphReader,
    compute_end_logit,
    select_first_row,
    sum_rows_above,
)

CHANNEL_COUNT, ATTENTION_SIZE = 128, 64


class FullyConvolutionalNetwork(LineNetwork):
    """Strided convolutions, and then residual blocks of depthwise separable ones."""

    block_size = 8, 3

    def __init__(self, symbol_count: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            *_add_activation(nn.Conv2d(1, 24, (5, 7), (2, 3), (2, 3), bias=False)),
            *_add_activation(nn.Conv2d(24, 48, 3, (2, 1), 1, bias=False)),
            *_add_activation(nn.Conv2d(48, CHANNEL_COUNT, 3, (2, 1), 1, bias=False)),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(CHANNEL_COUNT, CHANNEL_COUNT, 3, padding=1, groups=CHANNEL_COUNT, bias=False),
                *_add_activation(nn.Conv2d(CHANNEL_COUNT, CHANNEL_COUNT, 1, bias=False)),
            )
            for _ in range(4)
        )
        self.output = build_output_layer(CHANNEL_COUNT, symbol_count)
        self.to(memory_format=torch.channels_last)

    def encode(self, images: Tensor) -> Tensor:
        """Map (images, rows, columns) to (images, channels, rows / 8, columns / 3)."""
        features = self.convolutions(images[:, None].contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            features = features + block(features)
        return features

    def forward(self, images: Tensor, lengths: Tensor) -> Tensor:
        """Read a single line, by the maximum of each column."""
        features = self.encode(images)
        frames = functional.max_pool2d(features, (features.shape[2], 1))[:, :, 0].mT
        return self.output(frames)


class VerticalAttentionNetwork(ParagraphReader):
    def __init__(self, symbol_count: int) -> None:
        super().__init__(FullyConvolutionalNetwork(symbol_count))
        self.key_layer = nn.Sequential(nn.LayerNorm(2 * CHANNEL_COUNT), nn.Linear(2 * CHANNEL_COUNT, ATTENTION_SIZE))
        self.location_layer = nn.Conv1d(2, ATTENTION_SIZE, 15, padding=7, padding_mode="replicate")
        self.hidden_layer = nn.Conv1d(ATTENTION_SIZE, ATTENTION_SIZE, 3, padding=1)
        self.score_layer, self.stop_layer = nn.Conv1d(ATTENTION_SIZE, 1, 1), nn.Linear(ATTENTION_SIZE, 1)
        self.decoder = nn.LSTM(CHANNEL_COUNT, CHANNEL_COUNT, batch_first=True)

    def compute_keys(self, features: Tensor) -> Tensor:
        """Describe each row by the maximum and the mean of its features."""
        return self.key_layer(torch.cat([features.max(3).values, features.mean(3)], 1).mT).mT

    def attend_to_next_line(self, keys: Tensor, previous_weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """Hybrid attention: a row's score depends on its content, and on its position relative to the previous line."""
        if previous_weights is None:
            location = [torch.zeros_like(keys[:, 0]), torch.ones_like(keys[:, 0])]
        else:
            location = [previous_weights[..., 0], sum_rows_above(previous_weights[..., 0])]
        hidden = self.hidden_layer((keys + self.location_layer(torch.stack(location, 1))).tanh()).relu()
        log_weights = select_first_row(self.score_layer(hidden).mT, previous_weights)
        remaining_rows = (hidden * location[1][:, None]).amax(2)
        return log_weights, self.stop_layer(remaining_rows)[:, 0] + compute_end_logit(log_weights)

    def decode_lines(self, lines: Tensor) -> Tensor:
        frames = lines.flatten(0, 1)
        return self.encoder.output(frames + self.decoder(frames)[0]).unflatten(0, lines.shape[:2])

    def compute_text_loss(self, scores: Tensor, batch: Batch) -> Tensor:
        """Return the CTC loss of each line against its own row of the transcript."""
        lengths = batch.lengths.repeat_interleave(scores.shape[1])
        return compute_ctc_loss(scores.flatten(0, 1), lengths, [row for rows in batch.transcripts for row in rows])

    def join_lines(self, scores: Tensor) -> Tensor:
        """Append a frame to each line in which a space is certain."""
        scores = functional.pad(scores, (0, 0, 0, 1), value=LOG_PROBABILITY_FLOOR)
        scores[:, -1, SPACE_ID] = 0
        return scores.flatten(0, 1)


def _add_activation(convolution: nn.Conv2d) -> tuple[nn.Module, ...]:
    return convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)
