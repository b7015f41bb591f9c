"""One epoch's examples for a network: distorted lines, paragraphs stacked from them, and whole paragraphs."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from PIL import Image

from hmmhtr.features.raw_pixels import MARGIN
from hmmhtr.training.augmentation import distort_image

LINES_PER_BATCH = 8
MAX_STACKED_LINE_COUNT = 8
LINE_SPACING_RANGE = 0.95, 1.9  # relative to the height that contains 98% of a line's ink
MAX_INDENTATION = 40  # pixels
WHOLE_PARAGRAPH_FRACTION = 0.3  # of the lines of an epoch; such a batch has many lines for one update


class Example(NamedTuple):
    ink: np.ndarray  # (rows, columns) uint8
    transcripts: Sequence[np.ndarray]  # the symbol ids of each line
    line_centers: np.ndarray | None = None  # in pixels from the top, if they are known


def generate_line_batches(
    lines: Sequence[Example], rng: np.random.Generator, *, is_raw: bool
) -> Iterator[list[Example]]:
    """Yield each of `lines` once, distorted, together with lines of similar width, which minimizes padding."""
    widths = [max(round(line.ink.shape[1] * np.exp(rng.normal(0, 0.1))), 2) for line in lines]
    batches = list(batched(np.argsort(widths), LINES_PER_BATCH, strict=False))
    for batch_index in rng.permutation(len(batches)):
        yield [_distort_line(lines[index], widths[index], rng, is_raw=is_raw) for index in batches[batch_index]]


def generate_paragraph_batches(
    lines: Sequence[Example], paragraphs: Sequence[Example], rng: np.random.Generator
) -> Iterator[list[Example]]:
    """Yield `lines` in random stacks, and a sample of `paragraphs`.

    A batch's stacks have equal line counts, which leave out at most one of its lines. The sample is at least large
    enough to supply as many lines as `paragraphs` have beyond `lines`.
    """
    paragraph_line_count = sum(len(paragraph.transcripts) for paragraph in paragraphs)
    probability = max(WHOLE_PARAGRAPH_FRACTION, 1 - len(lines) / max(paragraph_line_count, 1))
    sources: list[Example | tuple[int, ...]] = [paragraph for paragraph in paragraphs if rng.random() < probability]
    sources += batched(rng.permutation(len(lines)).tolist(), MAX_STACKED_LINE_COUNT, strict=False)
    for source in map(sources.__getitem__, rng.permutation(len(sources))):
        if isinstance(source, Example):
            yield [source._replace(ink=_transform_affine(source.ink, rng, slant_deviation=0))]
            continue
        width_factor = np.exp(rng.normal(0, 0.08))
        distorted_lines = [
            _distort_line(lines[index], max(round(width_factor * lines[index].ink.shape[1]), 2), rng, is_raw=True)
            for index in source
        ]
        line_count = int(rng.choice([count for count in range(1, len(source) + 1) if len(source) % count < 2]))
        stacks = batched(distorted_lines, line_count, strict=False)
        yield [stack_lines(stack, rng) for stack in stacks if len(stack) == line_count]


def stack_lines(lines: Sequence[Example], rng: np.random.Generator) -> Example:
    """Return a paragraph of `lines` with random spacing, at which ascenders and descenders may overlap."""
    tops, centers, bottoms = np.array([_compute_row_quantiles(line.ink, [0.01, 0.5, 0.99]) for line in lines]).T
    spacing = np.median(bottoms - tops + 1) * rng.uniform(*LINE_SPACING_RANGE)
    first_rows = np.cumsum(spacing * np.exp(rng.normal(0, 0.06, len(lines)))) - centers
    first_rows = (first_rows - first_rows.min() + rng.exponential(4)).astype(int)
    first_columns = (MAX_INDENTATION * rng.random(len(lines)) ** 4).astype(int)
    last_pixels = np.array([line.ink.shape for line in lines]) + np.column_stack([first_rows, first_columns])
    ink = np.zeros(last_pixels.max(axis=0), np.uint8)
    for line, top, left, (bottom, right) in zip(lines, first_rows, first_columns, last_pixels, strict=True):
        np.maximum(ink[top:bottom, left:right], line.ink, out=ink[top:bottom, left:right])
    return Example(ink, [line.transcripts[0] for line in lines], first_rows + centers + 0.5)


def _distort_line(line: Example, width: int, rng: np.random.Generator, *, is_raw: bool) -> Example:
    ink = distort_image(line.ink, width, rng).ink
    return line._replace(ink=_transform_affine(ink, rng, slant_deviation=0.1) if is_raw else ink)


def _transform_affine(ink: np.ndarray, rng: np.random.Generator, slant_deviation: float) -> np.ndarray:
    """Return the raw image `ink` with a random size, slant, skew and position, and with blank margins."""
    scale_x, scale_y = np.exp(rng.normal(0, [0.03, 0.08]))
    matrix = np.array([[scale_x, rng.normal(0, slant_deviation)], [rng.normal(0, 0.004), scale_y]])
    size = np.array(ink.shape[::-1])
    output_size = (np.abs(matrix) @ np.maximum(size - 2 * MARGIN, 1)).astype(int) + 1
    inverse = np.linalg.inv(matrix)
    coefficients = np.column_stack([inverse, size / 2 - inverse @ output_size / 2]).ravel().tolist()
    image = Image.fromarray(ink).transform(
        output_size.tolist(), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR
    )
    top, left = int(rng.integers(2 * MARGIN)), int(rng.integers(3 * MARGIN))
    return np.pad(np.asarray(image), ((top, 1), (left, MARGIN)))


def _compute_row_quantiles(ink: np.ndarray, quantiles: Sequence[float]) -> np.ndarray:
    cumulative_ink = np.cumsum(ink.sum(axis=1) + 1e-6)
    return np.searchsorted(cumulative_ink, np.multiply(quantiles, cumulative_ink[-1]))
