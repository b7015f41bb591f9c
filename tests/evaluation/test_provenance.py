"""A hypothesis is never scored as a reference, and a reference never as a hypothesis."""

import json

import pytest
from helpers import format_corners, make_page_line, make_page_xml, make_text_region, render_line, render_page

import hmmhtr

REFERENCES = "id\ttext\nl1\tthe cat sat\nl2\t2 odd dogs\n"
EXPECTED_CER = 1 / 21  # of "the cot sat" and "2 odd dogs"
SENTENCES = ["the old baker mends a boat", "my clerk sells the kettle"]


@pytest.mark.parametrize(
    ("reference_column", "hypothesis_column"),
    [("text", "prediction"), ("label", "pred"), ("gt", "text"), ("ground_truth", "predicted_text")],
)
@pytest.mark.parametrize("suffix", ["tsv", "csv", "jsonl"])
def test_table_with_both_columns_is_accepted_as_reference_or_hypothesis(
    evaluate_files, write_file, reference_column, hypothesis_column, suffix
):
    header = "id", reference_column, hypothesis_column
    rows = [("l1", "the cat sat", "the cot sat"), ("l2", "2 odd dogs", "2 odd dogs")]
    if suffix == "jsonl":
        text_lines = [json.dumps(dict(zip(header, row, strict=True))) for row in rows]
    else:
        text_lines = list(map({"tsv": "\t", "csv": ","}[suffix].join, [header, *rows]))
    table = write_file(f"both.{suffix}", "\n".join(text_lines))
    assert evaluate_files(write_file("ref.tsv", REFERENCES), table)["cer"] == EXPECTED_CER
    assert evaluate_files(table, table)["cer"] == EXPECTED_CER


def test_ambiguous_columns_are_rejected_until_they_are_named(run_command, evaluate_files, write_file):
    table = write_file("t.tsv", "id\ttext\ttranscription\nl1\tthe cat sat\tthe cot sat\nl2\t2 odd dogs\t2 odd dogs\n")
    references = write_file("ref.tsv", REFERENCES)
    assert "--hypothesis-column" in run_command("evaluate", references, table, expect_error=True).stderr
    assert "--reference-column" in run_command("evaluate", table, table, expect_error=True).stderr
    options = "--reference-column", "text", "--hypothesis-column", "transcription"
    assert evaluate_files(table, table, *options)["cer"] == EXPECTED_CER


def test_a_reference_is_rejected_as_its_own_hypothesis(run_command, write_file):
    references = write_file("ref.tsv", REFERENCES)
    assert "not a system's output" in run_command("evaluate", references, references, expect_error=True).stderr


def test_gt_files_in_the_hypothesis_directory_are_not_scored(run_command, evaluate_files, write_file):
    references = write_file("ref.tsv", REFERENCES)
    write_file("lines/l1.gt.txt", "the cat sat")
    write_file("lines/l2.gt.txt", "2 odd dogs")
    assert ".gt.txt" in run_command("evaluate", references, "lines", expect_error=True).stderr
    write_file("lines/l1.pred.txt", "the cot sat")
    write_file("lines/l2.pred.txt", "2 odd dogs")
    assert evaluate_files(references, "lines")["cer"] == EXPECTED_CER


def test_a_confidence_column_is_not_text(evaluate_files, write_file):
    hypotheses = write_file("decoded.txt", "l1 0.93 the cot sat\nl2 0.99 2 odd dogs\n")
    assert evaluate_files(write_file("ref.tsv", REFERENCES), hypotheses)["cer"] == EXPECTED_CER


def test_a_line_with_only_an_ocr_alternative_is_untranscribed(evaluate_files, write_file):
    def make_line(line_id, *indexed_texts):
        equivalents = (f'<TextEquiv index="{k}"><Unicode>{text}</Unicode></TextEquiv>' for k, text in indexed_texts)
        return make_page_line(line_id, None, children="".join(equivalents))

    lines = make_line("a", (0, "the cat"), (1, "the cot")), make_line("b", (1, "sot down"))
    write_file("data/p.xml", make_page_xml(make_text_region("r", *lines)))
    metrics = evaluate_files("data", write_file("perfect.tsv", "id\ttext\np/a\tthe cat\np/b\tsat down\n"))
    assert (metrics["cer"], metrics["lines"]) == (0, 1)


@pytest.mark.parametrize("format_name", ["page", "alto"])
def test_xml_that_keeps_its_transcripts_is_scored_by_the_recognized_text(
    run_command, evaluate_files, model_path, write_file, format_name
):
    image, boxes = render_page(SENTENCES)
    write_file("gt/p.png", image)
    lines = (make_page_line(f"l{index}", "zzz qqq", format_corners(box)) for index, box in enumerate(boxes))
    write_file("gt/p.xml", make_page_xml(make_text_region("r", *lines), size=image.size))
    run_command("recognize", model_path, "gt", "--format", format_name, "-o", "system")
    run_command("recognize", model_path, "gt", "-o", "system.tsv")
    assert [line.text for line in hmmhtr.read_corpus("system")] == ["zzz qqq"] * 2
    assert evaluate_files("gt", "system")["cer"] == evaluate_files("gt", "system.tsv")["cer"] > 1


