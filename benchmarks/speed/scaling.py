"""How time and memory grow when the lines are ten times as long, or the lexicon or the text ten times as large."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from measurement import CommandRunner, format_growth
from PIL import Image

import hmmhtr
from hmmhtr.common.files import read_text_lines, write_text
from hmmhtr.formats.delimited import format_tsv

BASE_LINE_COUNT = 60
LONG_LINE_COUNT = 12
SCALE_FACTORS = (1, 10)
SMALL_MODEL_OPTIONS = "--preset", "classic", "--set", "states=8", "--set", "gaussians=8", "--set", "tune="
SCRATCH_MODEL_OUTPUT = "-o", "out.hmmhtr", "--overwrite"


def measure_scaling(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Print each command's cost and its growth. The inputs are training lines, on which no setting was tuned."""
    _write_inputs(runner.working_directory, hmmhtr.read_corpus(options.train), options.text)
    for dimension, templates in _build_command_templates(options.model).items():
        for template in templates:
            small, large = (
                runner.run_hmmhtr(*(str(argument).format(factor) for argument in template), clear_cache=True)
                for factor in SCALE_FACTORS
            )
            print(f"| {dimension} | `{template[0]}` | {format_growth(small, large)} |", flush=True)


def _build_command_templates(model_path: Path) -> dict[str, list[tuple[object, ...]]]:
    """Return the commands for each input dimension. `{}` in an argument stands for the scale factor."""
    training_options = "--val", "val.tsv", *SMALL_MODEL_OPTIONS
    return {
        "line length": [
            ("train", "long{}.tsv", *training_options, *SCRATCH_MODEL_OUTPUT),
            ("recognize", model_path, "long{}.tsv", "--format", "jsonl"),
            ("align", model_path, "long{}.tsv"),
            ("explain", model_path, "long{}.tsv", "-o", "explain{}.html"),
        ],
        "lexicon": [
            ("tune", model_path, "val.tsv", "--lexicon", "words{}.txt", *SCRATCH_MODEL_OUTPUT),
            ("rank", model_path, "val.tsv", "--lexicon", "words{}.txt"),
        ],
        "text": [
            ("lm", "text{}.txt", "-o", "text{}.arpa"),
            ("inspect", "text{}.arpa"),
            ("train", "lines.tsv", "--text", "text{}.txt", *training_options, *SCRATCH_MODEL_OUTPUT),
        ],
    }


def _write_inputs(output_directory: Path, corpus: hmmhtr.Corpus, text_path: Path) -> None:
    text_lines = list(read_text_lines(text_path))
    vocabulary = {word for text_line in text_lines for word in text_line.split()}
    words = sorted(vocabulary, key=lambda word: (len(word) < 3, word[::-1]))
    for factor in SCALE_FACTORS:
        stride = 10 // factor
        long_lines = list(_write_tiled_lines(output_directory, corpus[:BASE_LINE_COUNT], factor))
        _write_manifest(output_directory / f"long{factor}.tsv", long_lines)
        write_text(output_directory / f"text{factor}.txt", (f"{text_line}\n" for text_line in text_lines[::stride]))
        write_text(output_directory / f"words{factor}.txt", (f"{word}\n" for word in words[::stride]))
    _write_manifest(output_directory / "lines.tsv", corpus[:BASE_LINE_COUNT])
    _write_manifest(output_directory / "val.tsv", corpus[-10:])


def _write_manifest(path: Path, lines: Sequence[hmmhtr.Line]) -> None:
    rows = [(line.image, line.text, line.writer or "") for line in lines]
    write_text(path, format_tsv([("image", "text", "writer"), *rows]))


def _write_tiled_lines(
    output_directory: Path, lines: Sequence[hmmhtr.Line], repeat_count: int
) -> Iterator[hmmhtr.Line]:
    """Yield about LONG_LINE_COUNT of `lines`, each with its image and its transcript repeated `repeat_count` times."""
    for line in lines[:: len(lines) // LONG_LINE_COUNT]:
        gray = np.asarray(Image.open(line.image).convert("L"))
        padded = np.pad(gray, ((0, 0), (0, 40)), constant_values=gray.max())
        image_path = output_directory / f"{line.id}-{repeat_count}.png"
        Image.fromarray(np.tile(padded, repeat_count)).save(image_path)
        yield hmmhtr.Line(image_path.stem, image_path, " ".join([line.text] * repeat_count), line.writer)
