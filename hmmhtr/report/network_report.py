"""The report of an experiment with a network: its errors, its convergence, and where a paragraph reader attended."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from hmmhtr.common.files import PathLike
from hmmhtr.evaluation.breakdown import MarkedWord, mark_word_errors
from hmmhtr.experiments.network_results import AttendedParagraph, NetworkExperiment
from hmmhtr.report.images import to_data_url
from hmmhtr.report.invocation import Invocation
from hmmhtr.report.plots import plot_learning_curves
from hmmhtr.report.rendering import write_page

MAX_PARAGRAPH_COUNT = 6
STEP_COLORS = "#e69f00", "#56b4e9", "#009e73", "#cc79a7"  # from Okabe and Ito's palette for color blindness


class _Step(NamedTuple):
    color: str
    top: float  # of its label, in percent of the image's height
    words: list[MarkedWord]


class _Paragraph(NamedTuple):
    id: str
    cer: float
    row_count: int
    image_url: str
    steps: list[_Step]


def write_network_report(path: PathLike, experiment: NetworkExperiment, invocation: Invocation) -> None:
    error_rates = {pair.line.id: pair.errors.cer for pair in experiment.split_results["val-best-path"].evaluation.pairs}
    paragraphs = sorted(experiment.paragraphs, key=lambda paragraph: -error_rates[paragraph.id])
    ranks = np.linspace(0, len(paragraphs) - 1, min(MAX_PARAGRAPH_COUNT, len(paragraphs))).astype(int)
    write_page(
        path,
        "network.html",
        invocation=invocation,
        details=experiment.details,
        split_results={name: result.to_dict() for name, result in experiment.split_results.items()},
        stages=[
            (name, history.describe_convergence(), to_data_url(plot_learning_curves(history.epochs)))
            for name, history in experiment.histories.items()
        ],
        paragraphs=[_describe_paragraph(paragraphs[rank], error_rates[paragraphs[rank].id]) for rank in ranks],
    )


def _describe_paragraph(paragraph: AttendedParagraph, cer: float) -> _Paragraph:
    height, width = paragraph.ink.shape
    pixels = np.full((height, width, 3), 255.0)
    marked_words = iter(
        mark_word_errors(" ".join(paragraph.references).split(), " ".join(paragraph.hypotheses).split()).hypothesis
    )
    steps = []
    for index, (weights, text) in enumerate(zip(paragraph.weights, paragraph.hypotheses, strict=True)):
        color = STEP_COLORS[index % len(STEP_COLORS)]
        opacity = np.asarray(Image.fromarray(weights).resize((width, height), Image.Resampling.BILINEAR))
        pixels += 0.8 * opacity[..., None] * (np.array(ImageColor.getrgb(color)) - pixels)
        center_row = np.average(np.arange(len(weights)) + 0.5, weights=weights.sum(axis=1) + 1e-9)
        steps.append(_Step(color, 100 * center_row / len(weights), [next(marked_words) for _ in text.split()]))
    image = Image.fromarray((pixels * (1 - paragraph.ink[..., None] / 255)).astype(np.uint8))
    return _Paragraph(paragraph.id, cer, len(paragraph.references), to_data_url(image), steps)
