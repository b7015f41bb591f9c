"""The HTML report of `hmmhtr inspect`, and the training metadata that it shows."""

import numpy as np


def test_inspect_reports_every_character_model_from_the_model_file_alone(run_command, model_path, recognizer, tmp_path):
    alphabet, topology = recognizer.optical_model.alphabet, recognizer.optical_model.topology
    run_command("inspect", model_path, "-o", "model.html")
    assert (tmp_path / "model.html").read_text("utf-8").count("The states of") == len(alphabet) - 1

    character_durations = np.add.reduceat(recognizer.record.state_summaries.durations, topology.state_offsets)
    assert character_durations[alphabet.model_ids["m"]] > 1.5 * character_durations[alphabet.model_ids["i"]]
    mean_max_posteriors = recognizer.record.example_alignment.posteriors.max(axis=1).mean(axis=1)  # by iteration
    assert mean_max_posteriors[0] < mean_max_posteriors[-1]
