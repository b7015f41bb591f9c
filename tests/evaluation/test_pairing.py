"""Hypotheses are paired with references by identity."""

import csv
import json
from itertools import product
from random import Random

import jiwer
import numpy as np
import pandas
import pytest
from helpers import make_page_line, make_page_xml, make_text_region, render_line, render_page
from PIL import Image

import hmmhtr
from hmmhtr import InputError, Line, Reading
from hmmhtr.data.results import LineResult, PageResult
from hmmhtr.evaluation.protocol import NO_LANGUAGE_MODEL
from hmmhtr.export.result_files import ResultWriter, write_readings
from hmmhtr.lm.tokenization import tokenize_characters

REFERENCES = "id\ttext\nl1\tthe cat sat\nl2\t2 odd dogs\n"
WORDS = [
    "the",
    "a",
    '"Dear',
    'Sir,"',
    "=1+1",
    "-",
    "0.5",
    "12",
    "l1",
    "é",
    "NA",
    "x|y",
    "a;b",
    "#",
    "<b>",
    "אב",
    "it's",
]
ID_STYLES = ["l{index}", "{index}", "page {page}/line.{index}", "p{page}/l{line}", "é#{index}", "p{page}_l{line}.v2"]
SPECIAL_TEXTS = ['"Dear Sir, hello"', '" he said', "=1+1", "-2 a", "+ a", "@b", 'a "b', "007", "a\\", "null"]


def generate_text(random):
    return " ".join(random.choices(WORDS, k=random.randint(2, 6)))


def perturb_text(random, text):
    words = (random.choice(WORDS) if random.random() < 0.2 else word for word in text.split())
    return "" if random.random() < 0.1 else " ".join(words)


def write_hypothesis_variants(directory, corpus, hypotheses, random):
    """Write `hypotheses` with each of our writers, and in each layout of the export in `directory`."""
    for format_name in "tsv", "jsonl", "text", "page", "alto":
        lines = list(corpus) if format_name == "text" else random.sample(list(corpus), len(corpus))
        path = directory / {"tsv": "out.tsv", "jsonl": "out.jsonl", "text": "out.txt"}.get(format_name, format_name)
        writer = ResultWriter(hmmhtr.Corpus(lines), format_name, path, "recognized", replace=True)
        readings = (Reading(line.id, hypotheses[line.id], image_size=(8, 8)) for line in lines)
        writer.write(PageResult([LineResult(*pair)]) for pair in zip(lines, readings, strict=True))
        yield path

    with (directory / "export/val.tsv").open(newline="") as file:
        rows = [(row["image"], hypotheses[row["id"]]) for row in csv.DictReader(file, delimiter="\t")]
    exported_names = {
        "stem": lambda image: image.removeprefix("images/").removesuffix(".png"),
        "image": lambda image: image,
        "absolute": lambda image: str(directory / "export" / image),
    }
    for (name, get_name), is_tokenized in product(exported_names.items(), (False, True)):
        random.shuffle(rows)
        format_text = (lambda text: " ".join(tokenize_characters(text))) if is_tokenized else str
        path = directory / f"{name}-{is_tokenized}.txt"
        path.write_text("".join(f"{get_name(image)} {format_text(text)}\n" for image, text in rows))
        yield path
    for image, text in rows:
        (path := directory / "files" / image).parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".txt").write_text(text)
    yield directory / "files"


