"""Kaldi's training times, error rates and decoding times. Each is stored, so that an interrupted benchmark resumes."""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from frame_archives import FrameArchive
from kaldi_recipe import INITIAL_LM_SCALE, KaldiRecipe, get_child_seconds
from measurement import OperatingPoint, SystemMeasurements

TUNING_BEAM = 8
SCHEDULE_BEAM = 12  # for comparing the schedules


class KaldiMeasurements(NamedTuple):
    schedules: dict[float, SystemMeasurements]  # tied models; only that of the first schedule has all beams
    adapted: SystemMeasurements


class _ResumableRecipe(NamedTuple):
    recipe: KaldiRecipe

    def load_or_measure(self, name: str, measure: Callable[[], Any]) -> Any:
        path = self.recipe.directory / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(measure()))
        print(f"Kaldi, schedule {self.recipe.schedule:g}, {name}: {path.read_text()}", flush=True)
        return json.loads(path.read_text())

    def time_stage(self, stage: Callable[..., None], *arguments: object) -> float:
        def measure_seconds() -> float:
            start_seconds = get_child_seconds()
            stage(*arguments)
            return round(get_child_seconds() - start_seconds, 1)

        return self.load_or_measure(stage.__name__, measure_seconds)

    def tune_lm_scale(self, model: str, lm_scales: dict[str, float]) -> dict[str, float]:
        """Return `lm_scales` with the best scale of `model`."""
        lm_scales = lm_scales | {model: INITIAL_LM_SCALE}

        def select_scale() -> float:
            self.recipe.decode_lines([TUNING_BEAM, 1] if model == "mmi" else [1], lm_scales)  # computes the frames
            return self.recipe.tune_lm_scale(model)

        return lm_scales | {model: self.load_or_measure(f"{model}-scale", select_scale)}

    def measure_decoding(self, lm_scales: dict[str, float], beams: Sequence[float]) -> OperatingPoint:
        def measure_point() -> OperatingPoint:
            return OperatingPoint.from_errors(
                *self.recipe.decode_lines(beams, lm_scales), len(self.recipe.utterances["val"])
            )

        return OperatingPoint(
            *self.load_or_measure("-".join(["beams", *(f"{beam:g}" for beam in beams)]), measure_point)
        )


def measure_kaldi(
    directory: Path, training: FrameArchive, validation: FrameArchive, options: argparse.Namespace
) -> KaldiMeasurements:
    """Train a tied model on each of `options.kaldi_schedules`, and SAT and MMI models on the first."""
    jobs = [
        _ResumableRecipe(KaldiRecipe(directory / f"schedule-{schedule:g}", training, validation, schedule))
        for schedule in options.kaldi_schedules
    ]
    job, recipe = jobs[0], jobs[0].recipe
    tied_seconds = job.time_stage(recipe.train_tied_model)
    job.time_stage(recipe.build_graph, options.lm, options.kaldi_penalty)
    lm_scales = job.tune_lm_scale("tied", {})
    points = [job.measure_decoding(lm_scales, [beam]) for beam in dict.fromkeys([SCHEDULE_BEAM, *options.kaldi_beams])]
    schedules = {recipe.schedule: SystemMeasurements(tied_seconds, points)}

    adapted_seconds = tied_seconds + job.time_stage(recipe.train_sat_model) + job.time_stage(recipe.train_mmi_model)
    lm_scales = job.tune_lm_scale("mmi", lm_scales)
    adapted = SystemMeasurements(
        adapted_seconds, list(map(partial(job.measure_decoding, lm_scales), options.kaldi_passes))
    )

    for job in jobs[1:]:
        seconds = job.time_stage(job.recipe.train_tied_model)
        job.time_stage(job.recipe.build_graph, options.lm, options.kaldi_penalty)
        schedules[job.recipe.schedule] = SystemMeasurements(seconds, [job.measure_decoding(lm_scales, [SCHEDULE_BEAM])])
    return KaldiMeasurements(schedules, adapted)
