"""Training and tuning a model, with text rules and external language models."""

from helpers import FAST_TRAINING_OPTIONS, get_texts_by_id

import hmmhtr
from hmmhtr.formats.delimited import format_tsv


def test_train_without_usable_lines_reports_the_skip_reasons(run_command, write_manifest, synthetic_directory):
    write_manifest("train.tsv", [], [("missing.png", "text")])
    result = run_command("train", "train.tsv", "--val", synthetic_directory / "val.tsv", "-o", "m", expect_error=True)
    assert "missing.png does not exist" in result.stderr


def test_tune_stores_an_external_language_model_in_the_model_file(
    run_command, evaluate_files, model_path, synthetic_directory, training, write_file
):
    validation_path = synthetic_directory / "val.tsv"
    write_file("a.txt", "\n".join(line.text for line in training[:90]))
    write_file("b.txt", "\n".join(line.text for line in training[90:]))
    run_command("lm", "a.txt", "b.txt", "--order", 2, "-o", "words.arpa.gz")
    assert "word 2-gram" in run_command("inspect", "words.arpa.gz").stdout
    result = run_command("tune", model_path, validation_path, "--lm", "words.arpa.gz", "-o", "tuned")
    assert "out-of-vocabulary" in result.stderr
    assert "word 2-gram" in run_command("inspect", "tuned").stdout
    run_command("recognize", "tuned", validation_path, "--fast", "-o", "hypotheses.tsv")
    assert evaluate_files(validation_path, "hypotheses.tsv")["cer"] < 0.03


def test_tune_corrects_an_excessive_lm_scale(recognizer, validation):
    untuned_recognizer = recognizer.with_settings(lm_scale=400, max_active=500, adaptation=False, tune=["lm_scale"])
    tuned_recognizer = hmmhtr.tune(untuned_recognizer, validation)
    untuned_cer = hmmhtr.evaluate(validation, untuned_recognizer.recognize_all(validation)).cer
    tuned_cer = hmmhtr.evaluate(validation, tuned_recognizer.recognize_all(validation)).cer
    assert tuned_cer < untuned_cer / 2


def test_language_model_with_mismatched_case_is_rejected(run_command, synthetic_directory, training, write_file):
    run_command("lm", write_file("upper.txt", "\n".join(line.text.upper() for line in training)), "-o", "upper.arpa")
    result = run_command("train", synthetic_directory / "val.tsv", "--lm", "upper.arpa", "-o", "m", expect_error=True)
    assert "does not fit" in result.stderr


def test_text_rules_are_stored_in_the_model_and_applied_in_scoring(run_command, write_manifest, training, write_file):
    extra_rows = [(training[0].image, f"{training[0].text} [?]"), (training[41].image, "# struck")]
    write_manifest("train.tsv", training[1:40], extra_rows)
    write_file("rules.toml", "replace = [['\\[\\?\\]', '']]\ndrop_lines = ['#']")
    run_command("train", "train.tsv", "--config", "rules.toml", "-o", "model", *FAST_TRAINING_OPTIONS)
    recognizer = hmmhtr.load("model")
    assert recognizer.optical_model.alphabet.find_unknown_symbols("a#[?") == ["#", "?", "["]
    write_file("hypotheses.tsv", "".join(format_tsv([("id", "text"), *get_texts_by_id(training[:40]).items()])))
    result = run_command("evaluate", "train.tsv", "hypotheses.tsv", "--model", "model")
    assert "CER 0.00%, WER 0.00% on 40 lines" in result.stdout
