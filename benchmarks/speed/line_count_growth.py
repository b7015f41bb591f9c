"""How the time and the memory of every command and Python call grow with the number of lines.

The lines are the first three words of synthetic sentences, by writers that the demo does not have.
"""

import argparse
import sys
from itertools import batched
from pathlib import Path
from random import Random

import numpy as np
from measurement import HMMHTR_COMMAND, CommandRunner, format_growth
from PIL import Image

from hmmhtr.common.files import write_text
from hmmhtr.demo.sentences import generate_sentence
from hmmhtr.demo.synthetic_writer import SyntheticWriter
from hmmhtr.formats.delimited import format_tsv

LINE_COUNTS = 1000, 10_000
VALIDATION_LINE_COUNT = 50
LINES_PER_WRITER = 50
LINES_PER_PAGE = 10
FIRST_WRITER_SEED = 100

# `{}` stands for the line count. The later jobs use the outputs of earlier ones.
TRAINING_COMMANDS = (
    "run {}.tsv --val val.tsv --out run{}",
    "train-network {}.tsv --val val.tsv --network blstm --preset classic --epochs 1 -o network{}",
    "train {}.tsv --val val.tsv --preset classic --set states=8 --set gaussians=4 -o classic{}.hmmhtr",
    "sweep {}.tsv --val val.tsv --preset classic --set states=8 --vary gaussians=1,2 -o sweep{}",
    "split {}.tsv -o split{}",
    "export {}.tsv --val val.tsv -o export{}",
    "segment pages{} -o segmented{}",
)
# These also run on one line.
COMMANDS = (
    "recognize strong.hmmhtr {}.tsv -o readings{}.jsonl",
    "align classic1000.hmmhtr {}.tsv",
    "tune classic1000.hmmhtr {}.tsv -o tuned{}.hmmhtr",
    "adapt classic1000.hmmhtr {}.tsv -o adapted{}.hmmhtr",
    "search classic1000.hmmhtr {}.tsv --query baker",
    "rank classic1000.hmmhtr {}.tsv --lexicon phrases.txt",
    "explain classic1000.hmmhtr {}.tsv -o explain{}.html",
    "run-network network1000/network.safetensors {}.tsv -o scores{}.npz",
    "decode scores{}.npz --symbols network1000/symbols.txt --model classic1000.hmmhtr -o decoded{}.tsv",
    "evaluate {}.tsv readings{}.jsonl",
    "compare {}.tsv readings{}.jsonl decoded{}.tsv",
    "combine readings{}.jsonl decoded{}.tsv",
    "convert {}.tsv --format jsonl",
    "inspect {}.tsv",
)
PYTHON_SETUP = "import hmmhtr; lines = hmmhtr.read_corpus('{}.tsv'); model = hmmhtr.load('classic1000.hmmhtr'); hmmhtr."
PYTHON_TRAINING_CALL = "train(lines, validation=hmmhtr.read_corpus('val.tsv'), preset='classic', states=8, gaussians=4)"
PYTHON_CALLS = (
    "Recognizer.recognize_all(model, lines)",
    "Recognizer.align_all(model, lines)",
    "tune(model, lines)",
    "adapt(model, lines)",
    "build_index(model, lines, 'index{}').search('baker')",
    "rank(model, lines, open('phrases.txt').read().splitlines())",
    "evaluate([line.text for line in lines], [line.text[1:] for line in lines])",
)


def measure_line_count_growth(runner: CommandRunner, options: argparse.Namespace) -> None:
    _write_inputs(runner.working_directory)
    # `recognize` adapts only to new writers, so its model is not trained on the smaller input.
    runner.run_hmmhtr("train", "first.tsv", "--val", "val.tsv", "-o", "strong.hmmhtr")

    def measure_job(name: str, command: list[object], *, has_one_line: bool) -> None:
        *one_line, small, large = (
            runner.run_command(*(str(argument).replace("{}", str(count)) for argument in command), clear_cache=True)
            for count in (*[1][:has_one_line], *LINE_COUNTS)
        )
        one_line_cell = f"{one_line[0].cpu_seconds:.1f} s" if one_line else ""
        print(f"| `{name}` | {one_line_cell} | {format_growth(small, large)} |", flush=True)

    for command in *TRAINING_COMMANDS, *COMMANDS:
        measure_job(command.split()[0], [*HMMHTR_COMMAND, *command.split()], has_one_line=command in COMMANDS)
    for call in PYTHON_TRAINING_CALL, *PYTHON_CALLS:
        command = [sys.executable, "-P", "-c", PYTHON_SETUP + call]
        measure_job(f"{call.partition('(')[0]}()", command, has_one_line=call in PYTHON_CALLS)


def _write_inputs(directory: Path) -> None:
    text_random, rng, rows = Random(0), np.random.default_rng(0), []
    (directory / "images").mkdir()
    for index in range(VALIDATION_LINE_COUNT + max(LINE_COUNTS)):
        seed, text = FIRST_WRITER_SEED + index // LINES_PER_WRITER, " ".join(generate_sentence(text_random).split()[:3])
        if index % LINES_PER_WRITER == 0:
            writer = SyntheticWriter.from_seed(seed)
        rows.append((f"images/{index}.png", text, f"writer-{seed}"))
        writer.render_line(text, rng).save(directory / rows[-1][0], compress_level=1)
    validation_rows, rows = rows[:VALIDATION_LINE_COUNT], rows[VALIDATION_LINE_COUNT:]
    for name, split_rows in {
        "val": validation_rows,
        "first": rows[: min(LINE_COUNTS)],
        **{count: rows[-count:] for count in (1, *LINE_COUNTS)},
    }.items():
        write_text(directory / f"{name}.tsv", format_tsv([("image", "text", "writer"), *split_rows]))
    write_text(directory / "phrases.txt", (f"{text}\n" for _, text, _ in validation_rows))
    for count in LINE_COUNTS:
        (directory / f"pages{count}").mkdir()
        for page_index, page_rows in enumerate(batched(rows[:count], LINES_PER_PAGE, strict=True)):
            page = Image.new("L", (600, 100 * LINES_PER_PAGE), 245)
            for row_index, (image_name, *_) in enumerate(page_rows):
                page.paste(Image.open(directory / image_name), (20, 100 * row_index))
            page.save(directory / f"pages{count}/{page_index}.png", compress_level=1)
