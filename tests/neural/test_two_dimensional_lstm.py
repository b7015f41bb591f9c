"""The diagonal scan and its handwritten gradient, against a loop over pixels with automatic differentiation."""

import pytest

torch = pytest.importorskip("torch")


def scan_pixel_by_pixel(images, weights):
    """Return the outputs of the four scans of `images`, straight from the layer's equations."""
    image_count, _, row_count, column_count = images.shape
    zero = images.new_zeros(image_count, len(weights) // 20)
    directions = []
    for direction_weights, (row_step, column_step) in zip(
        weights.chunk(4), [(1, 1), (-1, 1), (1, -1), (-1, -1)], strict=True
    ):
        outputs, states = {}, {}
        for row in range(row_count)[::row_step]:
            for column in range(column_count)[::column_step]:
                above, left = (row - row_step, column), (row, column - column_step)
                inputs = images[:, :, row, column], 1 + zero[:, :1], outputs.get(above, zero), outputs.get(left, zero)
                *gates, cell_input = (torch.cat(inputs, 1) @ direction_weights.T).chunk(5, 1)
                output_gate, input_gate, forget_above, forget_left = map(torch.sigmoid, gates)
                retained = forget_above * states.get(above, zero) + forget_left * states.get(left, zero)
                states[row, column] = input_gate * cell_input.tanh() + retained / (forget_above + forget_left).clamp(1)
                outputs[row, column] = output_gate * states[row, column].tanh()
        pixels = torch.stack([outputs[position] for position in sorted(outputs)], 2)
        directions.append(pixels.unflatten(2, (row_count, column_count)))
    return torch.cat(directions, 1)


@pytest.mark.parametrize("shape", [(2, 3, 4, 7), (3, 2, 6, 3), (1, 3, 1, 5), (2, 1, 5, 1), (1, 2, 1, 1)])
def test_layer_equals_a_loop_over_pixels_in_values_and_gradients(shape):
    from hmmhtr.neural.two_dimensional_lstm import TwoDimensionalLstm

    torch.manual_seed(0)
    layer, images = TwoDimensionalLstm(shape[1], 3).double(), torch.randn(shape, dtype=float, requires_grad=True)
    torch.nn.init.normal_(layer.gate_weights)  # the biases too
    actual, expected = layer(images), scan_pixel_by_pixel(images, layer.gate_weights)
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-12)
    output_gradient = torch.randn_like(expected)
    actual_gradients, expected_gradients = (
        torch.autograd.grad(outputs, [images, layer.gate_weights], output_gradient) for outputs in (actual, expected)
    )
    torch.testing.assert_close(actual_gradients, expected_gradients, rtol=0, atol=1e-12)


def test_open_forget_gates_do_not_overflow_on_a_large_image():
    from hmmhtr.neural.two_dimensional_lstm import TwoDimensionalLstm

    layer = TwoDimensionalLstm(1, 1)
    torch.nn.init.constant_(layer.gate_weights, 3)
    layer(torch.ones(1, 1, 90, 90)).sum().backward()
    assert layer.gate_weights.grad.isfinite().all()
