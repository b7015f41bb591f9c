"""Reranking n-best lists, with a rescorer whose probabilities are a table."""

from types import SimpleNamespace

import numpy as np
import pytest

from hmmhtr.decoding.nbest import NbestEntry
from hmmhtr.decoding.second_pass import RescoringExample, rescore_nbest_lists, tune_rescoring
from hmmhtr.execution.executor import Executor

# The log probability of each text in the search's language model, and in the rescorer.
LOG_PROBABILITIES = {"a": (-2, -8), "b b": (-4, -2), "c": (-1, -1), "d": (-1, -1), "e": (0, 0)}


def create_rescorer(calls):
    def score_texts(texts, weights, previous_texts, next_text):
        calls.append((texts, list(previous_texts), next_text))
        first_pass_scores, scores = np.transpose([LOG_PROBABILITIES[text] for text in texts])
        return np.outer(1 - weights, first_pass_scores) + np.outer(weights, scores)

    return SimpleNamespace(name="table", max_candidate_count=3, beam=5, create_line_scorer=lambda _: score_texts)


def create_entries(**scores):
    return [NbestEntry(text.replace("_", " "), score, []) for text, score in scores.items()]


def test_scores_follow_the_formula_and_the_winner_becomes_the_context(recognizer):
    system, calls = recognizer.with_settings(lm_scale=10, rescore_weight=0.5, rescore_scale=2, rescore_penalty=3), []
    nbest_lists = [create_entries(a=0, b_b=-20, e=-51), [], create_entries(e=0), create_entries(c=0, d=-1)]
    first, second, *_ = rescore_nbest_lists(system, create_rescorer(calls), nbest_lists)
    # a: 0 + 10 (2 * -5 + 2) - 3 = -83.  b b: -20 + 10 (2 * -3 + 4) - 6 = -46.  e is outside the beam of 5 * 10.
    assert [(entry.text, entry.score) for entry in first] == [("b b", 0), ("a", -37), ("e", -51)]
    assert second == []
    assert calls == [(["a", "b b"], [], ""), (["c", "d"], ["b b", "e"], "")]


@pytest.mark.parametrize("reference", ["a", "b b"])
def test_tuning_finds_weights_that_select_the_reference_and_keeps_fixed_ones(recognizer, reference):
    system, rescorer = recognizer.with_settings(lm_scale=10, rescore_penalty=0), create_rescorer([])
    entries = create_entries(a=0, b_b=-30)
    tuned = tune_rescoring(system, rescorer, [[RescoringExample(entries, reference)]], Executor(1))
    assert rescore_nbest_lists(tuned, rescorer, [entries])[0][0].text == reference
    assert tuned.settings.rescore_penalty == 0
