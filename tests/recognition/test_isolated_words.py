"""Ranking the entries of a closed list for an image."""

import numpy as np
import pytest
from helpers import render_line
from scipy.special import log_softmax

import hmmhtr
from hmmhtr import textbook
from hmmhtr.demo.sentences import OBJECT_NOUNS
from hmmhtr.formats.matrix_archives import write_npz
from hmmhtr.hmm.forced_alignment import force_align


def test_ranking_matches_forced_alignment_of_every_entry(recognizer):
    image, entries = render_line("old boat"), [*OBJECT_NOUNS, "old boat", "old coat", "old book"]
    emission_scores = recognizer.score_line(recognizer.preprocess(image))
    alignments = {entry: force_align(recognizer.optical_model, emission_scores, entry.split()) for entry in entries}
    scores = {entry: alignment.score for entry, alignment in alignments.items() if alignment}
    (reading,) = hmmhtr.rank(recognizer, [image], entries, top=3)
    assert [entry.text for entry in reading.alternatives] == sorted(scores, key=scores.get, reverse=True)[:3]
    assert reading.alternatives[0] == ("old boat", pytest.approx(scores["old boat"], abs=5))


def test_rank_command_reports_top_n_accuracy(run_command, model_path, write_file, tmp_path):
    for word, transcript in ("lamp", "lamp"), ("wheel", "wheel"), ("boat", "coat"), ("cake", "zzz"):
        write_file(f"words/{word}.png", render_line(word))
        write_file(f"words/{word}.gt.txt", transcript)
    lexicon_path = write_file("list", "\r\n".join(OBJECT_NOUNS))
    stdout = run_command("rank", model_path, "words", "--lexicon", lexicon_path, "-o", "words/r.tsv").stdout
    assert stdout == "top-1 50.00%, top-5 75.00%, top-10 75.00% (1 transcripts are not in the list)\n"
    assert len((tmp_path / "words/r.tsv").read_text("utf-8").splitlines()) == 41
    assert len(hmmhtr.read_corpus("words")) == 4


def test_rank_command_orders_entries_by_their_best_ctc_path(run_command, write_file, tmp_path):
    symbols, entries = ["<ctc>", "<space>", *"abc"], ["a", "ab", "abb", "ba", "cab", "cc", "a b"]
    scores = log_softmax(np.random.default_rng(0).normal([2, -9, 0, 0, 0], 1.5, (9, 5)), axis=1)
    write_npz(tmp_path / "scores.npz", [("word", scores)])
    write_file("symbols.txt", "\n".join(symbols))

    def score_entry(entry):
        hmm, columns = textbook.ctc_hmm([symbols.index(symbol.strip() or "<space>") for symbol in entry], 0)
        return textbook.viterbi(hmm, scores[:, columns])[0]

    expected = sorted(entries, key=score_entry, reverse=True)
    write_file("words.tsv", f"id\ttext\nword\t{expected[1]}\n")
    arguments = "rank", "scores.npz", "words.tsv", "--lexicon", write_file("list", "\n".join(entries))
    result = run_command(*arguments, "--symbols", "symbols.txt", "--top", 5)
    assert [row.split("\t")[3] for row in result.stdout.splitlines()[1:]] == expected[:5]
    assert "top-1 0.00%, top-5 100.00%" in result.stderr
    assert "--symbols" in run_command(*arguments, expect_error=True).stderr
