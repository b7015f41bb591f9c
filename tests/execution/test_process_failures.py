"""The exit status, error message and output files of a process that is interrupted or cannot write."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest
from helpers import render_line

import hmmhtr

pytestmark = [
    pytest.mark.usefixtures("empty_cache"),
    pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals and resource limits"),
]


def start_process(*arguments, **options):
    command = [sys.executable, "-m", "hmmhtr", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def test_sigint_exits_without_a_traceback_or_an_output_file(synthetic_directory, tmp_path):
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN
    arguments = "train", synthetic_directory / "train.tsv", "-o", tmp_path / "out/model"
    process = start_process(*arguments, preexec_fn=restore_sigint)
    next(line for line in process.stderr if line.startswith("train:"))
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("Stopped.\n")
    assert process.returncode == 130
    assert not list(tmp_path.glob("out/*"))


def test_write_failure_names_the_path_and_preserves_the_existing_file(model_path, synthetic_directory, write_file):
    import resource

    output_path = write_file("out/readings.jsonl", "existing content")
    # Fills numba's cache, which the subprocess cannot write under its file size limit.
    hmmhtr.load(model_path).recognize(render_line("a boat"))
    options = "--fast", "--format", "jsonl", "-o", output_path, "--overwrite"
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (4000, 4000))
    process = start_process(
        "recognize", model_path, synthetic_directory / "val.tsv", *options, preexec_fn=limit_file_size
    )
    assert process.communicate()[1] == f"Error: {output_path}: File too large.\n"
    assert [path.read_text() for path in output_path.parent.iterdir()] == ["existing content"]
