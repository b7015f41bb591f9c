"""The manual's examples run, and its tables are complete."""

import doctest
import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from helpers import FAST_TRAINING_OPTIONS, render_line, render_page
from scipy.special import log_softmax

from hmmhtr import textbook
from hmmhtr.formats.matrix_archives import write_npz
from hmmhtr.lm import kneser_ney
from hmmhtr.lm.tokenization import SPACE, tokenize_characters
from hmmhtr.settings import Settings

ROOT = Path(__file__).parents[2]
RELEASED_EXAMPLES = (Path(__file__).parent / "examples-0.1.txt").read_text("utf-8").split("\n\n")


def parse_commands(script):
    return tuple(tuple(shlex.split(row, comments=True)[1:]) for row in script.splitlines() if row.startswith("hmmhtr "))


def read_page_commands(page):
    return parse_commands("".join(re.findall(r"```sh\n(.*?)```", (ROOT / f"{page}.md").read_text("utf-8"), re.DOTALL)))


def list_command_sequences():
    """Return the examples of each page of this manual and of the released one, without duplicates."""
    pages = "README", "docs/inputs", "docs/experiments", "docs/pages", "docs/neural"
    return list(dict.fromkeys([*map(read_page_commands, pages), *map(parse_commands, RELEASED_EXAMPLES)]))


def run_examples(commands, run_command):
    """Run `commands`, with small models for those that train."""
    assert commands
    if any(command[0] == "run" and "results" in command for command in commands):
        shutil.rmtree("results")  # the example writes it
    for name, *arguments in commands:
        run_command(name, *arguments, *(FAST_TRAINING_OPTIONS if name in ("run", "sweep") else []))


@pytest.fixture
def _example_files(write_file, tmp_path, training, validation, model_path, recognizer):
    """Write the files that the examples name."""
    train, val = training[::4], validation[:4]
    for name, lines in ("train", train), ("val", val), ("test", val):
        for line in lines:
            for directory in name, "iam/lines":
                write_file(f"{directory}/{line.id}.png", line.image.read_bytes())
            write_file(f"{name}/{line.id}.gt.txt", line.text)
        write_file(f"{name}.tsv", "image\ttext\n" + "".join(f"{name}/{line.id}.png\t{line.text}\n" for line in lines))
        write_file(f"{name}.txt", "\n".join(line.id for line in lines))
    rows = (f"{line.id} ok 154 19 0 0 9 9 {line.text.replace(' ', '|')}\n" for line in (*train, *val))
    write_file("iam/ascii/lines.txt", "".join(rows))

    sentences = [line.text for line in training]
    for name in "novels.txt", "english.txt", "towns.txt":
        write_file(name, "\n".join(sentences))
    write_file("names.txt", "baker\nboat")
    write_file("scans/p.png", render_page(sentences[:8])[0])
    write_file("scans/p.txt", "\n".join(sentences[:8]))
    for name in "line.png", "words/word.png":
        write_file(name, render_line(sentences[0]))

    for name in "MODEL", "results/model.hmmhtr":
        write_file(name, model_path.read_bytes())
    for name in "my-network.tsv", "results/readings/val.tsv", "results/readings/test.tsv":
        write_file(name, "id\ttext\n" + "".join(f"{line.id}\t{line.text[1:]}\n" for line in val))

    symbols = ["<ctc>", SPACE, *sorted(set("".join(sentences)) - {" "})]
    write_file("syms.txt", "\n".join(symbols))
    columns = [
        [column for symbol in tokenize_characters(line.text) for column in (symbols.index(symbol), 0, 0)]
        for line in val
    ]
    ctc_scores = [log_softmax(8 * np.eye(len(symbols))[indices], axis=1) for indices in columns]
    states = [log_softmax(recognizer.log_likelihoods(recognizer.frames_of(line)) / 3, axis=1) for line in val]
    for name, scores in ("val.npz", ctc_scores), ("test.npz", ctc_scores), ("val-posteriors.npz", states):
        write_npz(tmp_path / name, zip((line.id for line in val), scores, strict=True))
    write_file("DIR/priors.txt", f"{1 / states[0].shape[1]}\n" * states[0].shape[1])


@pytest.mark.usefixtures("_example_files")
@pytest.mark.parametrize("commands", list_command_sequences(), ids=lambda commands: commands[0][0])
def test_example_commands_run(commands, run_command):
    run_examples(commands, run_command)


def test_the_teaching_pages_commands_run(demo, run_command, tmp_path):
    shutil.copytree(demo.directory, tmp_path / demo.directory.name)
    run_examples(read_page_commands("docs/teaching") + read_page_commands("docs/lab"), run_command)
    for name, cause in ("wide", "read right"), ("narrow", "pruned"), ("unknown", "unknown word"):
        assert f'data-cause="{cause}"' in (tmp_path / f"{name}.html").read_text("utf-8")


@pytest.mark.parametrize("module", [textbook, kneser_ney])
def test_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [field.name for field in fields(Settings) if f"`{field.name}`" not in page] == []


def test_the_python_pages_example_runs(synthetic_directory, tmp_path, monkeypatch, capsys):
    shutil.copytree(synthetic_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    exec((ROOT / "docs/python.md").read_text("utf-8").split("```")[1].removeprefix("python"), {})
    assert float(capsys.readouterr().out.splitlines()[-1]) < 0.03
