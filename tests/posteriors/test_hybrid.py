"""Hybrid decoding: exported frames, state alignments and priors, and `decode` on state posteriors."""

import kaldiio
import numpy as np
from scipy.special import log_softmax

from hmmhtr.formats.matrix_archives import write_npz


def test_hybrid_decoding_of_gmm_posteriors_matches_gmm_accuracy(
    run_command, evaluate_files, model_path, recognizer, synthetic_directory, validation, tmp_path
):
    validation_path = synthetic_directory / "val.tsv"
    run_command(
        "export", synthetic_directory / "train.tsv", "--val", validation_path, "--model", model_path, "-o", "out"
    )
    frames, states = np.load(tmp_path / "out/val_frames.npz"), np.load(tmp_path / "out/val_states.npz")
    for name, npz_arrays in ("frames", frames), ("states", states):
        ark_arrays = dict(kaldiio.load_ark(str(tmp_path / f"out/val_{name}.ark")))
        assert all(np.array_equal(ark_arrays[line.id], npz_arrays[line.id]) for line in validation)
    log_likelihoods = {line_id: recognizer.log_likelihoods(matrix) for line_id, matrix in frames.items()}
    frame_accuracies = [
        (scores.argmax(axis=1) == states[line_id]).mean() for line_id, scores in log_likelihoods.items()
    ]
    assert np.mean(frame_accuracies) > 0.5

    log_priors = np.log(np.loadtxt(tmp_path / "out/priors.txt"))
    log_posteriors = {
        line_id: log_softmax(scores / 3 + log_priors, axis=1) for line_id, scores in log_likelihoods.items()
    }
    write_npz(tmp_path / "net.npz", log_posteriors.items())
    run_command("decode", "net.npz", "--model", model_path, "--priors", "out/priors.txt", "-o", "hypotheses.tsv")
    assert evaluate_files(validation_path, "hypotheses.tsv")["cer"] < 0.02
