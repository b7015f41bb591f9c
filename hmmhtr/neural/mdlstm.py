"""The multi-dimensional LSTM recognizer of Graves and Schmidhuber (2008), "Offline handwriting recognition with
multidimensional recurrent neural networks".

After the first stage, its blocks are smaller than the paper's, since its images have a lower resolution. It adds
normalization layers, which shorten the training.
"""

from torch import Tensor, nn

from hmmhtr.neural.line_network import LineNetwork, build_output_layer
from hmmhtr.neural.two_dimensional_lstm import TwoDimensionalLstm

CHANNEL_COUNT = 4 * 48  # of the last stage, in all directions


class MdlstmNetwork(LineNetwork):
    """Three MDLSTM stages. A convolution whose stride equals its size is the paper's feed-forward layer on blocks."""

    block_size = 12, 3
    learning_rate = 0.02  # its layers are small, so its weights are large

    def __init__(self, symbol_count: int) -> None:
        super().__init__()
        self.stages = nn.Sequential(
            TwoDimensionalLstm(4 * 3, 4),
            *_build_feed_forward_layer(4 * 4, 20, block_height=3),
            TwoDimensionalLstm(20, 20),
            *_build_feed_forward_layer(4 * 20, 32, block_height=1),
            TwoDimensionalLstm(32, CHANNEL_COUNT // 4),
        )
        self.output = build_output_layer(CHANNEL_COUNT, symbol_count)

    def encode(self, images: Tensor) -> Tensor:
        """Map (images, rows, columns) to (images, channels, rows / 12, columns / 3)."""
        blocks = images.unflatten(2, (-1, 3)).unflatten(1, (-1, 4))  # (images, block row, 4, block column, 3)
        return self.stages(blocks.permute(0, 2, 4, 1, 3).flatten(1, 2))

    def forward(self, images: Tensor, lengths: Tensor) -> Tensor:
        return self.output(self.encode(images).sum(2).mT)


def _build_feed_forward_layer(input_size: int, output_size: int, block_height: int) -> tuple[nn.Module, ...]:
    layer = nn.Conv2d(input_size, output_size, (block_height, 1), (block_height, 1), bias=False)
    return layer, nn.BatchNorm2d(output_size), nn.Tanh()
