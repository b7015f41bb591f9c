"""Part 1 of the `explain` page: the steps from an image or from pen strokes to frames."""

from typing import Any

import numpy as np
from PIL import Image

from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.features import gradient, grid
from hmmhtr.features.front_end import extract_foreground
from hmmhtr.features.normalization import NORMALIZED_HEIGHT, NormalizedLine
from hmmhtr.features.pen.frames import PenLine
from hmmhtr.report.images import draw_heatmap, shrink_image, to_data_url
from hmmhtr.teaching.explanation import LineExplanation

type View = dict[str, Any]  # for the template; its entry "data" is for the script

PEN_MARKER_SIZE = 6  # pixels from the center


def build_window_view(explanation: LineExplanation) -> View:
    line = explanation.preprocessed.normalized
    assert line
    return _build_pen_view(explanation, line) if isinstance(line, PenLine) else _build_image_view(explanation, line)


def _build_pen_view(explanation: LineExplanation, line: PenLine) -> View:
    x, y = line.pixel_coordinates.T
    left, right, top, bottom = x - PEN_MARKER_SIZE, x + PEN_MARKER_SIZE, y - PEN_MARKER_SIZE, y + PEN_MARKER_SIZE
    commands = np.where(line.is_pen_down & np.roll(line.is_pen_down, 1) & (np.arange(len(x)) > 0), "L", "M")
    standard_scores = (line.ink - line.ink.mean(axis=1)[:, None]) / (line.ink.std(axis=1)[:, None] + 1e-6)
    return {
        "pen_path": " ".join(map("{}{:.1f},{:.1f}".format, commands, x, y, strict=True)),
        "pen_box": f"{left.min()} {top.min()} {right.max() - left.min()} {bottom.max() - top.min()}",
        "frames_url": to_data_url(draw_heatmap(0.5 + standard_scores / 4), lossless=True),
        "data": {
            "windowWidth": 1,
            "outlines": _format_outlines([left, right, right, left], [top, top, bottom, bottom]),
            "cells": line.ink.T.reshape(-1, 5, 5).astype(float).round(2).tolist(),
        },
    }


def _build_image_view(explanation: LineExplanation, line: NormalizedLine) -> View:
    settings = explanation.system.settings
    line_image = LineImageLoader().load(explanation.preprocessed.line)
    is_right_to_left = settings.direction == "rtl"
    foreground = extract_foreground(line_image.pixels, line_image.mask, settings)
    straightened = line_image._replace(pixels=foreground).straighten().pixels
    deslanted_image, core_zone_boundaries = _draw_deslanted_line(
        straightened[:, ::-1] if is_right_to_left else straightened, line
    )
    images = {
        "image": line_image.to_masked_image(),
        "foreground": Image.fromarray((255 * (1 - foreground)).astype(np.uint8)),
        "deslanted": deslanted_image,
    }
    width, cells, row_ranges = _compute_cells(explanation, line.ink)
    first_columns = np.arange(line.ink.shape[1]) - width // 2
    corner_rows = np.array([[0], [0], [NORMALIZED_HEIGHT], [NORMALIZED_HEIGHT]])
    x, y = line.map_to_image(first_columns + np.array([[0], [width], [width], [0]]), corner_rows)
    return {
        "images": {
            name: {"url": to_data_url(shrink_image(image, 400)), "size": image.size} for name, image in images.items()
        },
        "core_zone_boundaries": core_zone_boundaries,
        "frames_url": to_data_url(Image.fromarray(255 - line.ink), lossless=True),
        "data": {
            "windowWidth": width,
            "outlines": _format_outlines(foreground.shape[1] - 1 - x if is_right_to_left else x, y),
            "cells": cells.astype(float).round(2).tolist(),
            "gridRows": None if row_ranges is None else (row_ranges / NORMALIZED_HEIGHT).round(3).tolist(),
        },
    }


def _compute_cells(explanation: LineExplanation, ink: np.ndarray) -> tuple[int, np.ndarray, np.ndarray | None]:
    """Return the window's width, each frame's features as rows of cells, and the top and bottom of each frame's grid.

    Of the `gradient` features, the cells have the foreground channel.
    """
    settings, features = explanation.system.settings, explanation.system.front_end.extract_features(ink)
    foreground = ink * np.float32(1 / 255)
    match settings.features:
        case "grid":
            cells = features.reshape(-1, grid.GRID_SIZE, grid.GRID_SIZE)
            return settings.window, cells, grid.find_window_rows(foreground, settings.window)
        case "gradient":
            shape = -1, gradient.CELL_COLUMN_COUNT, gradient.CELL_ROW_COUNT, gradient.CHANNEL_COUNT
            centers, heights = gradient.locate_windows(foreground, recenter=settings.recentre)[:2]
            row_ranges = 0.5 + centers[:, None] + np.outer(heights, [-0.5, 0.5])
            cells = features[:, :-2].reshape(shape)[..., -1].transpose(0, 2, 1)
            return gradient.CELL_STRIDE * gradient.CELL_COLUMN_COUNT, cells, row_ranges
        case _:
            return 1, features.reshape(-1, 3, 3), None


def _format_outlines(x: Any, y: Any) -> list[list[list[float]]]:
    """Map the (4, frames) coordinates of the corners of each frame's window to (frames, 4, 2)."""
    return np.array([x, y], float).T.round(1).tolist()


def _draw_deslanted_line(foreground: np.ndarray, line: NormalizedLine) -> tuple[Image.Image, list[str]]:
    """Return `foreground` without skew and slant, and the SVG points of its x-height line and its baseline."""
    skew, slant, columns, center, half_height = line.geometry
    left = columns[0]
    top = (center - 2.5 * half_height).min()
    size = int(columns[-1] - left) + 1, int((center + 2.5 * half_height).max() - top) + 1
    x_coefficients = np.array([1, -slant, left - slant * top])
    matrix = [*x_coefficients, *(skew * x_coefficients + [0, 1, top])]
    image = Image.fromarray((255 * foreground).astype(np.uint8))
    deslanted_image = image.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    boundaries = [
        " ".join(map("{:.1f},{:.1f}".format, columns - left, center + sign * half_height - top, strict=True))
        for sign in (-1, 1)
    ]
    return deslanted_image.point(lambda value: 255 - value), boundaries
