"""Two small CTC networks. Both read normalized lines, whose columns are frames."""

import numpy as np
import torch
from torch import Tensor, nn

from hmmhtr.neural.line_network import INITIAL_BLANK_BIAS, LineNetwork

SUBSAMPLING_FACTOR = LineNetwork.block_size[1]


class BidirectionalLstm(nn.Module):
    """An LSTM per direction. Reversing each line within its own length masks the padding without packed sequences."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.forward_lstm, self.backward_lstm = (nn.LSTM(input_size, hidden_size, batch_first=True) for _ in range(2))

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        frame_indices = torch.arange(frames.shape[1], device=frames.device)
        reversed_indices = ((lengths[:, None] - 1 - frame_indices) % frames.shape[1])[:, :, None]
        backward_outputs = self.backward_lstm(frames.take_along_dim(reversed_indices, 1))[0].take_along_dim(
            reversed_indices, 1
        )
        return torch.cat([self.forward_lstm(frames)[0], backward_outputs], 2)


class FrameNetwork(LineNetwork):
    learning_rate = 0.006
    mean: Tensor
    standard_deviation: Tensor

    def __init__(self, network_type: str, input_size: int, symbol_count: int) -> None:
        """`blstm`: one layer of 100 cells per direction, after Graves et al. (2009). `crnn`: Puigcerver (2017)."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_size))
        self.register_buffer("standard_deviation", torch.ones(input_size))
        self.convolutions = _build_convolutions() if network_type == "crnn" else None
        layer_sizes = (
            [(48 * (input_size // 8), 128), (256, 128)]
            if network_type == "crnn"
            else [(SUBSAMPLING_FACTOR * input_size, 100)]
        )
        self.layers = nn.ModuleList(BidirectionalLstm(*size) for size in layer_sizes)
        self.dropout, self.output = nn.Dropout(0.25), nn.Linear(2 * layer_sizes[-1][1], symbol_count)
        nn.init.constant_(self.output.bias[:1], INITIAL_BLANK_BIAS)

    def set_input_statistics(self, mean: np.ndarray, standard_deviation: np.ndarray) -> None:
        self.mean[:], self.standard_deviation[:] = torch.from_numpy(mean), torch.from_numpy(standard_deviation)

    def forward(self, images: Tensor, lengths: Tensor) -> Tensor:
        frames, lengths = (images.mT.contiguous() - self.mean) / self.standard_deviation, lengths.to(images.device)
        if self.convolutions:
            frames = self.convolutions(frames[:, None]).transpose(1, 2).flatten(2)
        else:
            frames = frames.reshape(len(frames), frames.shape[1] // SUBSAMPLING_FACTOR, -1)
        for layer in self.layers:
            frames = layer(self.dropout(frames), lengths)
        return self.output(self.dropout(frames)).log_softmax(2)


def _build_convolutions() -> nn.Sequential:
    blocks = [(1, 16, (1, 2)), (16, 32, (SUBSAMPLING_FACTOR, 2)), (32, 48, (1, 2))]
    return nn.Sequential(
        *(
            layer
            for in_channels, out_channels, pool_size in blocks
            for layer in (
                nn.Conv2d(in_channels, out_channels, 3, padding=1),
                nn.MaxPool2d(pool_size),
                nn.BatchNorm2d(out_channels),
                nn.ReLU(),
            )
        )
    ).to(memory_format=torch.channels_last)
