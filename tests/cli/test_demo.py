"""The demo command."""

import pytest

import hmmhtr

UNSEEN_WRITER_WER_COLUMN = 3
OOV_WER_COLUMN = 5


def parse_table(stdout):
    rows = stdout.split("\n\n")[0].splitlines()[2:]
    return {row[:32].strip(): [float(cell[:-1]) for cell in row[32:].split()] for row in rows}


def test_demo_ranks_the_three_decoders_of_the_blstm(demo):
    pytest.importorskip("torch")
    best_path, nearest_word, search = (
        row[UNSEEN_WRITER_WER_COLUMN] for name, row in parse_table(demo.stdout).items() if name.startswith("BLSTM")
    )
    assert 60 > best_path > nearest_word > search


def test_demo_has_paragraphs_of_three_to_eight_lines(demo):
    paragraphs = hmmhtr.read_corpus(demo.directory / "data/paragraphs/train")
    assert {len(paragraph.transcript_rows) for paragraph in paragraphs} == set(range(3, 9))


def test_demo_shows_that_a_lexicon_lowers_wer_and_that_oov_words_cause_errors(demo):
    error_rates = parse_table(demo.stdout)
    with_lexicon, without_lexicon = error_rates["lexicon inside the search"], error_rates["no lexicon"]
    assert with_lexicon[UNSEEN_WRITER_WER_COLUMN] < without_lexicon[UNSEEN_WRITER_WER_COLUMN]
    assert with_lexicon[OOV_WER_COLUMN] > 10
    assert (demo.directory / "report.html").read_text("utf-8").count("<img") > 5
