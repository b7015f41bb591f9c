"""The two-dimensional LSTM layer (Graves, Fernández and Schmidhuber, 2007), without peephole connections.

A pixel has two predecessors: the one above it, and the one to its left. With its input x, and with the outputs h and
the cell states c of the predecessors:

    o, i, f_above, f_left = sigmoid(W [x, 1, h_above, h_left]), and g = tanh of the same form
    c = i g + (f_above c_above + f_left c_left) / max(1, f_above + f_left)
    h = o tanh(c)

The paper has no denominator, so its states can double with each diagonal until they overflow.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

FLIPPED_AXES = ((), (2,), (3,), (2, 3))  # of (images, channels, rows, columns): a scan starts from each corner
DIRECTION_COUNT, GATE_COUNT = len(FLIPPED_AXES), 5


class TwoDimensionalLstm(nn.Module):
    def __init__(self, input_size: int, cell_count: int) -> None:
        super().__init__()
        row_count = DIRECTION_COUNT * GATE_COUNT * cell_count
        input_weights = torch.randn(row_count, input_size) * 1.5 / input_size**0.5
        recurrent_weights = torch.randn(row_count, 2 * cell_count) * 0.5 / cell_count**0.5
        self.gate_weights = nn.Parameter(torch.cat([input_weights, torch.zeros(row_count, 1), recurrent_weights], 1))

    def forward(self, images: Tensor) -> Tensor:
        """Map (images, input_size, rows, columns) to (images, 4 * cell_count, rows, columns).

        Shifting row r to the right by r columns turns each diagonal into a column, which depends only on the previous
        one. The padding lacks the constant 1 too, so the states before the start of a row stay 0.
        """
        image_count, _, row_count, column_count = images.shape
        images = functional.pad(images, (0, 0, 0, 0, 0, 1), value=1)
        scans = torch.stack([images.flip(axes) for axes in FLIPPED_AXES])
        skewed = functional.pad(scans, (0, row_count)).flatten(3)[..., :-row_count].unflatten(3, (row_count, -1))
        diagonals = skewed.permute(4, 0, 2, 3, 1).flatten(3)
        outputs = _DiagonalScan.apply(diagonals, self.gate_weights.unflatten(0, (DIRECTION_COUNT, -1)), image_count)
        # Pixel (r, c) is row r of diagonal r + c.
        rows = torch.arange(row_count, device=images.device)[:, None]
        columns = torch.arange(column_count, device=images.device)
        scans = outputs.unflatten(3, (row_count, image_count))[rows + columns, :, :, rows].permute(2, 4, 3, 0, 1)
        return torch.cat([scan.flip(axes) for scan, axes in zip(scans, FLIPPED_AXES, strict=True)], 1)


class _DiagonalScan(torch.autograd.Function):
    """The recurrence, on tensors of shape (diagonals, directions, values, rows * images).

    One step computes a diagonal of all images in all directions. Recording so many small operations for automatic
    differentiation would cost more than the operations, so `backward` is backpropagation through time, written out.
    """

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, image_count: int) -> Tensor:
        diagonal_count, _, _, pixel_count = inputs.shape
        cell_count = weights.shape[1] // GATE_COUNT
        joined_inputs = inputs.new_empty(diagonal_count, DIRECTION_COUNT, weights.shape[2], pixel_count)
        gates = inputs.new_empty(diagonal_count, DIRECTION_COUNT, GATE_COUNT * cell_count, pixel_count)
        h, c = inputs.new_zeros(2, diagonal_count + 1, DIRECTION_COUNT, cell_count, image_count + pixel_count)
        for x, joined, z, sigmoids, o, i, f_above, f_left, g, h_above, h_left, h_new, c_above, c_left, c_new in zip(
            inputs, joined_inputs, gates, gates[:, :, :-cell_count], *gates.chunk(GATE_COUNT, 2),
            *_get_neighbors(h, image_count), *_get_neighbors(c, image_count), strict=True,
        ):  # fmt: skip
            torch.bmm(weights, torch.cat([x, h_above, h_left], 1, out=joined), out=z)
            sigmoids.sigmoid_()
            retained = (f_above * c_above).addcmul_(f_left, c_left).div_((f_above + f_left).clamp_(min=1))
            torch.addcmul(retained, i, g.tanh_(), out=c_new)
            torch.mul(o, c_new.tanh(), out=h_new)
        context.saved = joined_inputs, weights, gates, c, image_count
        return _get_neighbors(h, image_count)[2]

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        joined_inputs, weights, gates, c, image_count = context.saved
        cell_count = c.shape[2]
        gate_gradients, *factors = _compute_local_derivatives(gates, *_get_neighbors(c, image_count))
        dh, dc = c.new_zeros(2, *c.shape)  # of the loss with respect to h and c
        _get_neighbors(dh, image_count)[2].copy_(output_gradient)
        weight_gradient, joined_gradients = torch.zeros_like(weights), torch.empty_like(joined_inputs)
        input_gradients, *predecessor_gradients = joined_gradients.tensor_split([-2 * cell_count, -cell_count], 2)
        by_gate = gate_gradients.unflatten(2, (GATE_COUNT, cell_count))
        steps = zip(
            joined_inputs.mT, joined_gradients, *predecessor_gradients, gate_gradients, by_gate[:, :, 0],
            by_gate[:, :, 1:].transpose(1, 2), *factors, *_get_neighbors(dh, image_count),
            *_get_neighbors(dc, image_count), strict=True,
        )  # fmt: skip
        for (
            joined, d_joined, d_joined_above, d_joined_left, dz, dz_output, dz_others, h_by_c, c_by_above, c_by_left,
            dh_above, dh_left, dh_new, dc_above, dc_left, dc_new,
        ) in reversed(list(steps)):  # fmt: skip
            dc_new.addcmul_(dh_new, h_by_c)
            dc_above.addcmul_(dc_new, c_by_above)
            dc_left.addcmul_(dc_new, c_by_left)
            dz_output.mul_(dh_new)
            dz_others.mul_(dc_new)
            weight_gradient.baddbmm_(dz, joined)
            torch.bmm(weights.mT, dz, out=d_joined)
            dh_above.add_(d_joined_above)
            dh_left.add_(d_joined_left)
        return input_gradients, weight_gradient, None


def _get_neighbors(values: Tensor, image_count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return views of the value above each pixel, to its left, and at it. Diagonal 0 and row 0 are a border of 0."""
    return values[:-1, :, :, :-image_count], values[:-1, :, :, image_count:], values[1:, :, :, image_count:]


def _compute_local_derivatives(gates: Tensor, c_above: Tensor, c_left: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    """Return, for every pixel: the derivatives by the gates' arguments (of h for the output gate, and else of c), that
    of h by c, and those of c by c_above and by c_left."""
    o, i, f_above, f_left, g = gates.chunk(GATE_COUNT, 2)
    by_gates = torch.addcmul(gates, gates, gates, value=-1)  # the sigmoid's derivative
    by_o, by_i, by_f_above, by_f_left, by_g = by_gates.chunk(GATE_COUNT, 2)
    denominator, tanh_c = (f_above + f_left).clamp_(min=1), c.tanh()
    denominator_term = torch.addcmul(c, i, g, value=-1).mul_(denominator > 1)
    by_o.mul_(tanh_c)
    by_i.mul_(g)
    by_f_above.mul_(c_above - denominator_term).div_(denominator)
    by_f_left.mul_(c_left - denominator_term).div_(denominator)
    torch.addcmul(i, i * g, g, value=-1, out=by_g)
    return by_gates, torch.addcmul(o, o, tanh_c.square_(), value=-1), f_above / denominator, f_left / denominator
