"""Exporting the HMM of a text to hmmlearn and to `hmmhtr.textbook`."""

import pytest
from helpers import render_line

from hmmhtr import textbook
from hmmhtr.hmm.forward_backward import run_forward_backward
from hmmhtr.hmm.graph import build_training_graph


@pytest.mark.parametrize("text", ["boat", "a boat"])
def test_exported_hmms_reproduce_the_forward_log_likelihood(text, recognizer):
    frames, optical_model = recognizer.frames_of(render_line(text)), recognizer.optical_model
    graph = build_training_graph(optical_model.topology, optical_model.alphabet.encode_line(text.split())).graph
    expected = run_forward_backward(graph, optical_model.score_frames(frames)).log_likelihood
    hmm, emission_ids, _ = recognizer.hmm_of(text)
    assert recognizer.to_hmmlearn(text).score(frames) == pytest.approx(expected, abs=0.02)
    assert textbook.log_likelihood(hmm, recognizer.log_likelihoods(frames)[:, emission_ids]) == pytest.approx(expected)
