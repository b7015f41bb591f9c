"""Unsupervised writer adaptation during recognition."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from hmmhtr.data.lines import Line
from hmmhtr.decoding.tuning import run_trial
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.line_groups import partition_by_writer
from hmmhtr.recognition.writer_adaptation import group_by_writer
from hmmhtr.training import pipeline


def test_adaptation_ignores_transcripts_and_skips_a_single_line(recognizer, validation):
    unadapted_recognizer = recognizer.with_settings(adaptation=False)
    adapted_readings = recognizer.recognize_all(validation)
    assert adapted_readings == recognizer.recognize_all(replace(line, text=None) for line in validation)
    unadapted_score = sum(reading.score for reading in unadapted_recognizer.recognize_all(validation))
    assert sum(reading.score for reading in adapted_readings) != unadapted_score
    assert recognizer.recognize_all(validation[:1]) == [unadapted_recognizer.recognize(validation[0])]


def test_lines_without_a_writer_are_clustered_by_their_writers(recognizer, training):
    writers = sorted({line.writer for line in training})[:4]
    lines = [line for line in training if line.writer in writers]
    anonymous_lines = [recognizer.preprocess(replace(line, writer=None, page=None)) for line in lines]
    groups = group_by_writer(recognizer, anonymous_lines)
    assert len(groups) == len(writers)
    assert sum(max(Counter(lines[index].writer for index in group).values()) for group in groups) >= 0.9 * len(lines)


def test_tuning_decodes_with_the_adapted_models(recognizer, validation):
    lines = [recognizer.preprocess(line) for line in validation]
    examples = pipeline._build_adapted_examples(lines, Executor(), recognizer)
    trial = run_trial(recognizer, examples, Executor())
    readings = recognizer.with_settings(line_context=False).recognize_all(validation, words=False)
    expected_scores = sorted(reading.score for reading in readings)
    assert sorted(decoding.score for decoding in trial.decodings) == pytest.approx(expected_scores, abs=0.05)


def test_a_writers_groups_do_not_depend_on_the_order_of_numbered_lines():
    lines = [Line(f"p{page:02}-{number:02}", writer="w") for page in range(30) for number in range(10)]
    shuffled_lines = Random(0).sample(lines, len(lines))
    id_groups = [
        {frozenset(items[index].id for index in group) for group in partition_by_writer(items)}
        for items in (lines, shuffled_lines)
    ]
    assert id_groups[0] == id_groups[1]
    assert list(map(len, id_groups[0])) == [100] * 3


def test_protocol_names_only_the_adaptation_that_applies(recognizer):
    def describe_adaptation(*writers):
        lines = [Line(f"line{index}", text="a", writer=writer) for index, writer in enumerate(writers)]
        return recognizer.describe_protocol(inputs=lines).adaptation

    assert describe_adaptation(*"abc") == describe_adaptation(None, None) == "none"
    assert describe_adaptation(*"aaa").endswith("writer or page")
    assert describe_adaptation(None, None, None).endswith("in one style")
