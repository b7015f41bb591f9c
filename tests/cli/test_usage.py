"""Help output and usage errors."""

import re
import shutil
import subprocess
import sys

import pytest
from helpers import make_page_xml


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("run missing.tsv --out out", "missing.tsv does not exist"),
        ("run val.tsv --out out --preset best", "Choose from classic"),
        ("run val.tsv --out out --set gausians=3", "Did you mean 'gaussians'"),
        ("run val.tsv --out out --set beam=wide", "beam cannot be 'wide'"),
        ("run val.tsv --out out --config val.tsv", "not valid TOML"),
        ("run val.tsv --out out --text val.tsv --lm val.tsv", "not both"),
        ("run val.tsv --out val.tsv", "cannot be written"),
        ("evaluate val.tsv ocr.tsv", "--hypothesis-column"),
        ("recognize val.tsv val.tsv", "not an hmmhtr model"),
        ("recognize model val.tsv --set states=3", "Train again"),
        ("recognize model val.tsv -o val.tsv", "would be overwritten"),
        ("recognize model val.tsv -o ./model", "would be overwritten"),
        ("align model val.tsv --worst val.tsv", "would be overwritten"),
        ("train val.tsv -o val.tsv", "would be overwritten"),
        ("tune model val.tsv -o model", "would be overwritten"),
        ("lm val.tsv -o val.tsv", "would be overwritten"),
        ("export val.tsv -o .", "would be overwritten"),
        ("recognize model p.xml --format page -o .", "would be overwritten"),
    ],
)
def test_usage_error_prints_one_line_and_modifies_no_file(
    arguments, expected_message, run_command, write_manifest, validation, model_path, write_file, tmp_path
):
    write_manifest("val.tsv", validation)
    write_file("p.xml", make_page_xml('<TextRegion><TextLine id="l"/></TextRegion>'))
    write_file("ocr.tsv", f"image\tocr\n{validation[0].image}\tsome words\n")
    shutil.copy(model_path, tmp_path / "model")
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run_command(*arguments.split(), expect_error=True)
    assert expected_message in result.stderr
    assert result.stderr.count("\n") == 0
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


def test_help_lists_demo_and_run_first_and_does_not_import_numpy(tmp_path):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hmmhtr", "--help"],
        capture_output=True,
        encoding="utf-8",
        cwd=tmp_path,
    )
    assert re.findall(r"^\W+(demo|run|train) ", process.stdout, re.MULTILINE) == ["demo", "run", "train"]
    assert "numpy" not in process.stderr
