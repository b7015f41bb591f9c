"""What all networks have in common: padded batches of images in, and a CTC loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

INITIAL_BLANK_BIAS = 3.0  # most frames are blanks


class Batch(NamedTuple):
    images: Tensor  # (images, rows, columns), padded to multiples of the network's block size
    lengths: Tensor  # (images,) the output frames of each image without its padding, on the CPU
    transcripts: Sequence[Sequence[np.ndarray]] = ()  # the symbol ids of each row of each image
    line_centers: np.ndarray | None = None  # (images, lines) in pixels from the top, if they are known


class LineNetwork(nn.Module):
    """Its `forward(images, lengths)` returns log probabilities, (images, frames, symbols)."""

    block_size = 1, 3  # the rows and the columns of the input for one output position; a letter has about ten columns
    learning_rate = 0.01

    def compute_loss(self, batch: Batch) -> Tensor:
        return compute_ctc_loss(self(batch.images, batch.lengths), batch.lengths, [row for (row,) in batch.transcripts])

    def compute_scores(self, batch: Batch) -> list[Tensor]:
        """Return the (frames, symbols) log probabilities of each image."""
        padded_scores = self(batch.images, batch.lengths)
        return [scores[:length] for scores, length in zip(padded_scores, batch.lengths, strict=True)]


def build_output_layer(channel_count: int, symbol_count: int) -> nn.Sequential:
    """Map frames to log probabilities. The normalization makes it indifferent to how the rows were pooled."""
    layer = nn.Linear(channel_count, symbol_count)
    nn.init.constant_(layer.bias[:1], INITIAL_BLANK_BIAS)
    return nn.Sequential(nn.LayerNorm(channel_count), nn.Dropout(0.15), layer, nn.LogSoftmax(-1))


def compute_ctc_loss(scores: Tensor, lengths: Tensor, transcripts: Sequence[np.ndarray]) -> Tensor:
    """Return the loss per symbol. A transcript that is too long for its frames contributes nothing."""
    symbols = torch.from_numpy(np.concatenate(transcripts)).long().to(scores.device)
    symbol_counts = torch.tensor(list(map(len, transcripts)))
    loss = nn.functional.ctc_loss(
        scores.transpose(0, 1), symbols, lengths, symbol_counts, reduction="sum", zero_infinity=True
    )
    return loss / max(len(symbols), 1)
