"""hmmhtr's training times, error rates and decoding times under the conditions of the Kaldi recipe.

The lexicon is closed, and there is no context across lines. The times leave out line normalization and the gradient
features. They include PCA, LDA and MMI's distortion of the lines. Kaldi is given a trained model's frames, which
already have its LDA and semi-tied transform.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from measurement import OperatingPoint, SystemMeasurements, time_call

import hmmhtr
from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.evaluation.error_rates import ErrorCounts, count_errors
from hmmhtr.execution.executor import Executor
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_lines
from hmmhtr.settings import Settings, read_overrides
from hmmhtr.training.datasets import EvaluationSet, prepare_datasets
from hmmhtr.training.pipeline import build_alphabet, tune_language_models
from hmmhtr.training.schedule import TrainingSchedule
from hmmhtr.training.splits import Splits

BASELINE_SETTINGS: dict[str, Any] = {"open_vocabulary": False, "line_context": False}


class HmmhtrMeasurements(NamedTuple):
    short_schedule: SystemMeasurements  # a smaller tied model
    tied: SystemMeasurements
    adapted: SystemMeasurements  # with MMI and writer adaptation


@dataclass(frozen=True, eq=False)
class _TimedFrontEnd(FrontEnd):
    feature_seconds: list[float] = field(default_factory=list)  # of each call, in this object and all its copies

    def extract_features(self, ink: np.ndarray) -> np.ndarray:
        start_time = time.thread_time()
        features = super().extract_features(ink)
        self.feature_seconds.append(time.thread_time() - start_time)
        return features

    def time_without_features[Result](self, function: Callable[[], Result]) -> tuple[Result, float]:
        self.feature_seconds.clear()
        result, seconds = time_call(function)
        return result, seconds - sum(self.feature_seconds)


def measure_hmmhtr(options: argparse.Namespace) -> HmmhtrMeasurements:
    splits, executor = Splits(hmmhtr.read_corpus(options.train), hmmhtr.read_corpus(options.val)), Executor(1)
    warm_up = hmmhtr.train(splits.training[:16], validation=splits.validation[:4], distorted_lines=0, unit="word")
    warm_up.recognize_all(splits.validation[:4])  # all kernels are now compiled

    datasets = prepare_datasets(splits, Settings.from_preset("strong", **BASELINE_SETTINGS), executor)
    alphabet = build_alphabet(datasets.training, datasets.settings)
    sources = LmSources.read([], options.lm, None, datasets.settings, "utf-8")
    language_models = sources.build_language_models(datasets.training.texts, alphabet, datasets.settings)

    def measure_system(changes: dict[str, Any], beams: list[float]) -> SystemMeasurements:
        settings = datasets.settings.with_changes(changes | {"beam": datasets.settings.beam})  # the beam is not tuned
        front_end = _TimedFrontEnd(settings)
        # Like Kaldi's, MMI's update is kept without validation.
        schedule = TrainingSchedule(datasets.training.batches, alphabet, front_end, settings, lambda *_: 1, executor)
        model, seconds = front_end.time_without_features(schedule.train_model)
        print(f"hmmhtr with {changes}: trained {len(model.mixtures.weights)} Gaussians in {seconds:.1f} s", flush=True)
        system = hmmhtr.Recognizer(settings, model, *language_models, front_end=schedule.front_end)
        system = tune_language_models(system, language_models, datasets.validation, executor)
        return SystemMeasurements(
            seconds, [_measure_decoding(system.with_settings(beam=beam), datasets.validation) for beam in beams]
        )

    tied_changes = {"mmi_passes": 0, "adaptation": False}
    return HmmhtrMeasurements(
        measure_system(tied_changes | read_overrides(None, options.short_schedule), options.beams),
        measure_system(tied_changes, options.beams),
        measure_system({}, options.adapted_beams),
    )


def _measure_decoding(system: hmmhtr.Recognizer, validation: EvaluationSet) -> OperatingPoint:
    recognize = partial(recognize_lines, system, validation.lines, RecognitionOptions(words=False), Executor(1))
    results, seconds = system.front_end.time_without_features(recognize)
    texts = (" ".join(reading.text for reading in result.readings) for result in results)
    errors = ErrorCounts.sum(map(count_errors, validation.texts, texts, strict=True))
    point = OperatingPoint.from_errors(errors, seconds, len(results))
    print(f"hmmhtr, adaptation={system.settings.adaptation}, beam {system.settings.beam:g}: {point}", flush=True)
    return point
