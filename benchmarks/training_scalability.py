"""Measure the peak memory and the iteration time of training on N and on 10 N augmented lines."""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image

import hmmhtr
from hmmhtr.common.files import write_text
from hmmhtr.formats.delimited import format_tsv
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.training.trainer import Trainer


def write_augmented_lines(corpus: hmmhtr.Corpus, line_count: int, output_directory: Path) -> list[tuple[str, str]]:
    """Write `line_count` images, cycling through `corpus`, and return their file names and transcripts.

    Each image has a random shear and horizontal scale, and is downsampled by 2 to save disk space.
    """
    rng = np.random.default_rng(0)
    manifest_rows = []
    for index, line in enumerate(islice(cycle(corpus), line_count)):
        image = Image.open(line.image).convert("L").reduce(2)
        shear, x_scale = rng.normal([0, 1], [0.1, 0.07])
        size = int((image.width + 40) / x_scale), image.height
        matrix = x_scale, shear, -20, 0, 1, 0
        augmented = image.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=255)
        augmented.save(output_directory / f"{index}.png", compress_level=1)
        manifest_rows.append((f"{index}.png", line.text))
    return manifest_rows


def measure_training(manifest_path: Path, validation_path: Path) -> str:
    """Train on `manifest_path`, and return a summary of this process's peak memory and CPU time."""
    iterations = []
    run_iteration = Trainer.run_iteration

    def run_timed_iteration(*args: Any, **kwargs: Any) -> OpticalModel:
        start_time = time.process_time()
        model = run_iteration(*args, **kwargs)
        iterations.append((time.process_time() - start_time, len(model.mixtures.weights)))
        return model

    validation = hmmhtr.read_corpus(validation_path)[::10]
    with patch.object(Trainer, "run_iteration", run_timed_iteration):
        hmmhtr.train(hmmhtr.read_corpus(manifest_path), validation=validation, mmi_passes=0, final_passes=1, jobs=1)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    iteration_seconds, gaussian_count = iterations[-1]
    return (
        f"{peak_megabytes:.0f} MB; {time.process_time():.0f} s; "
        f"last iteration {iteration_seconds:.1f} s, {gaussian_count} Gaussians"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("val", type=Path)
    parser.add_argument("--lines", type=int, default=6000, metavar="N", help="the line count of the smaller run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ["XDG_CACHE_HOME"] = temp_directory
        manifest_path = Path(temp_directory, "train.tsv")
        corpus = hmmhtr.read_corpus(options.train)
        manifest_rows = write_augmented_lines(corpus, 10 * options.lines, Path(temp_directory))
        for line_count in options.lines, 10 * options.lines:
            write_text(manifest_path, format_tsv([("image", "text"), *manifest_rows[:line_count]]))
            with ProcessPoolExecutor(1) as pool:  # a new process has its own peak memory and CPU time
                summary = pool.submit(measure_training, manifest_path, options.val).result()
            print(f"{line_count} lines: {summary}", flush=True)


if __name__ == "__main__":
    main()
