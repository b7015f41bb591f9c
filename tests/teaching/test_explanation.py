"""`explain`: the error diagnosis and the per-frame search trace."""

import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import render_line
from PIL import ImageFilter

import hmmhtr
from hmmhtr import textbook
from hmmhtr.decoding.error_analysis import score_text
from hmmhtr.decoding.nbest import rerank_entries
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition import line_recognition
from hmmhtr.report.explain_report import render_explanation
from hmmhtr.teaching.explanation import explain_corpus_line
from hmmhtr.teaching.search_trace import trace_search
from hmmhtr.teaching.trellis import build_text_trellis

TEXT = "the old baker mends a boat"


@pytest.fixture(scope="module")
def classic_recognizer(demo):
    return hmmhtr.load(demo.directory / "model.hmmhtr")


@pytest.mark.parametrize(
    ("image_text", "transcript", "settings", "expected_cause"),
    [
        (TEXT, TEXT, {}, "read right"),
        (TEXT, "the old baker mends a böat", {}, "unknown character"),
        (TEXT, "the old baker mends a zebra", {}, "unknown word"),
        (TEXT, " ".join([TEXT] * 8), {}, "too long"),
        (TEXT, "the old baker mends a coat", {}, "optical score"),
        ("boat a mends baker", "boat a mends baker", {"lm_scale": 300, "max_active": 300}, "language model"),
        ("boat a mends baker", "boat a mends baker", {"beam": 2}, "pruned"),
    ],
)
def test_diagnosis_reports_the_cause_of_the_error(image_text, transcript, settings, expected_cause, classic_recognizer):
    explanation = classic_recognizer.with_settings(**settings).explain(render_line(image_text), transcript)
    assert explanation.verdict.cause == expected_cause
    assert f'data-cause="{expected_cause}"' in explanation.render_html()


def test_diagnosis_score_equals_the_search_score_for_an_oov_word(recognizer):
    explanation = recognizer.with_settings(beam=40).explain(render_line("the baker finds the hammer"))
    assert not recognizer.language_model.is_in_vocabulary(explanation.text)
    text_score = score_text(recognizer, explanation.scores, explanation.text)
    assert text_score.total == pytest.approx(explanation.decoding.score, abs=0.05)


def test_unknown_word_is_reported_with_its_optical_score(classic_recognizer):
    text = "the old baker mends a zebra"
    verdict = classic_recognizer.explain(render_line(text), text).verdict
    assert verdict.reference_score.optical_score > verdict.hypothesis_score.optical_score + 50
    assert verdict.reference_score.total == -math.inf


def test_search_trace_follows_the_best_path_letter_by_letter(classic_recognizer):
    explanation = classic_recognizer.explain(render_line(TEXT))
    summaries = list(trace_search(explanation.system, explanation.scores, TEXT))
    assert len(summaries) == explanation.scores.frame_count
    assert summaries[-1].word_ends[0].words == TEXT
    assert all(any(item.fits_transcript for item in summary.active) for summary in summaries)
    assert np.median([summary.reading_score for summary in summaries]) == 0
    assert any(summary.dropped for summary in summaries)
    listed_texts = {f"{item.label.words} {item.label.letters}".strip() for row in summaries for item in row.active}
    assert {TEXT[:length].strip() for length in range(1, len(TEXT) + 1)} <= listed_texts


def test_language_part_of_a_finished_hypothesis_is_its_scaled_cost_and_penalties(classic_recognizer):
    system = classic_recognizer.with_settings(beam=100, insertion_penalty=7)
    explanation = system.explain(render_line(TEXT))
    summaries = list(trace_search(system, explanation.scores))
    assert any(merge.loser.words != merge.winner.words for summary in summaries for merge in summary.merges)
    in_whitespace = ([item for item in summary.active if item.label.letters == "␣"] for summary in summaries)
    best, *others = max(in_whitespace, key=len)

    def compute_lm_score(text):
        return -system.settings.lm_scale * system.compute_lm_costs(text)[:-1].sum() - 7 * len(text.split())

    assert others
    for item in others:
        expected = compute_lm_score(item.label.words) - compute_lm_score(best.label.words)
        assert item.lm_score - best.lm_score == pytest.approx(expected, abs=0.11)


