"""The attention of the paragraph readers: its normalization, and that it learns to visit each line and to stop."""

import numpy as np
import pytest

from hmmhtr.settings import Settings
from hmmhtr.training.network_batches import Example, stack_lines

torch = pytest.importorskip("torch")


def test_weight_of_a_row_is_the_probability_that_it_is_the_first_one_selected_below_the_previous_line():
    from hmmhtr.neural.paragraph_reader import select_first_row

    scores = torch.tensor([0.9, 0.9, 0.2, 0.5, 0.75]).logit().view(1, 5, 1)
    previous_weights = torch.tensor([0.0, 1, 0, 0, 0]).view(1, 5, 1)
    actual = select_first_row(scores, previous_weights).exp().flatten().tolist()
    assert actual == pytest.approx([0, 0, 0.2, 0.8 * 0.5, 0.8 * 0.5 * 0.75], abs=1e-4)


def draw_paragraph(symbol_ids, rng):
    """Each line is one symbol: a bar of 12 rows, with stripes whose period depends on the symbol."""
    bars = [np.tile(255 * (np.arange(18) % (2 * symbol_id - 2) == 0), (12, 1)) for symbol_id in symbol_ids]
    inks = [np.pad(bar, ((9,), (0,))).astype(np.uint8) for bar in bars]
    centers = 30 * np.arange(len(inks)) + 15
    shift = rng.integers(12)
    return Example(np.pad(np.vstack(inks), ((shift, 0), (0, 0))), np.array(symbol_ids)[:, None], centers + shift)


@pytest.mark.parametrize("network_type", ["attention", "van"])
def test_reader_learns_to_read_more_lines_than_it_was_trained_on_and_to_stop(network_type):
    from hmmhtr.neural.ctc_recognizer import CtcRecognizer
    from hmmhtr.neural.muon import MuonAdam
    from hmmhtr.neural.runtime import use_one_thread

    torch.manual_seed(0)
    reader, rng = CtcRecognizer(network_type, ["", " ", "a", "b"], Settings()), np.random.default_rng(0)
    optimizer = MuonAdam(reader.network, 0, ("encoder.output",))
    with use_one_thread():
        for step in range(90):
            examples = [draw_paragraph(symbol_ids, rng) for symbol_ids in rng.integers(2, 4, (4, 1 + step % 3))]
            reader.network.zero_grad()
            reader.network.compute_loss(reader.create_batch(examples)).backward()
            optimizer.apply_gradients(0.02 * (1 - step / 90))
        weights, texts = reader.compute_attention(draw_paragraph([2, 3, 3, 2, 3], rng).ink)
    assert texts == list("abbab")
    assert np.diff(weights[..., 0].argmax(axis=1)) * reader.network.block_size[0] == pytest.approx([30] * 4, abs=12)


def test_stacked_lines_lie_at_their_reported_centers():
    lines = [Example(np.pad(np.full((9, 50), 10 * number, np.uint8), 4 * number), [[number]]) for number in (1, 2, 3)]
    ink, transcripts, centers = stack_lines(lines, np.random.default_rng(0))
    assert transcripts == [[1], [2], [3]]
    assert ink[centers.astype(int)].max(axis=1).tolist() == [10, 20, 30]
