"""The run command: output files, skipped inputs and warnings."""

import json

from helpers import FAST_TRAINING_OPTIONS, make_page_xml, render_line, render_page
from PIL import Image

import hmmhtr


def test_run_writes_consistent_output_files(
    run_command, evaluate_files, write_manifest, training, validation, tmp_path
):
    write_manifest("test.tsv", validation, [(validation[0].image, "<script>alert(1)</script>")])
    write_manifest("lines.tsv", training[:60], [("<script>.png", "missing")])
    run_command("run", "lines.tsv", "--test", "test.tsv", "--out", "out", *FAST_TRAINING_OPTIONS)
    results = json.loads((tmp_path / "out/results.json").read_text("utf-8"))
    assert results["val"]["lines"] + results["model"]["lines"] == 60
    assert not any("writers also" in note for note in results["val"]["notes"])
    assert results.keys() >= {"settings", "seed", "versions", "hashes", "seconds"}
    metrics = evaluate_files("test.tsv", "out/readings/test.tsv")
    assert (metrics["cer"], metrics["wer"], metrics["lines"]) == (results["test"]["cer"], results["test"]["wer"], 25)
    expected_stdout = (tmp_path / "out/readings/test.tsv").read_text("utf-8")
    assert run_command("recognize", "out/model.hmmhtr", "test.tsv").stdout == expected_stdout
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;script&gt;" in report
    assert "<script" not in report
    assert "<" not in hmmhtr.load("out/model.hmmhtr").language_model.lexicon


def test_every_invalid_input_is_skipped_and_reported(
    run_command, training, synthetic_directory, write_file, read_tsv_rows, tmp_path
):
    for line in training[:40]:
        write_file(f"data/{line.id}.png", line.image.read_bytes())
        write_file(f"data/{line.id}.gt.txt", line.text)
    valid_png = training[0].image.read_bytes()
    invalid_lines = {
        "truncated": (valid_png[:500], "some words"),
        "empty": (b"", "some words"),
        "not an image": (b"<html>", "some words"),
        "missing image": (None, "some words"),
        "blank": (Image.new("L", (300, 50), 255), "some words"),
        "one pixel wide": (Image.new("L", (1, 50)), "some words"),
        "multiline": (render_page(["the old baker mends a boat"] * 6)[0], "some words"),
        "transcript too long": (render_line("a"), "words " * 40),
        "empty transcript": (valid_png, ""),
        "missing transcript": (valid_png, None),
        "cp1252": (valid_png, "café".encode("cp1252")),
    }
    for line_id, (image, text) in invalid_lines.items():
        for suffix, content in (".png", image), (".gt.txt", text):
            if content is not None:
                write_file(f"data/{line_id}{suffix}", content)
    write_file("data/malformed.xml", "<PcGts><Page>")
    write_file("data/no_lines.xml", make_page_xml(""))

    result = run_command(
        "run", "data", "--val", synthetic_directory / "val.tsv", "--out", "out", *FAST_TRAINING_OPTIONS
    )
    skipped_names = [line_id or path.rpartition("/")[2] for path, line_id, _ in read_tsv_rows("out/skipped.tsv")]
    assert sorted(skipped_names) == sorted([*invalid_lines, "malformed.xml", "no_lines.xml"])
    assert "Skipped 13: " in result.stderr
    assert "and 8 more" in result.stderr
    assert json.loads((tmp_path / "out/results.json").read_text("utf-8"))["model"]["lines"] == 40
    run_command("recognize", "out/model.hmmhtr", "data", "-o", "hypotheses.tsv")
    # The multiline image has a transcript, so it is not segmented and yields one row.
    assert len(read_tsv_rows("hypotheses.tsv")) == 40 + len(invalid_lines)


def test_missing_evaluation_image_aborts_before_training(run_command, write_manifest, synthetic_directory, validation):
    write_manifest("val.tsv", validation, [("missing.png", "text")])
    result = run_command(
        "run", synthetic_directory / "train.tsv", "--val", "val.tsv", "--out", "out", expect_error=True
    )
    assert "1 of the 25 val lines have no image" in result.stderr
    assert "trained" not in result.stderr


def test_lexicon_of_all_evaluation_words_is_reported_as_closed_vocabulary(
    run_command, write_manifest, synthetic_directory, training, validation, write_file
):
    write_file("words.txt", "\n".join({word for line in validation for word in line.text.split()}))
    write_manifest("train.tsv", training[:40])
    command = "run", "train.tsv", "--val", synthetic_directory / "val.tsv", "--out", "out", *FAST_TRAINING_OPTIONS
    assert "closed-vocabulary" in run_command(*command, "--lexicon", "words.txt").stdout
    assert "closed-vocabulary" not in run_command(*command, "--overwrite").stdout
