"""End-to-end training on the synthetic corpus."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import render_line

import hmmhtr
from hmmhtr.execution.executor import Executor
from hmmhtr.settings import Settings
from hmmhtr.training import schedule
from hmmhtr.training.datasets import build_training_set, resolve_frame_rate

SMALL_MODEL_SETTINGS = {"preset": "classic", "states": 6, "gaussians": 2, "tune": []}


def test_strong_preset_generalizes_to_unseen_writers(recognizer, validation):
    assert hmmhtr.evaluate(validation, recognizer.recognize_all(validation)).cer < 0.02


def test_geometric_preset_generalizes_to_unseen_writers(training, validation):
    recognizer = hmmhtr.train(training, validation=validation, preset="geometric")
    assert hmmhtr.evaluate(validation, recognizer.recognize_all(validation)).cer < 0.06


def test_model_file_is_independent_of_the_thread_count(training, validation, tmp_path):
    for jobs in 1, 3:
        hmmhtr.train(training[:24], validation=validation[:3], distorted_lines=30, jobs=jobs).save(tmp_path / str(jobs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


def test_unalignable_line_is_skipped_with_a_warning(training, validation):
    unalignable_line = hmmhtr.Line("long", render_line("a"), "far too many letters for so short a line")
    with pytest.warns(UserWarning, match="long .*does not fit"):
        recognizer = hmmhtr.train([*training[:40], unalignable_line], validation=validation[:4], **SMALL_MODEL_SETTINGS)
    assert recognizer.record.line_count == 40


def test_character_with_one_or_no_aligned_occurrence_has_finite_parameters(training, validation):
    singleton_line = replace(training[0], text=training[0].text + "ß")
    unalignable_line = hmmhtr.Line("long", render_line("a"), "þ" * 99)
    lines = [singleton_line, unalignable_line, *training[1:30]]
    with pytest.warns(UserWarning, match="long"):
        optical_model = hmmhtr.train(lines, validation=validation[:4], distorted_lines=100, tune=[]).optical_model
    assert not optical_model.alphabet.find_unknown_symbols("ßþ")
    assert all(np.isfinite(values).all() for values in optical_model.mixtures.packed_gaussians)


def test_share_case_and_noise_tie_the_models_of_letter_cases_and_of_punctuation(training, validation):
    lines = [replace(line, text=line.text.capitalize() + ".;"[index % 2]) for index, line in enumerate(training[:30])]
    recognizer = hmmhtr.train(lines, validation=validation[:4], share_case=True, noise=True, **SMALL_MODEL_SETTINGS)
    alphabet = recognizer.optical_model.alphabet
    assert alphabet.encode_word("The.") == alphabet.encode_word("the;") != []


def test_strong_preset_recognizes_out_of_vocabulary_words(recognizer):
    oov_words = ["lantern", "pepper", "mirror", "needle", "saddle", "hammer"]
    assert not any(map(recognizer.language_model.contains_token, oov_words))
    recognizer = recognizer.with_settings(beam=20)  # it was tuned on lines without such words
    texts = {word: recognizer.recognize(render_line(f"the baker finds the {word}")).text for word in oov_words}
    assert sum(text.split()[-1] == word for word, text in texts.items()) >= len(oov_words) / 2


def test_frame_rate_rises_until_a_character_has_enough_frames(training):
    lines = hmmhtr.Corpus([replace(line, text=2 * line.text) for line in training[:20]])
    settings = Settings.from_preset()
    assert resolve_frame_rate(settings, training[:20], Executor()) == settings
    dataset = build_training_set(lines, resolve_frame_rate(settings, lines, Executor()), Executor())
    frame_count = sum(batch.frame_count for batch in dataset.batches)
    assert frame_count / len("".join(dataset.texts)) == pytest.approx(settings.min_frames_per_character, rel=0.15)
    assert resolve_frame_rate(Settings.from_preset(frames_per_stroke=4), lines, Executor()).frames_per_stroke == 4


def test_large_alphabet_without_spaces_trains_context_independent_characters(training, validation, monkeypatch):
    monkeypatch.setattr(schedule, "MAX_CONTEXT_COUNT", 100)
    texts = [line.text.replace(" ", "")[:20] for line in training[:50]]
    lines = [hmmhtr.Line(str(index), render_line(text), text) for index, text in enumerate(texts)]
    recognizer = hmmhtr.train(lines[:40], validation=lines[40:], distorted_lines=0)
    assert recognizer.optical_model.topology.emission_ids.shape[1] == 1
    assert {trial.language_model for trial in recognizer.record.tuning_trials} == {"character 8-gram"}
    assert hmmhtr.evaluate(lines[40:], recognizer.recognize_all(lines[40:])).cer < 0.05
    assert (recognizer.record.state_summaries.durations > 0).mean() > 0.95