def test_hypotheses_in_the_image_directory_are_transcripts_only_if_edited(
    run_command, model_path, write_file, tmp_path
):
    for index, sentence in enumerate(SENTENCES):
        write_file(f"scans/{index}.png", render_line(sentence))
    run_command("recognize", model_path, "scans", "-o", "scans/readings.tsv")
    assert [line.text for line in hmmhtr.read_corpus("scans")] == [None, None]
    header, first_row, _ = (tmp_path / "scans/readings.tsv").read_text().splitlines()
    write_file("scans/readings.tsv", f"{header}\n{first_row}\n1\ta correction\n")
    assert [line.text for line in hmmhtr.read_corpus("scans")] == [None, "a correction"]


@pytest.mark.parametrize("format_name", ["page", "alto"])
def test_machine_xml_is_untranscribed_until_edited_or_verified(
    run_command, model_path, write_file, tmp_path, format_name
):
    write_file("scans/p.png", render_page(SENTENCES)[0])
    run_command("recognize", model_path, "scans", "--format", format_name, "-o", "out")
    first, second = hmmhtr.read_corpus("out")
    assert (first.text, second.text) == (None, None)
    assert "no reference line has a transcript" in run_command("evaluate", "out", "out", expect_error=True).stderr
    assert "two transcribed lines" in run_command("train", "out", "-o", "model", expect_error=True).stderr

    write_file("out/p.xml", (tmp_path / "out/p.xml").read_text().replace("baker", "maker"))
    corrected = first.machine_text.replace("baker", "maker")
    assert [line.text for line in hmmhtr.read_corpus("out")] == [corrected, None]
    run_command("convert", "out", "--verified", "--format", format_name, "-o", "verified")
    assert [line.text for line in hmmhtr.read_corpus("verified")] == [corrected, second.machine_text]


@pytest.mark.parametrize("name", ["p.png", "p.pdf"])
def test_xml_in_an_input_subdirectory_does_not_duplicate_lines(run_command, model_path, write_file, name):
    write_file(f"scans/{name}", render_page(SENTENCES)[0])
    expected = run_command("recognize", model_path, "scans").stdout
    run_command("recognize", model_path, "scans", "--format", "page", "-o", "scans/xml")
    assert run_command("recognize", model_path, "scans").stdout == expected


def test_converted_machine_text_stays_untranscribed(run_command, model_path, write_file):
    write_file("scans/a.png", render_line(SENTENCES[0]))
    run_command("recognize", model_path, "scans", "--format", "page", "-o", "xml")
    run_command("convert", "xml", "--format", "page-text", "-o", "scans")
    assert [(line.text, line.machine_text) for line in hmmhtr.read_corpus("scans")] == [(None, SENTENCES[0])]


def test_predictions_in_a_partly_transcribed_directory_are_not_references(evaluate_files, write_file, tmp_path):
    for name in "l1", "l2":
        write_file(f"lines/{name}.png", render_line("a"))
        write_file(f"lines/{name}.txt", "the cot sat")
    write_file("lines/l1.gt.txt", "the cat sat")
    assert [(line.id, line.text) for line in hmmhtr.read_corpus(tmp_path / "lines")] == [
        ("l1", "the cat sat"),
        ("l2", None),
    ]
    assert evaluate_files("lines", "lines")["cer"] == 1 / 11


@pytest.mark.parametrize("column", ["label", "corrected"])
def test_reference_table_with_two_text_columns_is_rejected(run_command, evaluate_files, write_file, column):
    table = write_file("t.csv", f"id,text,{column}\nl1,the cot sat,the cat sat\nl2,2 odd dogs,2 odd dogs\n")
    hypotheses = write_file("out.tsv", REFERENCES.replace("cat", "cot"))
    assert "--reference-column" in run_command("evaluate", table, hypotheses, expect_error=True).stderr
    assert evaluate_files(table, hypotheses, "--reference-column", column)["cer"] == EXPECTED_CER


@pytest.mark.parametrize(
    ("name", "row_format", "expected"),
    [
        ("out.txt", "{id} {words}", "lists"),
        ("out.txt", '{id} "{text}"', "quotation marks"),
        ("out.txt", "{text} ({id})", "id in parentheses"),
        ("out.txt", "{id} <s>{text}</s><pad>", "special tokens"),
        ("out.txt", "{id} {symbols}", "in place of the space"),
        ("out.jsonl", '{{"id": "{id}", "prediction": ["{text}", "x"]}}', "not one text"),
    ],
)
def test_the_syntax_of_a_toolkit_is_not_scored_as_text(run_command, write_file, name, row_format, expected):
    rows = (
        row_format.format(id=line_id, text=text, words=text.split(), symbols=" ".join(text.replace(" ", "@")))
        for line_id, text in (("l1", "the cat sat"), ("l2", "2 odd dogs"))
    )
    paths = write_file("ref.tsv", REFERENCES), write_file(name, "\n".join(rows))
    assert expected in run_command("evaluate", *paths, expect_error=True).stderr


def test_a_batch_of_one_prediction_is_its_text(evaluate_files, write_file):
    rows = '{"id": "l1", "prediction": ["the cot sat"]}\n{"id": "l2", "prediction": ["2 odd dogs"]}'
    assert evaluate_files(write_file("ref.tsv", REFERENCES), write_file("out.jsonl", rows))["cer"] == EXPECTED_CER
