"""A file is replaced only by the command that wrote it, from the same inputs, or with --overwrite."""

import stat

import pytest
from helpers import FAST_TRAINING_OPTIONS, render_line


@pytest.fixture
def manifest(training, write_file):
    rows = "".join(f"{line.image}\t{line.text}\n" for line in training[:20])
    return write_file("lines.tsv", f"image\ttext\n{rows}")


def read_tree(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def test_run_with_different_arguments_is_rejected_before_training(run_command, manifest, synthetic_directory, tmp_path):
    arguments = "run", manifest, *FAST_TRAINING_OPTIONS, "-o", "out"
    run_command(*arguments, "--test", synthetic_directory / "val.tsv")
    expected = read_tree(tmp_path / "out")
    (message,) = run_command(*arguments, expect_error=True).stderr.splitlines()
    assert "--overwrite" in message
    assert read_tree(tmp_path / "out") == expected
    run_command(*arguments, "--overwrite")
    assert expected.keys() - read_tree(tmp_path / "out").keys() == {"readings/test.tsv"}
    (tmp_path / "out/readings/test.tsv").write_text("weeks of work")
    assert "It is kept" in run_command(*arguments, "--overwrite").stderr
    assert (tmp_path / "out/readings/test.tsv").read_text() == "weeks of work"


def test_fewer_folds_leave_no_stale_fold(run_command, manifest, tmp_path):
    arguments = "run", manifest, *FAST_TRAINING_OPTIONS, "-o", "out", "--folds"
    run_command(*arguments, 3)
    run_command(*arguments, 2, expect_error=True)
    run_command(*arguments, 2, "--overwrite")
    assert sorted(path.name for path in tmp_path.glob("out/fold-*")) == ["fold-1", "fold-2"]


def test_another_sweep_leaves_no_stale_readings(run_command, manifest, tmp_path):
    arguments = "sweep", manifest, *FAST_TRAINING_OPTIONS, "-o", "out", "--vary"
    run_command(*arguments, "lm_scale=5,10")
    run_command(*arguments, "lm_scale=7", expect_error=True)
    run_command(*arguments, "lm_scale=7", "--overwrite")
    assert len(list(tmp_path.glob("out/readings/*.tsv"))) == 1


@pytest.mark.parametrize(
    ("command_name", "output", "existing_name"),
    [("recognize", "gt.tsv", "gt.tsv"), ("split", "out", "out/val.txt"), ("export", "out", "out/train.tsv")],
)
def test_file_not_in_the_output_log_is_not_overwritten(
    run_command, model_path, manifest, write_file, command_name, output, existing_name
):
    existing = write_file(existing_name, "id\ttext\nl1\tweeks of work\n")
    arguments = command_name, *([model_path] if command_name == "recognize" else []), manifest, "-o", output
    assert "--overwrite" in run_command(*arguments, expect_error=True).stderr
    assert "weeks of work" in existing.read_text()
    run_command(*arguments, "--overwrite")
    assert "weeks of work" not in existing.read_text()


def test_the_same_job_replaces_its_output_unless_it_or_an_input_changed(run_command, model_path, write_file, tmp_path):
    arguments, output = ("recognize", model_path, "scans", "-o", "out.tsv"), tmp_path / "out.tsv"
    write_file("scans/a.png", render_line("a boat"))
    run_command(*arguments)
    output.chmod(0o600)
    run_command(*arguments, "--jobs", 1)
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    write_file("scans/a.png", render_line("the baker"))
    assert "other inputs" in run_command(*arguments, expect_error=True).stderr
    run_command(*arguments, "--overwrite")
    output.write_text("id\ttext\na\ta correction\n")
    assert "modified" in run_command(*arguments, expect_error=True).stderr


def test_an_input_is_never_replaced(run_command, model_path, manifest):
    result = run_command("recognize", model_path, manifest, "-o", manifest, "--overwrite", expect_error=True)
    assert "is an input" in result.stderr
