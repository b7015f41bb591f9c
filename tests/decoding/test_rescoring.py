"""N-best rescoring with an external KenLM model."""

import pytest

import hmmhtr
from hmmhtr.settings import Settings


def test_rescoring_favors_the_hypothesis_in_the_external_lm(run_command, recognizer, blurred_lines, write_file):
    pytest.importorskip("kenlm")
    line = next(line for line in blurred_lines if len(recognizer.recognize(line, nbest=2).alternatives) == 2)
    best, second_best = recognizer.recognize(line, nbest=2).alternatives
    lm_text = f"{second_best.text}\n" * 5000 + " ".join(reversed(best.text.split()))
    run_command("lm", write_file("text", lm_text), "-o", "external.arpa")

    (rescored,) = recognizer.with_settings(rescore_weight=1).recognize_all([line], rescore="external.arpa", nbest=100)
    scores = dict(rescored.alternatives)
    assert scores[second_best.text] - scores[best.text] > second_best.score - best.score + 10

    (unchanged,) = recognizer.with_settings(rescore_weight=0).recognize_all([line], rescore="external.arpa")
    assert (unchanged.text, unchanged.score) == (best.text, pytest.approx(best.score, abs=0.01))
    with pytest.raises(hmmhtr.InputError, match="not a KenLM"):
        recognizer.recognize_all([line], rescore="text")


def test_kenlm_is_built_for_the_default_character_order(run_command, write_file):
    kenlm = pytest.importorskip("kenlm")
    order = Settings.from_preset("strong").character_order
    run_command(
        "lm", write_file("text", "the old baker mends a boat"), "--unit", "char", "--order", order, "-o", "a.arpa"
    )
    assert kenlm.Model("a.arpa").order == order