def test_trellis_cells_follow_the_textbook_recursions(classic_recognizer):
    image = render_line("a boat")
    scores = classic_recognizer.score_line(classic_recognizer.preprocess(image))
    trellis = build_text_trellis(classic_recognizer.optical_model, scores, ["a", "boat"])
    hmm, emission_ids, _ = classic_recognizer.hmm_of("a boat")
    emissions = classic_recognizer.log_likelihoods(classic_recognizer.frames_of(image))[:, emission_ids]
    alpha = textbook.forward(hmm, emissions)
    gamma = np.exp(alpha + textbook.backward(hmm, emissions) - textbook.log_likelihood(hmm, emissions))
    assert trellis.posteriors == pytest.approx(gamma, abs=0.002)
    assert [cell.state for cell in trellis.cells] == textbook.viterbi(hmm, emissions)[1]
    for frame, cell in enumerate(trellis.cells):
        viterbi, forward = np.array([np.add([x.viterbi, x.forward], x.transition) for x in cell.predecessors]).T
        assert cell.viterbi == pytest.approx(viterbi.max() + cell.emission, abs=0.03)
        assert cell.forward == pytest.approx(textbook.log_sum(forward) + cell.emission, abs=0.03)
        assert cell.forward == pytest.approx(alpha[frame, cell.state], abs=0.03)


def test_explanation_has_the_text_that_context_across_lines_has_chosen(recognizer, monkeypatch):
    def prefer_second_texts(_system, nbest_lists):
        return [rerank_entries(entries, 1.0 * (np.arange(len(entries)) == 1)) for entries in nbest_lists]

    monkeypatch.setattr(line_recognition, "rescore_paragraph", prefer_second_texts)
    image = render_line("my old tailor hides the quilt").filter(ImageFilter.GaussianBlur(2.5))
    corpus = hmmhtr.Corpus([hmmhtr.Line(f"p1-{number}", image) for number in (1, 2)])
    explanation = explain_corpus_line(recognizer, corpus, "p1-2", None, Executor(1))
    assert explanation.text == recognizer.recognize_all(corpus)[1].text != explanation.search_text
    assert replace(explanation, transcript=explanation.search_text).verdict.cause == "reranking"
    assert 'id="reranking"' in render_explanation(explanation)


def test_narrow_beam_is_reported_as_pruning_and_a_widened_one_is_announced(classic_recognizer, demo):
    lines, system = (
        hmmhtr.read_corpus(demo.directory / "data/unseen.tsv")[:30],
        classic_recognizer.with_settings(beam=0.3),
    )
    explanations = list(map(system.explain, lines))
    assert [item.text for item in explanations] == [reading.text for reading in system.recognize_all(lines)]
    incomplete = next(item for item in explanations if item.lattice is None)
    assert incomplete.verdict.cause == "pruned"
    assert 'id="widening"' in incomplete.render_html()


def test_closing_exercise_of_the_lab_shows_pruning(classic_recognizer, demo):
    lines = hmmhtr.read_corpus(demo.directory / "data/unseen.tsv")[:20]
    narrow_recognizer = classic_recognizer.with_settings(beam=2)
    causes = [
        (classic_recognizer.explain(line).verdict.cause, narrow_recognizer.explain(line).verdict.cause)
        for line in lines
    ]
    assert causes.count(("read right", "pruned")) >= 10
    for line, (_, cause) in zip(lines[:6], causes, strict=False):
        assert cause != "pruned" or "The search lost it at frame" in narrow_recognizer.explain(line).render_html()


def test_explain_command_selects_a_line_by_id_and_matches_recognize(
    run_command, model_path, recognizer, synthetic_directory, validation, tmp_path
):
    arguments = "explain", model_path, synthetic_directory / "val.tsv"
    stdout = run_command(*arguments, "--line", "val-003", "-o", "p.html").stdout
    assert stdout.strip() == recognizer.recognize_all(validation)[3].text
    assert "val-003" in (tmp_path / "p.html").read_text("utf-8")
    assert "val-000" in run_command(*arguments, "--line", "x", "-o", "q.html", expect_error=True).stderr
