"""Draw a corpus with thousands of characters and no spaces, run the default experiment, and report its peak memory."""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CELL_SIZE = 48  # pixels
LINE_LENGTH = 15  # characters
COMPONENT_COUNT = 150
FIRST_CODE_POINT = 0x4E00


def create_glyphs(glyph_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (glyphs, strokes, 2 endpoints, 2) in the unit square: each glyph is two components side by side."""
    components = rng.uniform(0.08, 0.92, (COMPONENT_COUNT, 4, 2, 2)) * [0.5, 1]
    left, right = np.divmod(rng.choice(COMPONENT_COUNT**2, glyph_count, replace=False), COMPONENT_COUNT)
    return np.concatenate([components[left], components[right] + [0.5, 0]], axis=1)


def draw_line(glyphs: np.ndarray, rng: np.random.Generator) -> Image.Image:
    image = Image.new("L", ((len(glyphs) + 1) * CELL_SIZE, 2 * CELL_SIZE), 245)
    canvas = ImageDraw.Draw(image)
    for index, strokes in enumerate(glyphs):
        for stroke in (strokes + rng.normal(0, 0.015, strokes.shape)) * 0.9 + [index + 0.5, 0.5]:
            canvas.line((CELL_SIZE * stroke).ravel().tolist(), fill=40, width=2)
    return image


def write_split(manifest: Path, character_ids: np.ndarray, glyphs: np.ndarray, rng: np.random.Generator) -> None:
    rows = ["image\ttext"]
    for index, line_ids in enumerate(np.array_split(character_ids, len(character_ids) // LINE_LENGTH)):
        image_name = f"{manifest.stem}-{index}.png"
        draw_line(glyphs[line_ids], rng).save(manifest.parent / image_name)
        rows.append(f"{image_name}\t{''.join(map(chr, FIRST_CODE_POINT + line_ids))}")
    manifest.write_text("\n".join(rows), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for the corpus and the results")
    parser.add_argument("--characters", type=int, default=3000)
    parser.add_argument("--occurrences", type=int, default=4, help="of each character in the training lines")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    glyphs = create_glyphs(options.characters, rng)
    options.directory.mkdir(parents=True, exist_ok=True)
    training, validation = options.directory / "train.tsv", options.directory / "val.tsv"
    write_split(training, rng.permutation(np.arange(options.characters).repeat(options.occurrences)), glyphs, rng)
    write_split(validation, rng.integers(options.characters, size=50 * LINE_LENGTH), glyphs, rng)
    arguments = ["run", training, "--val", validation, "--out", options.directory / "run", "--overwrite"]
    subprocess.run([sys.executable, "-m", "hmmhtr", *arguments], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"peak memory {usage.ru_maxrss / 1e6:.2f} GB, {usage.ru_utime + usage.ru_stime:.0f} processor seconds")


if __name__ == "__main__":
    main()
