"""The page of a model: its summary, an image of each character's states, and one line's alignment during training."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from hmmhtr.decoding.metadata import ExampleAlignment, StateSummaries
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.report.images import to_data_url
from hmmhtr.report.inspection import describe_model
from hmmhtr.report.rendering import render_template

PIXELS_PER_FRAME = 5
MAX_STATE_IMAGES = 300
PLOTTED_ITERATIONS = {"at the flat start": 0, "after one iteration": 1, "after three": 3, "at the end": -1}


class StateImage(NamedTuple):
    character: str
    url: str
    width: int
    durations: list[float]


class AlignmentPlot(NamedTuple):
    text: str
    image_url: str
    frame_count: int
    curves: dict[str, list[str]]  # by iteration: the SVG points of each character's posterior


class ModelSummary(NamedTuple):
    state_images: list[StateImage]
    alignment: AlignmentPlot | None  # None for a loaded model, whose file contains no training line


def render_model_report(system: RecognitionSystem) -> str:
    return render_template("model.html", facts=describe_model(system), model_summary=build_model_summary(system))


def build_model_summary(system: RecognitionSystem) -> ModelSummary | None:
    summaries, example = system.record.state_summaries, system.record.example_alignment
    if summaries is None:
        return None
    return ModelSummary(
        list(islice(_draw_states(system, summaries), MAX_STATE_IMAGES)), example and _plot_alignment(system, example)
    )


def _plot_alignment(system: RecognitionSystem, example: ExampleAlignment) -> AlignmentPlot:
    names = system.optical_model.alphabet.model_names
    return AlignmentPlot(
        "".join(names[character] for character in example.characters).strip(),
        to_data_url(Image.fromarray(255 - example.ink), lossless=True),
        example.posteriors.shape[2],
        {
            label: list(map(_format_posterior_curve, example.posteriors[index]))
            for label, index in PLOTTED_ITERATIONS.items()
        },
    )


def _format_posterior_curve(posteriors: np.ndarray) -> str:
    frames = np.flatnonzero(posteriors).tolist() or [0]
    points = (f"{frame + 0.5},{255 - posteriors[frame]}" for frame in range(frames[0], frames[-1] + 1))
    return f"{frames[0] - 0.5},255 {' '.join(points)} {frames[-1] + 1.5},255"


def _draw_states(system: RecognitionSystem, summaries: StateSummaries) -> Iterator[StateImage]:
    """Yield each character's states side by side, each as wide as its duration, above a bar that separates them."""
    topology, names = system.optical_model.topology, system.optical_model.alphabet.model_names
    for name, offset, state_count in list(zip(names, topology.state_offsets, topology.state_counts, strict=True))[1:]:
        columns, durations = (array[offset : offset + state_count] for array in summaries)
        widths = np.maximum(np.rint(PIXELS_PER_FRAME * durations), 1).astype(int)
        separator_bar = np.tile([0.9, 0.35], state_count)[:state_count] * [[0], [1], [1]]
        ink_intensity = np.repeat(np.vstack([columns.T / max(columns.max(), 100), separator_bar]), widths, axis=1)
        image = Image.fromarray((255 * (1 - ink_intensity)).astype(np.uint8))
        yield StateImage(name, to_data_url(image, lossless=True), image.width, durations.tolist())
