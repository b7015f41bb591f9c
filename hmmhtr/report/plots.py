"""Plots for reports."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from hmmhtr.decoding.metadata import TuningTrial
from hmmhtr.report.images import ACCENT_COLOR


def plot_training_curve(iterations: Sequence[tuple[int, float]]) -> Image.Image:
    """Plot `iterations`: the Gaussian count and the log likelihood per frame of each Baum-Welch iteration."""
    gaussian_counts, log_likelihoods = zip(*iterations, strict=True)
    return _plot_series("iteration", {"log likelihood per frame": log_likelihoods, "Gaussians": gaussian_counts})


def plot_learning_curves(epochs: Sequence[tuple[float, float]]) -> Image.Image:
    """Plot `epochs`: the training loss and the validation CER of each epoch of a network."""
    losses, error_rates = zip(*epochs, strict=True)
    series = {"training loss": losses, "validation CER %": [100 * cer for cer in error_rates]}
    return _plot_series("epoch", series, y_scale="log")


def plot_tuning(trials: Sequence[TuningTrial], chosen_index: int | None) -> Image.Image:
    series = {"CER %": [100 * trial.cer for trial in trials], "WER %": [100 * trial.wer for trial in trials]}
    return _plot_series("trial", series, marked_index=chosen_index)


def _plot_series(
    x_label: str, series: Mapping[str, Sequence[float]], y_scale: str = "linear", marked_index: int | None = None
) -> Image.Image:
    figure = Figure(figsize=(10, 2.8), dpi=110, layout="constrained")
    for axes, (label, values) in zip(figure.subplots(1, len(series)), series.items(), strict=True):
        axes.plot(range(1, len(values) + 1), values, ".-", color=ACCENT_COLOR)
        if marked_index is not None:
            axes.plot(marked_index + 1, values[marked_index], "o", markersize=12, fillstyle="none", color="#d62718")
        axes.locator_params("x", integer=True)
        axes.set(xlabel=x_label, ylabel=label, yscale=y_scale if min(values) > 0 else "linear")
        axes.spines[["top", "right"]].set_visible(False)
    return _render_figure(figure)


def plot_error_curves(x_label: str, curves: Mapping[str, Mapping[str, tuple[float, float]]]) -> Image.Image:
    """Plot CER and WER against a setting. Each of `curves` maps the setting's values to (CER, WER)."""
    figure = Figure(figsize=(10, 3.6), dpi=110, layout="constrained")
    with rc_context({"text.parse_math": False}):
        for column, (axes, label) in enumerate(zip(figure.subplots(1, 2), ("CER %", "WER %"), strict=True)):
            for name, curve in curves.items():
                axes.plot(list(curve), [100 * rates[column] for rates in curve.values()], "o-", label=name)
            axes.set(xlabel=x_label, ylabel=label, ylim=(0, 1.1 * axes.get_ylim()[1]))
            axes.spines[["top", "right"]].set_visible(False)
        if len(curves) > 1:
            axes.legend(frameon=False)
        return _render_figure(figure)


def plot_front_end_stages(input_image: Image.Image, ink: np.ndarray, frames: np.ndarray) -> Image.Image:
    """Plot a line at each stage of the front end: `input_image`, its normalized `ink` and its `frames`."""
    figure = Figure(figsize=(10, 4), dpi=110, layout="constrained")
    panels = [
        ("Input image", np.asarray(input_image), "gray"),
        ("Foreground after skew, slant and size normalization", ink, "gray_r"),
        (f"Frames: {frames.shape[1]} features for each window position", frames.T, "viridis"),
    ]
    panels = panels if ink.dtype == np.uint8 else panels[::2]  # a pen trajectory is not an image
    for axes, (title, values, colormap) in zip(figure.subplots(len(panels)), panels, strict=True):
        axes.imshow(values, cmap=colormap, aspect="auto")
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_axis_off()
    return _render_figure(figure)


def _render_figure(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))
