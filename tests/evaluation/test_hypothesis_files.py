"""Hypothesis file formats that the evaluate and compare commands accept."""

import json

import pytest
from helpers import make_page_line, make_page_xml, make_text_region

REFERENCE_TSV = "id\ttext\twriter\nl1\tthe cat sat\tA\nl2\t2 odd dogs\tB\n"


@pytest.mark.parametrize(
    ("hypothesis_path", "files"),
    [
        ("output.txt", {"output.txt": "the cot sat\n2 odd dogs\n\n"}),
        ("output.txt", {"output.txt": "l2 2 odd dogs\nl1 the cot sat\n"}),
        ("output", {"output/l1.txt": "the cot sat\n", "output/l2.txt": "2 odd dogs"}),
        (
            "output.jsonl",
            {"output.jsonl": '{"id": "l1.png", "text": "the cot sat"}\n{"id": "l2.png", "text": "2 odd dogs"}'},
        ),
    ],
    ids=["text without ids", "text with ids", "directory", "jsonl"],
)
def test_hypothesis_formats_yield_the_same_cer(hypothesis_path, files, evaluate_files, write_file):
    write_file("references.tsv", REFERENCE_TSV)
    for file_name, content in files.items():
        write_file(file_name, content)
    assert evaluate_files("references.tsv", hypothesis_path)["cer"] == 1 / 21


def test_hypotheses_without_ids_must_match_the_reference_count(run_command, write_file):
    reference_path = write_file("references.tsv", REFERENCE_TSV)
    hypothesis_path = write_file("hypotheses.txt", "the cat sat")
    assert "1 rows" in run_command("evaluate", reference_path, hypothesis_path, expect_error=True).stderr


def test_page_level_wer_is_independent_of_line_segmentation(run_command, write_file):
    reference_region = make_text_region("r", make_page_line("a", "the cat"), make_page_line("b", "sat down"))
    hypothesis_region = make_text_region("r", make_page_line("x", "the"), make_page_line("y", "cot sat down"))
    write_file("references/p.xml", make_page_xml(reference_region))
    write_file("xml/p.xml", make_page_xml(hypothesis_region))
    write_file("text/p.txt", "the\ncot sat down\n")
    write_file("table.tsv", "id\ttext\np/x\tthe\np/y\tcot sat down\n")
    result = run_command("compare", "references", "xml", "text", "table.tsv", "--whole-pages", "--json")
    assert [system["wer"] for system in json.loads(result.stdout)["systems"]] == [0.25] * 3
