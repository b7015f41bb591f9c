"""The demo's corpus: lines with manifests, and paragraphs with transcript files."""

from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from hmmhtr.common.files import open_atomic, write_text
from hmmhtr.corpus.reader import read_corpus
from hmmhtr.data.lines import Corpus
from hmmhtr.demo.sentences import generate_sentence
from hmmhtr.demo.synthetic_writer import SyntheticWriter
from hmmhtr.execution.executor import Executor
from hmmhtr.formats.delimited import format_tsv

PARAGRAPH_LINE_COUNTS = range(3, 9)


class SplitSpecification(NamedTuple):
    name: str
    writer_ids: range
    image_count: int
    has_unknown_word: bool = False

    def get_image_name(self, index: int) -> str:
        return f"images/{self.name}-{index:03}.png"

    def get_paragraph_stem(self, index: int) -> str:
        return f"paragraphs/{self.name}/{self.name}-{index:03}"

    def get_writer_id(self, index: int) -> int:
        return self.writer_ids[index % len(self.writer_ids)]


TRAINING, VALIDATION = SplitSpecification("train", range(26), 520), SplitSpecification("val", range(26, 32), 120)
TEST_SETS = {
    "seen writers": SplitSpecification("seen", range(26), 104),
    "unseen writers": SplitSpecification("unseen", range(32, 40), 104),
    "unseen, unknown word": SplitSpecification("unknown", range(32, 40), 104, has_unknown_word=True),
}
PARAGRAPH_SETS = TRAINING._replace(image_count=78), VALIDATION._replace(image_count=24)


def list_corpus_files(directory: Path) -> list[Path]:
    names = []
    for split in (TRAINING, VALIDATION, *TEST_SETS.values()):
        names += [f"{split.name}.tsv", *map(split.get_image_name, range(split.image_count))]
    for split in PARAGRAPH_SETS:
        stems = map(split.get_paragraph_stem, range(split.image_count))
        names += [stem + suffix for stem in stems for suffix in (".png", ".gt.txt")]
    return [directory / name for name in names]


def generate_corpus(directory: Path, split: SplitSpecification, executor: Executor, used_texts: set[str]) -> Corpus:
    """Write the images and the manifest of `split`. Its sentences are not in `used_texts`, and are added to it."""
    texts = _generate_new_sentences(Random(split.name), split.image_count, split, used_texts)
    writers = {writer_id: SyntheticWriter.from_seed(writer_id) for writer_id in split.writer_ids}

    def render_line(index: int) -> tuple[str, str, str]:
        writer_id = split.get_writer_id(index)
        image = writers[writer_id].render_line(texts[index], np.random.default_rng([index, *split.name.encode()]))
        _save_image(directory / split.get_image_name(index), image)
        return split.get_image_name(index), texts[index], f"writer-{writer_id}"

    rows = executor.map(render_line, range(split.image_count), "Rendering")
    write_text(directory / f"{split.name}.tsv", format_tsv([("image", "text", "writer"), *rows]))
    return read_corpus(directory / f"{split.name}.tsv")


def generate_paragraphs(directory: Path, split: SplitSpecification, executor: Executor, used_texts: set[str]) -> None:
    """Write an image and a transcript for each paragraph of `split`, with a new sentence in each line."""
    random = Random(f"{split.name} paragraphs")
    paragraphs = [
        _generate_new_sentences(random, random.choice(PARAGRAPH_LINE_COUNTS), split, used_texts)
        for _ in range(split.image_count)
    ]

    def render_paragraph(index: int) -> None:
        writer, stem = SyntheticWriter.from_seed(split.get_writer_id(index)), split.get_paragraph_stem(index)
        image = writer.render_paragraph(paragraphs[index], np.random.default_rng(list(stem.encode())))
        _save_image(directory / f"{stem}.png", image)
        write_text(directory / f"{stem}.gt.txt", (f"{text}\n" for text in paragraphs[index]))

    list(executor.map(render_paragraph, range(split.image_count), "Rendering"))


def _generate_new_sentences(random: Random, count: int, split: SplitSpecification, used_texts: set[str]) -> list[str]:
    texts = list[str]()
    while len(texts) < count:
        if (text := generate_sentence(random, unknown_word=split.has_unknown_word)) not in used_texts:
            used_texts.add(text)
            texts.append(text)
    return texts


def _save_image(path: Path, image: Image.Image) -> None:
    with open_atomic(path) as file:
        image.save(file, "PNG", compress_level=1)
