"""The compare command."""

import json

from helpers import get_texts_by_id

from hmmhtr.formats.delimited import format_tsv

MARKUP_STRINGS = ["<script>", "=1+1", "50% & #1_a"]


def test_compare_detects_a_significant_difference_and_writes_reports(
    run_command, synthetic_directory, validation, write_file, tmp_path
):
    correct_texts = get_texts_by_id(validation)
    incorrect_texts = {
        line_id: f"{text} {MARKUP_STRINGS[index % 3]}" for index, (line_id, text) in enumerate(correct_texts.items())
    }
    systems = {"a/val.tsv": correct_texts, "b/val.tsv": incorrect_texts, "=same.tsv": correct_texts}
    for file_name, hypotheses in systems.items():
        write_file(file_name, "".join(format_tsv([("id", "text"), *hypotheses.items()])))
    result = run_command("compare", synthetic_directory / "val.tsv", *systems, "--json", "--out", "out")
    different_pair, identical_pair, _ = json.loads(result.stdout)["differences"]
    assert (different_pair["first"], different_pair["second"]) == ("a/val", "b/val")
    assert different_pair["cer_interval"][1] < 0 < different_pair["cer_p"] < 0.01
    assert identical_pair["cer_p"] == 1
    report = (tmp_path / "out/comparison.html").read_text("utf-8")
    assert report.count("<img") == len(validation)
    assert "<mark>&lt;script&gt;</mark>" in report
    assert {path.suffix for path in tmp_path.glob("out/comparison.*")} == {".html", ".txt", ".md", ".csv", ".tex"}
