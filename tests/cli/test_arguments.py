"""Parsing the command line, and start-up."""

import subprocess
import sys

import pytest
from helpers import FAST_TRAINING_OPTIONS

import hmmhtr


@pytest.mark.parametrize("arguments", ["--text a.txt b.txt train.tsv", "train.tsv --text a.txt b.txt"])
def test_the_text_option_does_not_consume_the_training_data(run_command, training, write_file, arguments):
    write_file("train.tsv", "image\ttext\n" + "".join(f"{line.image}\t{line.text}\n" for line in training[:20]))
    for name in "a.txt", "b.txt":
        write_file(name, "the old baker mends a boat")
    run_command("train", *arguments.split(), *FAST_TRAINING_OPTIONS, "-o", "model")
    assert hmmhtr.load("model").record.lm_files[0] == ("a.txt", "b.txt")


@pytest.mark.parametrize("module_name", ["typer", "numpy"])
def test_ctrl_c_during_an_import_prints_no_traceback(tmp_path, module_name):
    code = f"""
import sys
pending_names = {{{module_name!r}}}
def interrupt_import(event, arguments):
    if event == "import" and arguments[0] in pending_names:
        pending_names.clear()
        raise KeyboardInterrupt
sys.addaudithook(interrupt_import)
from hmmhtr.cli import main
main()
"""
    result = subprocess.run([sys.executable, "-c", code, "cache"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr.strip()) == (130, "Stopped.")
