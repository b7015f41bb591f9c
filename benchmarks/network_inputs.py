"""The inputs of `networks.sh`: the training transcripts, and each page's lines stacked into one paragraph image."""

import argparse
from pathlib import Path

import numpy as np

import hmmhtr
from hmmhtr.common.files import write_text
from hmmhtr.corpus.images import to_pillow_image
from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.data.lines import Line
from hmmhtr.data.paragraphs import find_paragraphs


def stack_lines(lines: list[Line]) -> np.ndarray:
    """Return the images of `lines` from top to bottom, without gaps, and padded on the right with their background."""
    loader = LineImageLoader()
    images = [loader.load(line).fill_background() for line in lines]
    width = max(image.shape[1] for image in images)
    return np.vstack(
        [np.pad(image, ((0, 0), (0, width - image.shape[1])), constant_values=np.median(image)) for image in images]
    )


def write_paragraphs(lines: list[Line], directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for indices in find_paragraphs(lines):
        paragraph = [lines[index] for index in indices]
        name = paragraph[0].id.replace("/", "-")
        to_pillow_image(stack_lines(paragraph)).save(directory / f"{name}.png")
        write_text(directory / f"{name}.gt.txt", (f"{line.text}\n" for line in paragraph))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "val", "output_directory"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    training, validation = (
        [line for line in hmmhtr.read_corpus(path) if line.text] for path in (arguments.train, arguments.val)
    )
    write_text(arguments.output_directory / "transcripts.txt", (f"{line.text}\n" for line in training))
    write_paragraphs(training, arguments.output_directory / "paragraphs" / "train")
    write_paragraphs(validation, arguments.output_directory / "paragraphs" / "val")


if __name__ == "__main__":
    main()
