"""The parts of a hybrid's network: its file layout, its scores, its optimizer and its training windows."""

from itertools import groupby, product

import numpy as np
import pytest

from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.hybrid import NetworkOutput
from hmmhtr.training.frame_stream import NO_CHARACTER, FrameStream

torch = pytest.importorskip("torch")

# The arrays of a saved hybrid with 7 emission ids and 4 character models. Saved models depend on them.
RELEASED_SHAPES = {
    **{
        f"{layer}.{name}": shape if name == "weight" else shape[:1]
        for layer, shape in {
            "convolutions.0": (16, 1, 5, 5),
            "convolutions.2": (32, 16, 3, 3),
            "convolutions.4": (48, 32, 3, 3),
            "convolutions.6": (64, 48, 3, 3),
            "input_norm": (256,),
            "output_norm": (256,),
            "bottleneck": (192, 256),
            "emission_layer": (7, 64),
            "ctc_layer": (5, 256),
        }.items()
        for name in ("weight", "bias")
    },
    **{
        f"lstms.{layer}.{name}_l0{direction}": shape
        for layer, direction in product((0, 1), ("", "_reverse"))
        for name, shape in {"weight_ih": (512, 256), "weight_hh": (512, 128), "bias_ih": 512, "bias_hh": 512}.items()
    },
}


def test_saved_weights_keep_their_names_and_their_output():
    from hmmhtr.neural.hybrid_model import HybridNetwork

    rng = np.random.RandomState(0)  # its stream is frozen
    weights = {name: rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in RELEASED_SHAPES.items()}
    network = HybridNetwork(weights)
    output = network.compute_output(rng.randint(256, size=(32, 20)).astype(np.uint8))
    scores = output.bottleneck @ network.output_layer.T
    assert scores.shape == (20, 7)
    assert [*scores[[0, 10, 19], 3], output.ctc_scores[4, 1]] == pytest.approx(
        [0.22985, 0.42229, 0.46599, -1.59693], abs=1e-4
    )


def test_ctc_scores_equal_the_sum_over_all_paths_with_optional_margins():
    from hmmhtr.neural.hybrid_model import HybridNetwork

    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), 4)  # the blank, the space, and two letters
    transcripts = [np.array([WHITESPACE, *letters, WHITESPACE]) for letters in ([1], [1, 2], [1, WHITESPACE, 2])]
    expected = np.zeros(3)
    for margins, path in product(product((0, 1), repeat=2), product(range(4), repeat=4)):
        model_ids = [column - 1 for column, _ in groupby([margins[0], *path, margins[1]]) if column]
        expected += [(model_ids == list(ids)) * probabilities[range(4), path].prod() for ids in transcripts]
    output = NetworkOutput(np.zeros((0, 0)), np.log(probabilities).astype(np.float32))
    assert HybridNetwork({}).score_transcripts(output, transcripts) == pytest.approx(np.log(expected), abs=1e-4)


@pytest.mark.parametrize("shape", [(2, 8, 20), (2, 20, 8)])
def test_orthogonalization_approximates_the_singular_vectors(shape):
    from hmmhtr.neural.muon import orthogonalize_matrices

    matrices = torch.from_numpy(np.random.default_rng(0).normal(size=shape))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    singular_values = left.mT @ orthogonalize_matrices(matrices) @ right.mT
    assert torch.allclose(singular_values, torch.eye(8).double(), atol=0.35)


@pytest.fixture
def stream():
    """Return 60 words of 20 frames by two writers. A word's ink is bright or dark as its emission id is 1 or 0."""
    emission_ids = np.arange(1200) // 20 % 2
    marks = np.where(np.arange(1200) % 20, NO_CHARACTER, WHITESPACE)
    ink = np.repeat(255 * emission_ids[:, None], 32, axis=1).astype(np.uint8)
    return FrameStream(ink, emission_ids, marks, np.arange(1200) // 600)


def test_shuffling_keeps_words_whole_and_writers_apart(stream):
    order = stream.shuffle_words(np.random.default_rng(0))
    assert sorted(order) == list(range(1200)) != list(order)
    assert (np.diff(order.reshape(60, 20)) == 1).all()
    assert np.count_nonzero(np.diff(stream.writer_indices[order])) == 1


def test_a_window_distorts_its_ink_and_its_labels_together(stream):
    for seed in range(10):
        window = stream.sample_window(np.arange(1200), 1100, 240, np.random.default_rng(seed))
        is_bright = window.ink[:, 16] > window.ink[:, 16].max() / 2
        assert (is_bright == window.emission_ids).mean() > 0.97
        assert abs(len(window.characters) - np.count_nonzero(np.diff(window.emission_ids))) <= 1
