"""Keyword spotting: the search command, its index cache and hit scores."""

import csv
import io
import json
import os
import re
from itertools import starmap

import numpy as np
import pytest
from helpers import render_line
from PIL import Image, ImageFilter

import hmmhtr
from hmmhtr.data.results import TextSample
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_lines
from hmmhtr.spotting import index_builder
from hmmhtr.spotting.index_file import ModelVocabulary, write_index


def render_column(texts):
    page = Image.new("L", (1000, 1200), 245)
    for line_index, text in enumerate(texts):
        mask = render_line(text).point(lambda gray: 245 - gray)
        page.paste(0, (100, 150 + 75 * line_index - mask.height // 2), mask)
    return page


def parse_tsv(content):
    return list(csv.DictReader(io.StringIO(content), delimiter="\t", quoting=csv.QUOTE_NONE))


def test_search_finds_words_and_phrases_and_caches_the_index(
    run_command, model_path, write_file, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    texts = ["the monk mends a boat", "our poet finds my barrel", "the poet keeps a boat", "a baker sells the cake"]
    write_file("pages/p.png", render_column(texts))
    write_file("pages/corrupt.png", "no image")
    write_file("queries", "\ufeffBOAT\r\n\r\npoet keeps\r\nbarrel\r\n?\r\n")
    command = "search", model_path, "pages"
    assert "corrupt" in run_command(*command, "--queries", "queries", "-o", "hits.tsv").stderr
    hits = parse_tsv((tmp_path / "hits.tsv").read_text("utf-8"))
    assert {(hit["query"], hit["id"]) for hit in hits if float(hit["score"]) > 0.3} == {
        ("BOAT", "p/line1"),
        ("BOAT", "p/line3"),
        ("poet keeps", "p/line3"),
        ("barrel", "p/line2"),
    }
    assert int(hits[0]["left"]) > 400
    assert (tmp_path / "hits.tsv.html").read_text("utf-8").count("<img") == len(hits)

    write_count = 0

    def count_and_write_index(*args, **kwargs):
        nonlocal write_count
        write_count += 1
        return write_index(*args, **kwargs)

    monkeypatch.setattr(index_builder, "write_index", count_and_write_index)
    assert parse_tsv(run_command(*command, "--query", "cake").stdout)[0]["id"] == "p/line4"
    assert write_count == 0
    os.utime(write_file("pages/p.png", render_column(texts[::-1])))
    assert parse_tsv(run_command(*command, "--query", "cake").stdout)[0]["id"] == "p/line1"
    result = run_command(*command, "--query", "a", "--index", "hits.tsv", expect_error=True)
    assert "not an hmmhtr index" in result.stderr


def create_sample(text, probability):
    """Each character is 10 pixels wide."""
    boxes = [(10 * word.start(), 0, 10 * word.end(), 9) for word in re.finditer(r"\S+", text)]
    return TextSample(text, probability, np.array(boxes))


@pytest.fixture
def index(tmp_path):
    posteriors = {"l'Homme est là": 0.6, "la pomme est là": 0.3, "la pomme, la pomme": 0.095, "homme dux": 0.005}
    reading = hmmhtr.Reading("a", "l'Homme est là", samples=tuple(starmap(create_sample, posteriors.items())))
    vocabulary = ModelVocabulary(set("".join(posteriors)), " ".join(posteriors).split())
    write_index(tmp_path / "index", "", vocabulary, [reading], [])
    return hmmhtr.Index(tmp_path / "index")


def test_hit_score_is_the_total_posterior_of_the_hypotheses_that_contain_the_query(index):
    expected_scores = {"pomme": 0.395, "homme": 0.605, "pomme est": 0.3, "EST la\u0300": 0.9, "l'homme": 0.6}
    for query, expected_score in expected_scores.items():
        assert index.search(query)[0].score == pytest.approx(expected_score, abs=0.01)
    assert index.search("homme", match_case=True) == index.search("est pomme") == index.search("zebra") == []
    assert json.dumps(index.search("'; DROP TABLE terms")) == "[]"


def test_improbable_hits_are_returned_only_on_request(index):
    for query in "pommes", "dux":
        assert index.search(query) == []
        assert 0 < index.search(query, min_score=0)[0].score < 0.01


@pytest.mark.parametrize(
    ("query", "expected_columns"), [("dux", (60, 90)), ("pomme", (30, 80)), ("pomme la", (30, 120)), ("est", (80, 110))]
)
def test_box_is_that_of_the_most_probable_text_with_the_query(query, expected_columns, index):
    assert index.search(query, min_score=0)[0].box[::2] == expected_columns


def test_index_says_why_the_model_cannot_find_a_query(index):
    assert index.describe_limitation("HOMME est") is None
    assert "alphabet lacks 'P'" in index.describe_limitation("Pomme", match_case=True)
    assert "alphabet lacks 'z'" in index.describe_limitation("poze")
    assert "lexicon lacks 'pate'" in index.describe_limitation("la pate")


def test_every_sampled_word_is_boxed_where_its_own_alignment_puts_it(recognizer):
    image = render_line("my old tailor hides the quilt").filter(ImageFilter.GaussianBlur(2.5))
    options = RecognitionOptions(sample_count=1000)
    (page,) = recognize_lines(recognizer, [recognizer.preprocess(image)], options, Executor(1))
    samples = page.readings[0].samples
    assert len(samples) > 1
    for sample in samples[:10]:
        expected_boxes = np.array([word.box for word in recognizer.align(image, sample.text).words])
        assert np.abs(sample.boxes - expected_boxes)[:, ::2].max() < 30
