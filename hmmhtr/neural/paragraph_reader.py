"""What the two paragraph readers share: a loop that attends to one line in each step, and its losses.

Both papers normalize the attention scores with a softmax over the rows, and train for days on a GPU. Two changes let a
CPU train them in minutes. The attention is monotonic (Raffel et al., 2017), so a step only has to tell whether a row
is a line. And paragraphs that are synthesized from training lines supply targets for it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hmmhtr.neural.line_network import Batch

SPACE_ID = 1  # after the blank
EXCLUDED_SCORE = -30.0
MAX_TARGET_DISTANCE = 0.7  # in feature rows, between a line's center and the rows that are its attention target


class Attention(NamedTuple):
    log_weights: Tensor  # (images, lines, rows, columns); its columns are fewer than the features', down to one
    stop_logits: Tensor  # (images, lines + 1) of the event that no line remains before each step


def select_first_row(scores: Tensor, previous_weights: Tensor | None) -> Tensor:
    """Return, for each row, the log probability that it is the first selected row below the previous line.

    A row is selected with the probability sigmoid(score). All tensors are (images, rows, columns).
    """
    if previous_weights is not None:
        scores = scores.masked_fill(sum_rows_above(previous_weights) < 0.5, EXCLUDED_SCORE)
    return functional.logsigmoid(scores) + sum_rows_above(functional.logsigmoid(-scores))


def compute_end_logit(log_weights: Tensor) -> Tensor:
    """Return the logit of the probability that no row is selected, as the mean of each image's columns."""
    return -log_weights.exp().sum(1).mean(1).logit(1e-4)


def sum_rows_above(values: Tensor) -> Tensor:
    return values.cumsum(1) - values


class ParagraphReader(nn.Module):
    """`encoder` is a line network with `encode` and `output`. Subclasses implement the methods that have no body."""

    learning_rate = 0.01

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder, self.block_size = encoder, encoder.block_size

    def compute_keys(self, features: Tensor) -> Tensor:
        """Return the part of the attention network's input that is equal in all steps."""
        raise NotImplementedError

    def attend_to_next_line(self, keys: Tensor, previous_weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the log weights, (images, rows, columns), and the stop logit of each image."""
        raise NotImplementedError

    def decode_lines(self, lines: Tensor) -> Tensor:
        """Map (images, lines, frames, channels) to the log probabilities (images, lines, frames, symbols)."""
        raise NotImplementedError

    def compute_text_loss(self, scores: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError

    def join_lines(self, scores: Tensor) -> Tensor:
        """Map one image's (lines, frames, symbols) to the (frames, symbols) of its whole text."""
        raise NotImplementedError

    def forward(self, images: Tensor, line_count: int | None = None) -> tuple[Tensor, Attention]:
        """Read `line_count` lines; or, from a single image, at least one line and then until the reader stops."""
        features = self.encoder.encode(images)
        keys, log_weights, stop_logits = self.compute_keys(features), list[Tensor](), []
        while True:
            previous_weights = log_weights[-1].detach().exp() if log_weights else None
            next_log_weights, stop_logit = self.attend_to_next_line(keys, previous_weights)
            stop_logits.append(stop_logit)
            has_stopped = line_count is None and log_weights and stop_logit.item() > 0
            if has_stopped or len(log_weights) == (line_count or features.shape[2]):
                break
            log_weights.append(next_log_weights)
        attention = Attention(torch.stack(log_weights, 1), torch.stack(stop_logits, 1))
        weights = functional.interpolate(attention.log_weights.exp(), features.shape[2:], mode="bilinear")
        return self.decode_lines(torch.einsum("ilrf,icrf->ilfc", weights, features)), attention

    def compute_loss(self, batch: Batch) -> Tensor:
        """All images of `batch` have the same number of lines."""
        scores, (log_weights, stop_logits) = self(batch.images, len(batch.transcripts[0]))
        is_last_step = torch.zeros_like(stop_logits)
        is_last_step[:, -1] = 1
        loss = self.compute_text_loss(scores, batch)
        loss = loss + functional.binary_cross_entropy_with_logits(stop_logits, is_last_step)
        if batch.line_centers is None:
            return loss
        center_rows = log_weights.new_tensor(batch.line_centers)[:, :, None] / self.block_size[0] - 0.5
        distances = (torch.arange(log_weights.shape[2], device=center_rows.device) - center_rows).abs()
        is_target = distances[..., None] <= MAX_TARGET_DISTANCE
        return loss - log_weights.masked_fill(~is_target, -1e4).logsumexp(2).mean()

    def compute_scores(self, batch: Batch) -> list[Tensor]:
        return [self.join_lines(self(image[None])[0][0]) for image in batch.images]
