"""Resuming interrupted training and recognition jobs from the checkpoint cache."""

from functools import partial

import pytest
from helpers import FAST_TRAINING_OPTIONS, render_line

import hmmhtr
from hmmhtr.execution import cache
from hmmhtr.recognition import batch, line_groups
from hmmhtr.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("empty_cache")


class InjectedError(Exception):
    pass


def fail_on_calls(*call_numbers):
    """Return a callback for `install_spy` that raises InjectedError on the calls in `call_numbers`."""

    def raise_if_selected(call_number):
        if call_number in call_numbers:
            raise InjectedError

    return raise_if_selected


def list_cache_entries():
    return list((cache.get_cache_directory() / "work").iterdir())


def test_interrupted_training_resumes_from_its_last_checkpoint(train_model, reference_model_bytes, install_spy):
    e_step_spy = install_spy(Trainer, "run_e_step", fail_on_calls(12, 20))
    for _ in range(2):
        with pytest.raises(InjectedError):
            train_model()
    assert train_model() == reference_model_bytes
    interrupted_call_count = e_step_spy.call_count

    # A completed job deletes its checkpoints, so this run repeats every E-step.
    assert train_model() == reference_model_bytes
    uninterrupted_call_count = e_step_spy.call_count - interrupted_call_count
    assert uninterrupted_call_count < interrupted_call_count < uninterrupted_call_count + 8


def test_changed_setting_or_image_invalidates_checkpoints(train_model, training, install_spy, write_file):
    lines = [
        hmmhtr.Line(line.id, str(write_file(f"{line.id}.png", line.image.read_bytes())), line.text)
        for line in training[:12]
    ]
    train_model = partial(train_model, distorted_lines=12)
    install_spy(Trainer, "run_e_step", fail_on_calls(20))
    with pytest.raises(InjectedError):
        train_model(lines)
    changed_setting_model = train_model(lines, variance_floor=0.3)
    entries_before_image_change = set(list_cache_entries())
    original_image_bytes = lines[0].image.read_bytes()
    render_line(lines[0].text, writer=30).save(lines[0].image)
    changed_image_model = train_model(lines)
    assert entries_before_image_change < set(list_cache_entries())

    cache.evict_to_size(0)
    assert train_model(lines) == changed_image_model
    lines[0].image.write_bytes(original_image_bytes)
    assert train_model(lines, variance_floor=0.3) == changed_setting_model


def test_deleting_or_corrupting_cache_entries_during_training_does_not_change_the_model(
    train_model, reference_model_bytes, install_spy
):
    def delete_or_corrupt_entries(call_number):
        if call_number % 7:
            return
        for path in list_cache_entries()[:: 1 + call_number % 3]:
            if call_number % 2:
                path.unlink()
            else:
                path.write_bytes(path.read_bytes()[::-1])

    install_spy(Trainer, "run_m_step", delete_or_corrupt_entries)
    assert train_model() == reference_model_bytes


def test_cache_respects_its_size_limit_and_can_be_cleared(run_command, synthetic_directory, monkeypatch, tmp_path):
    entry_directory = tmp_path / "cache/hmmhtr/work"
    monkeypatch.setenv("HMMHTR_CACHE_GB", "0.002")
    run_command("train", synthetic_directory / "train.tsv", *FAST_TRAINING_OPTIONS, "-o", "model")
    assert 0 < sum(path.stat().st_size for path in entry_directory.iterdir()) <= 2e6
    assert str(tmp_path / "cache") in run_command("cache", "--clear").stdout
    assert not list(entry_directory.iterdir())


def test_recognition_streams_results_and_resumes_after_the_last_completed_chunk(
    run_command, model_path, synthetic_directory, install_spy, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(line_groups, "CHUNK_SIZE", 6)
    arguments = "recognize", model_path, synthetic_directory / "val.tsv", "--fast", "--jobs", 1
    expected_output = run_command(*arguments).stdout
    chunk_spy = install_spy(batch, "recognize_lines", fail_on_calls(3, 4))
    with pytest.raises(InjectedError):
        run_command(*arguments)
    assert capsys.readouterr().out.splitlines() == expected_output.splitlines()[:13]  # the header and two chunks
    with pytest.raises(InjectedError):
        run_command(*arguments, "-o", "out.tsv")
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]

    previous_call_count = chunk_spy.call_count
    run_command(*arguments, "-o", "out.tsv")
    assert chunk_spy.call_count - previous_call_count == 2
    assert (tmp_path / "out.tsv").read_text("utf-8") == expected_output


def test_image_change_during_recognition_aborts_the_job_without_a_stale_checkpoint(
    run_command, model_path, validation, write_file, install_spy, monkeypatch
):
    monkeypatch.setattr(line_groups, "CHUNK_SIZE", 2)
    image_paths = [write_file(f"scans/{line.id}.png", line.image.read_bytes()) for line in validation[:4]]
    arguments = "recognize", model_path, "scans", "--fast"
    expected_output = run_command(*arguments).stdout

    def delete_first_image(call_number):
        if call_number == 1:
            image_paths[0].unlink()

    install_spy(batch, "preprocess_lines", delete_first_image)
    assert "changed during the job" in run_command(*arguments, expect_error=True).stderr
    image_paths[0].write_bytes(validation[0].image.read_bytes())
    assert run_command(*arguments).stdout == expected_output
