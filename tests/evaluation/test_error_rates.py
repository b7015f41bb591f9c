"""Character and word error rates, and their breakdown by edit type, writer and vocabulary."""

import json

import jiwer
import numpy as np
import pytest

import hmmhtr
from hmmhtr.evaluation.breakdown import compute_breakdown


def make_references(*texts):
    return [hmmhtr.Line(f"line{index}", None, text) for index, text in enumerate(texts)]


def sample_texts(rng, text_count):
    return [" ".join(rng.choice(["a", "ab", "ba", "é"], rng.integers(1, 9))) for _ in range(text_count)]


def test_error_rate_is_total_edits_over_total_reference_length():
    evaluation = hmmhtr.evaluate(
        make_references("a cat", "x", "lost line", ""),
        {"line0": "a cut", "line1": "y z", "line3": "uh"},
        missing_as_deleted=True,
    )
    assert evaluation.cer == (1 + 3 + 9 + 2) / (5 + 1 + 9)
    assert evaluation.wer == (1 + 2 + 2 + 1) / (2 + 1 + 2)
    assert evaluation.missing == ["line2"]


def test_text_is_compared_in_nfc_and_a_combining_mark_counts_as_one_character():
    assert hmmhtr.evaluate(make_references("café"), {"line0": " cafe\u0301 "}).cer == 0
    assert hmmhtr.evaluate(make_references("q\u0365l"), {"line0": "ql"}).cer == 1 / 3


def test_hypotheses_that_match_no_reference_id_are_rejected():
    with pytest.raises(hmmhtr.InputError, match="ids look like"):
        hmmhtr.evaluate(make_references("a"), {"other": "a"})


def test_error_rates_and_edit_counts_match_jiwer():
    rng = np.random.default_rng(0)
    references = sample_texts(rng, 300)
    hypotheses = sample_texts(rng, 300)
    evaluation = hmmhtr.evaluate(
        make_references(*references), {f"line{index}": text for index, text in enumerate(hypotheses)}
    )
    word_output = jiwer.process_words(references, hypotheses)
    character_output = jiwer.process_characters(references, hypotheses)
    assert (evaluation.cer, evaluation.wer) == (character_output.cer, word_output.wer)
    for unit, expected in ("word", word_output), ("character", character_output):
        edit_counts = compute_breakdown(evaluation).to_dict()[f"{unit}_edits"]
        assert edit_counts == {edit_type: getattr(expected, edit_type) for edit_type in edit_counts}


def test_breakdown_reports_confusions_writer_rates_and_oov_accuracy(run_command, write_file):
    write_file("references.tsv", "id\ttext\twriter\nl1\tthe cat sat\tA\nl2\t2 odd dogs\tB\n")
    write_file("hypotheses.tsv", "id\ttext\nl1\tthe cot sot\nl2\t2 odd dogs\n")
    write_file("words.txt", "the\ncat\ndogs\n")
    command = "evaluate", "references.tsv", "hypotheses.tsv"
    metrics = json.loads(run_command(*command, "--json", "--lexicon", "words.txt").stdout)
    assert metrics["character_confusions"] == [["a", "o", 2]]
    assert {writer: rates["cer"] for writer, rates in metrics["writers"].items()} == {"A": 2 / 11, "B": 0}
    assert metrics["known_words"] == metrics["unknown_words"] == {"words": 3, "correct": 2}
    assert ["'cat'", "'cot'", "1"] in map(str.split, run_command(*command, "--details").stdout.splitlines())
