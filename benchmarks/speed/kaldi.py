"""Comparing hmmhtr with Kaldi on the same features, lexicon and ARPA file: tied models, then adaptation with MMI."""

import argparse
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from frame_archives import FrameArchive
from hmmhtr_measurements import measure_hmmhtr
from kaldi_measurements import measure_kaldi
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from measurement import CommandRunner, OperatingPoint, print_comparison

import hmmhtr

WER_MARGIN = 2  # percentage points above Kaldi's best, at which the decoders are compared again


def compare_with_kaldi(runner: CommandRunner, options: argparse.Namespace) -> None:
    directory = options.kaldi_directory or runner.working_directory
    directory.mkdir(parents=True, exist_ok=True)
    inputs_path = directory / "inputs.txt"
    inputs = "".join(f"{name}: {getattr(options, name)}\n" for name in ("train", "val", "model", "lm", "kaldi_penalty"))
    if inputs_path.exists() and inputs_path.read_text("utf-8") != inputs:
        sys.exit(f"{directory} has measurements for the inputs in {inputs_path.name}. Pass another --kaldi-directory.")
    inputs_path.write_text(inputs, "utf-8")
    archives = FrameArchive(directory / "train.ark"), FrameArchive(directory / "val.ark")
    for archive, corpus_path in zip(archives, (options.train, options.val), strict=True):
        if not archive.table_path.exists():
            archive.write_corpus(hmmhtr.read_corpus(corpus_path), hmmhtr.load(options.model))
    kaldi = measure_kaldi(directory, *archives, options)
    kaldi_tied = kaldi.schedules[options.kaldi_schedules[0]]
    short_schedule, tied, adapted = measure_hmmhtr(options)

    for (schedule, (seconds, points)), system in product(kaldi.schedules.items(), (short_schedule, tied)):
        task = f"frames to a tied model, WER {min(system.points).wer:.2f}"
        peer_name = f"Kaldi, schedule {schedule:g}, WER {points[0].wer:.2f}"
        print_comparison(task, peer_name, seconds, system.training_seconds, "s")
    for margin in 0, WER_MARGIN:
        _compare_decoding("a line", kaldi_tied.points, tied.points, min(kaldi_tied.points).wer + margin)
    best_point, best_kaldi_point = min(adapted.points), min(kaldi.adapted.points)
    print_comparison(
        f"frames to an MMI model, adapted CER {best_point.cer:.2f}, WER {best_point.wer:.2f}",
        f"Kaldi with SAT, CER {best_kaldi_point.cer:.2f}, WER {best_kaldi_point.wer:.2f}",
        kaldi.adapted.training_seconds,
        adapted.training_seconds,
        "s",
    )
    for point in kaldi.adapted.points:
        _compare_decoding("a line with adaptation", kaldi.adapted.points, adapted.points, point.wer)
    curves = {
        "Kaldi, tied": kaldi_tied,
        "Kaldi, SAT and MMI": kaldi.adapted,
        "hmmhtr, tied": tied,
        "hmmhtr, MMI and adaptation": adapted,
    }
    _plot_operating_points({name: system.points for name, system in curves.items()}, options.plot)


def _compare_decoding(
    task: str, kaldi_points: Sequence[OperatingPoint], points: Sequence[OperatingPoint], max_wer: float
) -> None:
    """Print the ratio between each system's fastest setting whose WER is at most `max_wer`."""
    if min(points).wer > max_wer:
        print(f"{task}: hmmhtr does not reach a WER of {max_wer:.2f}.")
        return
    milliseconds = (
        min(point.milliseconds for point in side if point.wer <= max_wer) for side in (kaldi_points, points)
    )
    print_comparison(f"{task}, at WER {max_wer:.2f} or better", "Kaldi", *milliseconds, "ms")


def _plot_operating_points(points_by_system: dict[str, list[OperatingPoint]], output_path: Path) -> None:
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, points in points_by_system.items():
        axes.plot(*zip(*sorted((point.milliseconds, point.wer) for point in points), strict=True), "o-", label=name)
    axes.set(xscale="log", xlabel="CPU milliseconds per line, from frames to text", ylabel="WER, %")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(output_path, dpi=110)
