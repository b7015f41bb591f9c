"""Tuning the search on validation lines."""

from dataclasses import replace

from helpers import render_line

import hmmhtr


def test_tuning_recovers_from_a_far_too_high_scale_and_keeps_max_active(recognizer, training):
    texts = [" ".join(line.text.split()[:3][::-1]) for line in training[:100]]  # in an improbable word order
    lines = [hmmhtr.Line(str(index), render_line(text), text) for index, text in enumerate(texts)]
    tuned = hmmhtr.tune(recognizer.with_settings(lm_scale=400, tune=["lm_scale"]), lines)
    assert tuned.record.tuning_trials[0].settings["lm_scale"] < 200  # the pilot precedes the logged trials
    assert tuned.record.tuning_trials[0].cer < 0.05
    assert tuned.settings.max_active == recognizer.settings.max_active


def test_beam_is_widened_only_if_transcripts_are_pruned(recognizer, validation):
    narrow = recognizer.with_settings(beam=2, tune=["beam"])
    assert hmmhtr.tune(narrow, validation).settings.beam > 2
    mislabelled = [replace(line, text="the old baker mends a boat") for line in validation]
    assert len(hmmhtr.tune(recognizer.with_settings(tune=["beam"]), mislabelled).record.tuning_trials) == 1