@pytest.mark.parametrize(("id_style", "seed"), list(product(ID_STYLES, range(3))))
def test_every_layout_gives_the_error_rates_of_jiwer(run_command, evaluate_files, write_file, tmp_path, id_style, seed):
    random = Random(f"{id_style}{seed}")
    line_ids = [id_style.format(index=index, page=index // 4, line=index % 4) for index in range(random.randint(5, 12))]
    references = {line_id: generate_text(random) for line_id in line_ids}
    hypotheses = {line_id: perturb_text(random, text) for line_id, text in references.items()}
    records = []
    for index, line_id in enumerate(random.sample(line_ids, len(line_ids))):
        write_file(f"data/image{index}.png", Image.new("L", (8, 8), index))
        records.append({"id": line_id, "image": f"image{index}.png", "text": references[line_id]})
    manifest = write_file("data/lines.jsonl", "\n".join(map(json.dumps, records)))
    write_file("training/a.png", Image.new("L", (9, 9)))
    write_file("training/a.gt.txt", "a")
    run_command("export", "training", "--val", manifest, "-o", "export")

    texts = list(references.values()), list(hypotheses.values())
    for path in write_hypothesis_variants(tmp_path, hmmhtr.read_corpus(manifest), hypotheses, random):
        for reference_path in manifest, "export/val.tsv":
            metrics = evaluate_files(reference_path, path)
            assert (metrics["cer"], metrics["wer"]) == (jiwer.cer(*texts), jiwer.wer(*texts)), (reference_path, path)


def test_a_table_of_unknown_ids_is_never_scored_as_bare_rows(run_command, write_file):
    hypotheses = write_file("out.txt", "val/x1 the cat sat\nval/x2 2 odd dogs\n")
    assert "val/x1" in run_command("evaluate", write_file("ref.tsv", REFERENCES), hypotheses, expect_error=True).stderr


def test_xml_files_of_one_image_pair_whatever_their_names(evaluate_files, write_file):
    def write_page(name, text):
        return write_file(name, make_page_xml(make_text_region("r", make_page_line("a", text)), image="0007.png"))

    assert evaluate_files(write_page("0007.xml", "abcd"), write_page("0007.pred.xml", "abcx"))["cer"] == 0.25


def test_repeated_ids_are_rejected(run_command, write_file):
    references = write_file("ref.tsv", "id\ttext\nl1\tthe cat\nl1\ta dog\n")
    hypotheses = write_file("out.tsv", "id\ttext\nl1\ta dog\nl1\tthe cat\n")
    assert "l1" in run_command("evaluate", references, hypotheses, expect_error=True).stderr
    with pytest.raises(InputError, match="l1"):
        hmmhtr.evaluate([Line("l1", None, "a"), Line("l1", None, "b")], [Reading("l1", "b"), Reading("l1", "a")])


def test_images_in_memory_get_distinct_ids(recognizer):
    readings = recognizer.recognize_all([render_line("a boat"), np.asarray(render_line("the baker"))])
    assert len({reading.id for reading in readings} - {""}) == 2


def test_a_listed_line_keeps_its_id_though_it_looks_like_a_page(run_command, model_path, write_file):
    write_file("a.png", render_page(["the old baker", "mends a boat", "my clerk sells"])[0])
    manifest = write_file("lines.tsv", "id\timage\ttext\nl1\ta.png\tthe old baker\n")
    rows = run_command("recognize", model_path, manifest).stdout.splitlines()
    assert [row.split("\t")[0] for row in rows] == ["id", "l1"]


def test_partial_coverage_is_rejected_until_an_option_says_how_to_score_it(run_command, evaluate_files, write_file):
    paths = write_file("ref.tsv", REFERENCES), write_file("out.tsv", "id\ttext\nl1\tthe cat sat\n")
    for command_name in "evaluate", "compare":
        message = run_command(command_name, *paths, expect_error=True).stderr
        assert "--common-lines" in message and "--missing-as-deleted" in message
    assert evaluate_files(*paths, "--common-lines")["cer"] == 0
    assert evaluate_files(*paths, "--missing-as-deleted")["cer"] == 10 / 21


def test_one_percent_of_missing_lines_counts_as_deleted():
    lines = [Line(str(index), None, "a") for index in range(100)]
    assert hmmhtr.evaluate(lines, {line.id: "a" for line in lines[1:]}).cer == 0.01
    with pytest.raises(InputError, match="2 of the 100"):
        hmmhtr.evaluate(lines, {line.id: "a" for line in lines[2:]})


def test_our_tsv_survives_csv_pandas_and_our_reader(evaluate_files, write_file, tmp_path):
    readings = [Reading(f"l{index}", text) for index, text in enumerate(SPECIAL_TEXTS)]
    write_readings(path := tmp_path / "out.tsv", readings, NO_LANGUAGE_MODEL)
    with path.open(newline="") as file:
        cells = [row["text"] for row in csv.DictReader(file, delimiter="\t")]
    assert [cell.strip() for cell in cells] == SPECIAL_TEXTS
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert list(pandas.read_csv(path, sep="\t", keep_default_na=False)["text"]) == cells
    references = "\n".join(json.dumps({"id": reading.id, "text": reading.text}) for reading in readings)
    assert evaluate_files(write_file("ref.jsonl", references), path)["cer"] == 0


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('a\t"Dear Sir, hello"\r\nb\t"two\nrows"\r\nc\t"a ""b"""\r\n', ["Dear Sir, hello", "two rows", 'a "b"']),
        ('a\t" Well , he said\nb\tso . "\nc\t" No . "\n', ['" Well , he said', 'so . "', '" No . "']),
        ('a\t"one\ttwo"\nb\t"a ""b"""\n', ["one two", 'a "b"']),
    ],
    ids=["spreadsheet", "unquoted", "tab in a cell"],
)
def test_tsv_is_read_with_or_without_quoting(write_file, rows, expected):
    corpus = hmmhtr.read_corpus(write_file("lines.tsv", f"id\ttext\n{rows}"), need_images=False)
    assert [line.text for line in corpus] == expected


def test_ignored_punctuation_does_not_split_words():
    evaluation = hmmhtr.evaluate(["don't re-enter"], ["dont reenter"], conventions=["ignore-punctuation"])
    assert (evaluation.cer, evaluation.wer) == (0, 0)


def test_ignore_marks_removes_accents_and_vowel_signs_but_no_letter():
    evaluation = hmmhtr.evaluate(["été \u0628\u064e\u0627"], ["eta \u0628\u0627"], conventions=["ignore-marks"])
    assert evaluation.cer == 1 / 6
