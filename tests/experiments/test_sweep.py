"""`hmmhtr sweep`: a grid search over settings."""

import shutil
from unittest.mock import Mock

import pytest
from helpers import FAST_TRAINING_OPTIONS

from hmmhtr.experiments import sweep


@pytest.fixture
def training_spy(monkeypatch):
    spy = Mock(wraps=sweep.train_optical_model)
    monkeypatch.setattr(sweep, "train_optical_model", spy)
    return spy


def test_sweep_reuses_optical_models_resumes_and_matches_run(run_command, synthetic_directory, training_spy, tmp_path):
    shutil.copytree(synthetic_directory, tmp_path / "data")
    manifest_rows = (synthetic_directory / "train.tsv").read_text().splitlines(keepends=True)
    (tmp_path / "data/train.tsv").write_text("".join(manifest_rows[:61]))
    arguments = "data/train.tsv", "--val", "data/val.tsv", *FAST_TRAINING_OPTIONS, "--set", "unit=word"
    vocabulary_axis, states_axis = ("--vary", "vocabulary=20,closed"), ("--vary", "states=5,6")
    table = run_command("sweep", *arguments, *vocabulary_axis, *states_axis, "-o", "out").stdout
    assert training_spy.call_count == 2
    rows = [line.split() for line in table.splitlines()[1:5]]
    assert [row[:2] for row in rows] == [[size, states] for size in ("20", "closed-vocabulary") for states in "56"]
    assert float(rows[0][2]) > float(rows[2][2]) + 10
    assert (tmp_path / "out/sweep.png").stat().st_size > 5000

    run_command("run", *arguments, "--set", "vocabulary=20", "-o", "run")
    sweep_readings = (tmp_path / "out/readings/vocabulary=20,states=6.tsv").read_bytes()
    assert (tmp_path / "run/readings/val.tsv").read_bytes() == sweep_readings

    shutil.rmtree(tmp_path / "out/models")
    assert run_command("sweep", *arguments, *vocabulary_axis, *states_axis, "-o", "out").stdout == table
    assert training_spy.call_count == 2
    shutil.copy(tmp_path / "data/images/train-001.png", tmp_path / "data/images/train-000.png")
    run_command("sweep", *arguments, *vocabulary_axis, "-o", "out", "--overwrite")
    assert training_spy.call_count == 3


@pytest.mark.parametrize(
    ("axis", "expected_message"), [("states", "name=value"), ("states=4,x", "cannot be"), ("x=1", "no setting")]
)
def test_invalid_grid_is_rejected_before_training(
    axis, expected_message, run_command, synthetic_directory, training_spy
):
    result = run_command("sweep", synthetic_directory / "train.tsv", "--vary", axis, "-o", "out", expect_error=True)
    assert expected_message in result.stderr
    training_spy.assert_not_called()
