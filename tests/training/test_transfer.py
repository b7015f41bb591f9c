"""Training from another model, and self-training on unlabeled lines."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import FAST_TRAINING_OPTIONS, render_line
from PIL import ImageFilter

import hmmhtr
from hmmhtr.data.lines import Corpus
from hmmhtr.training.splits import Splits, separate_splits

FAST_SETTINGS = {"distorted_lines": 0, "mmi_passes": 0, "tune": []}
SMALL_MODEL_SETTINGS = {"preset": "classic", "states": 8, "gaussians": 4, "unit": "char", "tune": []}


def compute_cer(recognizer, lines):
    return hmmhtr.evaluate(lines, recognizer.fast().recognize_all(lines, words=False)).cer


def test_initial_model_beats_both_itself_and_training_from_scratch(recognizer, training):
    lines = [
        hmmhtr.Line(line.id, render_line(line.text, writer=50).filter(ImageFilter.GaussianBlur(2.3)), line.text)
        for line in training[:30]
    ]
    transferred = hmmhtr.train(lines[:6], validation=lines[6:9], init=recognizer, **FAST_SETTINGS)
    from_scratch = hmmhtr.train(lines[:6], validation=lines[6:9], **FAST_SETTINGS)
    assert (
        compute_cer(transferred, lines[9:])
        < min(compute_cer(system, lines[9:]) for system in (recognizer, from_scratch)) / 2
    )


def test_run_learns_a_new_character_and_records_the_initial_model(run_command, model_path, training, write_file):
    for index, line in enumerate(training[:24]):
        name = f"{'train' if index < 20 else 'val'}/page1-{index}"
        write_file(f"{name}.png", line.image.read_bytes())
        write_file(f"{name}.gt.txt", line.text.replace("t", "þ"))
    run_command("run", "train", "--val", "val", "--init", model_path, "--set", "distorted_lines=0", "--out", "out")
    results = json.loads(Path("out/results.json").read_text())["val"]
    assert results["cer"] < 0.03
    assert "from a model of 180 other transcribed lines" in results["protocol"]["adaptation"]
    assert "with context across lines</b>" in Path("out/report.html").read_text("utf-8")
    assert hmmhtr.load("out/model.hmmhtr").record.initial_line_count == 180


def test_run_reports_evaluation_lines_that_the_initial_model_was_trained_on(
    run_command, model_path, training, write_file
):
    for name, lines in ("train.tsv", training[:8]), ("val.tsv", training[8:12]):
        write_file(name, "".join(f"{line.image}\t{line.text}\n" for line in lines))
    arguments = "--val", "val.tsv", "--init", model_path, "--set", "distorted_lines=0", "--set", "tune="
    assert "the initial model lists all their 3-grams" in run_command("run", "train.tsv", *arguments, "-o", "o").stderr


def test_initial_model_refuses_other_features_and_another_script(recognizer, training, validation):
    with pytest.raises(hmmhtr.InputError, match="the initial model has features='gradient'"):
        hmmhtr.train(training, init=recognizer, features="grid")
    greek_lines = [replace(line, text="αβγ δεζ") for line in training[:4]]
    with pytest.raises(hmmhtr.InputError, match="lacks 100% of the characters"):
        hmmhtr.train(greek_lines, validation=validation[:2], init=recognizer)


def test_self_training_lowers_the_cer_and_ignores_the_transcripts_of_unlabeled_lines(training, validation):
    unlabeled = [replace(line, text="xxx xxx") for line in training[14:100]]
    supervised = hmmhtr.train(training[:14], validation=validation[:12], **SMALL_MODEL_SETTINGS)
    self_trained = hmmhtr.train(training[:14], validation=validation[:12], unlabeled=unlabeled, **SMALL_MODEL_SETTINGS)
    assert compute_cer(self_trained, training[100:160]) < 0.85 * compute_cer(supervised, training[100:160])
    assert self_trained.record.self_training_line_count > 40
    assert self_trained.record.word_counts == supervised.record.word_counts
    assert self_trained.language_model.ngrams.ngram_counts == supervised.language_model.ngrams.ngram_counts


def test_unlabeled_lines_exclude_copies_of_training_and_evaluation_lines(training):
    copies = [hmmhtr.Line(f"copy {index}", line.image) for index, line in enumerate(training[:9])]
    splits = separate_splits(Splits(training[:3], training[3:5], training[5:7], Corpus(copies)), seed=0)
    assert [line.id for line in splits.unlabeled] == ["copy 7", "copy 8"]


def test_unlabeled_option_refuses_the_validation_lines(run_command, synthetic_directory):
    training, validation = synthetic_directory / "train.tsv", synthetic_directory / "val.tsv"
    arguments = "train", training, "--val", validation, "--unlabeled", validation, "-o", "m", *FAST_TRAINING_OPTIONS
    assert "no line that is not a training or evaluation line" in run_command(*arguments, expect_error=True).stderr
