"""Synthetic cursive handwriting: pen trajectories of letters, joined within a word and rendered in a writer's style.

Each line of `letters.txt` has a letter and the control points of its main stroke, with the baseline at 0 and the
x-height at 10. A repeated point is a cusp. A stroke after a slash is a delayed stroke, such as a dot or a crossbar,
which is drawn after the rest of the word.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np
from PIL import Image, ImageDraw
from scipy.interpolate import Akima1DInterpolator

OVERSAMPLING = 2
MARGIN = 10  # pixels
LINE_SPACING_RANGE = 3.2, 4.5  # x-heights


@cache
def load_letter_templates() -> dict[str, list[np.ndarray]]:
    """Return the control points of each letter's main stroke and then of its delayed strokes, in x-heights."""
    text_lines = files(__package__).joinpath("letters.txt").read_text("utf-8").splitlines()
    return {
        line[0]: [
            np.array([point.split(",") for point in stroke.split()], float) / 10 for stroke in line[1:].split("/")
        ]
        for line in text_lines
    }


@dataclass(frozen=True)
class SyntheticWriter:
    """The style parameters of one writer. Lengths are in x-heights, except for `x_height`."""

    slant: float  # the horizontal shear
    horizontal_scale: float
    stroke_width: float
    word_spacing: float
    x_height: float  # pixels
    jitter: float  # the standard deviation of the noise in each instance of a letter
    baseline_amplitude: float  # of a sinusoidal vertical displacement
    template_offsets: dict[str, np.ndarray]  # this writer's fixed displacement of each letter's control points

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        """Return a writer with random style parameters, determined by `seed`."""
        rng = np.random.default_rng([0, seed])
        return cls(
            slant=rng.uniform(-0.25, 0.6),
            horizontal_scale=rng.uniform(0.8, 1.35),
            stroke_width=rng.uniform(0.09, 0.2),
            word_spacing=rng.uniform(0.7, 1.6),
            x_height=rng.uniform(15, 24),
            jitter=rng.uniform(0.03, 0.08),
            baseline_amplitude=rng.uniform(0.03, 0.2),
            template_offsets={
                letter: rng.normal(0, 0.07, strokes[0].shape) for letter, strokes in load_letter_templates().items()
            },
        )

    def generate_strokes(self, text: str, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the (points, 2) coordinates of each stroke, in oversampled pixels, with y increasing downward.

        `text` may contain only lowercase letters and spaces.
        """
        phase = rng.uniform(0, 2 * np.pi)
        skew = rng.normal(0, 0.01)
        strokes = []
        for control_points in self._generate_control_points(text, rng):
            x, y = _interpolate_stroke(control_points).T
            sheared_x = self.horizontal_scale * x + self.slant * y
            displaced_y = y + self.baseline_amplitude * np.sin(x / 3 + phase) + skew * x
            strokes.append(np.column_stack([sheared_x, -displaced_y]) * self.x_height * OVERSAMPLING)
        return strokes

    def render_line(self, text: str, rng: np.random.Generator) -> Image.Image:
        """Return a grayscale line image of `text`."""
        return self._draw_strokes(self.generate_strokes(text, rng))

    def render_paragraph(self, texts: Sequence[str], rng: np.random.Generator) -> Image.Image:
        """Return a grayscale image with one line for each of `texts`, at slightly irregular positions."""
        line_spacing, strokes = rng.uniform(*LINE_SPACING_RANGE), []
        for index, text in enumerate(texts):
            offset = rng.normal([0, index * line_spacing], [0.5, 0.1]) * self.x_height * OVERSAMPLING
            strokes += [points + offset for points in self.generate_strokes(text, rng)]
        return self._draw_strokes(strokes)

    def _draw_strokes(self, strokes: Sequence[np.ndarray]) -> Image.Image:
        origin = np.vstack(strokes).min(axis=0) - MARGIN * OVERSAMPLING
        image_size = (np.vstack(strokes).max(axis=0) - origin).astype(int) + MARGIN * OVERSAMPLING
        image = Image.new("L", image_size.tolist(), 245)
        canvas = ImageDraw.Draw(image)
        thickness = round(self.stroke_width * self.x_height * OVERSAMPLING)
        for points in strokes:
            canvas.line((points - origin).ravel().tolist(), fill=40, width=thickness)
            for endpoint in points[[0, -1]] - origin:
                canvas.circle(endpoint.tolist(), thickness / 2, fill=40)
        return image.reduce(OVERSAMPLING)

    def _generate_control_points(self, text: str, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield, for each word of `text`, its joined main strokes as one array, and then each delayed stroke."""
        x = 0.0
        for word in text.split():
            main_strokes, delayed_strokes = [], []
            for letter in word:
                main_template, *delayed_templates = load_letter_templates()[letter]
                scale = rng.normal(1, self.jitter, 2)
                noise = rng.normal(0, self.jitter, main_template.shape)
                main_strokes.append((main_template + self.template_offsets[letter] + noise) * scale + [x, 0])
                for template in delayed_templates:
                    delayed_strokes.append(template * scale + [x, 0] + rng.normal(0, 1.5 * self.jitter, 2))
                x += main_template[:, 0].max() * scale[0] + 0.25
            yield np.vstack(main_strokes)
            yield from delayed_strokes
            x += self.word_spacing * rng.uniform(0.7, 1.3)


def _interpolate_stroke(control_points: np.ndarray) -> np.ndarray:
    """Return five points per control point on a modified Akima spline. Fewer than three are returned unchanged."""
    point_count = len(control_points)
    if point_count < 3:
        return control_points
    spline = Akima1DInterpolator(np.arange(point_count), control_points, method="makima")
    return spline(np.linspace(0, point_count - 1, 5 * point_count))
