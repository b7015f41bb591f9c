"""Warnings about transcription conventions, character coverage and overlap with the training data."""

import json

import hmmhtr
from hmmhtr.evaluation import diagnostics


def make_references(*texts, writer=None):
    return [hmmhtr.Line(f"line{index}", None, text, writer) for index, text in enumerate(texts)]


def test_punctuation_spacing_mismatch_suggests_the_convention(run_command, write_file):
    write_file("references.tsv", "id\ttext\n" + "".join(f"l{index}\tyes , he said .\n" for index in range(9)))
    write_file("hypotheses.tsv", "id\ttext\n" + "".join(f"l{index}\tyes, he said.\n" for index in range(9)))
    command = "evaluate", "references.tsv", "hypotheses.tsv"
    result = run_command(*command, "--json")
    assert json.loads(result.stdout)["wer"] == 0.8
    assert "--convention split-punctuation" in result.stderr
    assert "WER 0.00%" in run_command(*command, "--convention", "split-punctuation").stdout


def test_characters_that_occur_only_in_references_or_only_in_training_are_reported():
    evaluation = hmmhtr.evaluate(make_references(*["aþ b"] * 40), {}, missing_as_deleted=True)
    reference_only_warning, training_only_warning = diagnostics.check_character_coverage(evaluation, ["a. b"] * 40)
    assert "þ (U+00FE)" in reference_only_warning
    assert ". (U+002E)" in training_only_warning
    assert "ignore-punctuation" in training_only_warning


def test_overlap_with_training_data_is_counted():
    evaluation = hmmhtr.evaluate(
        make_references("one two three four five", "the same", "new", writer="w"), {}, missing_as_deleted=True
    )
    warnings = diagnostics.check_training_overlap(
        evaluation, make_references("the same", writer="w"), [["zero one two three", "four five six"]]
    )
    assert list(warnings) == [
        "1 of its 1 writers also wrote training lines.",
        "1 of its 3 lines also occur in the training transcripts.",
        "1 of its 3 lines also occur in the language-model text.",
    ]
