"""The reports, the comparison and the hits in two browsers."""

import contextlib
import datetime
import json
import sys

import pytest
from helpers import FAST_TRAINING_OPTIONS, render_page
from selenium.webdriver.support.select import Select

from hmmhtr import cli

TEXTS_TO_ESCAPE = ["<script>alert(1)</script>", "=1+1", "50% & #1_a", '"><img src=x onerror=alert(1)>']


@pytest.fixture(scope="module")
def directory(demo, training, tmp_path_factory):
    """Return a directory with the pages of several commands."""
    directory = tmp_path_factory.mktemp("pages")

    def write_manifest(name, lines, texts):
        rows = (f"{line.image}\t{text}\t{TEXTS_TO_ESCAPE[0]}\n" for line, text in zip(lines, texts, strict=False))
        (directory / name).write_text("image\ttext\twriter\n" + "".join(rows), "utf-8")

    def run_command(*arguments):
        with pytest.MonkeyPatch.context() as patch, contextlib.chdir(directory), pytest.raises(SystemExit) as exit_info:
            patch.setattr(sys, "argv", ["hmmhtr", *map(str, arguments)])
            cli.main()
        assert not exit_info.value.code

    texts = [line.text for line in training]
    write_manifest("train.tsv", training, [f"{text} </script>" for text in texts[:24]])
    write_manifest("my val.tsv", training[40:], TEXTS_TO_ESCAPE)
    data = "train.tsv", "--val", "my val.tsv", *FAST_TRAINING_OPTIONS, "--set", "unit=word"
    run_command("run", *data, "-o", "run")
    run_command("run", *data, "--folds", 2, "-o", "folds")
    run_command("sweep", *data, "--vary", "word_order=1,2", "-o", "sweep")
    run_command("explain", "run/model.hmmhtr", "my val.tsv", "--transcript", " ".join(TEXTS_TO_ESCAPE), "-o", "e.html")

    references = [*texts[:36], *TEXTS_TO_ESCAPE]
    write_manifest("reference.tsv", training, references)
    write_manifest("good.tsv", training, [*texts[:35], f"{texts[35]}x", *TEXTS_TO_ESCAPE, "extra"])
    write_manifest("=a&b.tsv", training, [*texts[:24], *(text[2:] for text in texts[24:35]), *references[35:]])
    run_command("compare", "reference.tsv", "good.tsv", "=a&b.tsv", "-o", "comparison")

    render_page(["the monk mends a boat", "our poet finds my bell", "the poet keeps a boat"])[0].save(
        directory / "p.png"
    )
    queries = [argument for query in ("boat", "zebra", TEXTS_TO_ESCAPE[0]) for argument in ("--query", query)]
    run_command("search", demo.directory / "model.hmmhtr", "p.png", *queries, "-o", "hits.tsv")
    return directory


def test_report_leads_with_the_test_figures_and_ranks_the_worst_lines(demo, browser):
    metrics = json.loads((demo.directory / "results.json").read_bytes())["test"]
    browser.open_file(demo.directory / "report.html")
    assert browser.get_text("p").startswith(f"Test: CER {metrics['cer']:.2%}")
    error_rates = [float(text[4:-1]) for text in browser.get_texts(".worst-line b")]
    assert error_rates == sorted(error_rates, reverse=True)
    assert error_rates[0] > 100 * metrics["cer"]
    assert len(browser.get_texts(".worst-line img")) == len(error_rates)
    assert len(browser.get_texts("#tuning .chosen")) == 1
    assert len(browser.get_texts(".state-images img")) == 26
    assert "unknown word" in browser.open_file(demo.directory / "explain.html").get_text("#verdict")


def test_report_names_its_corpus_date_and_command_and_claims_nothing_unmeasured(directory, browser):
    data, validation, date, command = browser.open_file(directory / "run/report.html").get_texts("#invocation td")
    assert (data, validation) == ("train.tsv", "my val.tsv")
    assert abs(datetime.date.fromisoformat(date[:10]) - datetime.date.today()).days <= 1
    assert command.startswith("hmmhtr run train.tsv --val 'my val.tsv' --preset classic")
    body_text = browser.get_text("body")
    assert "not measured" in body_text
    assert "of 0 lines" not in body_text
    assert all(text in body_text for text in TEXTS_TO_ESCAPE)
    assert " ".join(TEXTS_TO_ESCAPE) in browser.open_file(directory / "e.html").get_text("#verdict")


def test_cross_validation_and_sweep_have_pages(directory, browser):
    pooled_cer = json.loads((directory / "folds/results.json").read_bytes())["test"]["cer"]
    assert f"CER {pooled_cer:.2%}" in browser.open_file(directory / "folds/report.html").get_text("#headline")
    browser.find_element("a").click()
    assert browser.get_text("#headline").startswith("Test")
    assert browser.open_file(directory / "sweep/sweep.html").get_texts(".numeric tbody th") == ["1", "2"]


def test_comparison_concludes_warns_and_filters(directory, browser):
    browser.open_file(directory / "comparison/comparison.html")
    assert "good is better than =a&b in CER" in browser.get_text("#conclusions")
    assert "and the difference is significant" in browser.get_text("#conclusions")
    assert "have no reference" in browser.get_text(".warning")
    assert len(browser.get_texts("figure")) == 12
    Select(browser.find_element("#filter")).select_by_visible_text("=a&b is best")
    assert browser.get_texts("figure td.note")[1:] == ["1 character edit", "0 character edits"]
    Select(browser.find_element("#filter")).select_by_value("all")
    assert "0 character edits" not in browser.get_text("figure tr:last-child")
    assert all(text in browser.get_text("body") for text in TEXTS_TO_ESCAPE)
    browser.find_element("#query").send_keys("ALERT")
    assert len(browser.get_texts("figure")) == 2


def test_hits_on_a_whole_page_are_labelled_and_impossible_queries_are_explained(directory, browser):
    browser.open_file(directory / "hits.tsv.html")
    assert sorted(text.split("\n")[0] for text in browser.get_texts("figcaption")) == [
        f"probability 100% in p/line{number}" for number in (1, 3)
    ]
    assert "lexicon lacks 'zebra'" in browser.get_text(".warning")
    assert TEXTS_TO_ESCAPE[0] in browser.get_text("body")
