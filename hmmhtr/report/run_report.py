"""The report of an experiment: one self-contained page."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from hmmhtr.common.files import PathLike
from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.errors import LineError
from hmmhtr.evaluation.breakdown import MarkedWord, mark_word_errors
from hmmhtr.evaluation.error_rates import ErrorCounts
from hmmhtr.experiments.results import SplitResult
from hmmhtr.experiments.runner import Experiment
from hmmhtr.recognition.line_alignment import locate_words
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.report.images import draw_word_boxes, to_data_url
from hmmhtr.report.invocation import Invocation
from hmmhtr.report.model_report import build_model_summary
from hmmhtr.report.plots import plot_front_end_stages, plot_training_curve, plot_tuning
from hmmhtr.report.rendering import write_page
from hmmhtr.training.datasets import EvaluationSet

WORST_LINE_COUNT = 20


class _WorstLine(NamedTuple):
    id: str
    cer: float
    image_url: str | None
    reference: str
    hypothesis: list[MarkedWord]
    problem: str | None


def write_report(
    path: PathLike,
    experiment: Experiment,
    invocation: Invocation,
    decoder_errors: Mapping[str, Mapping[str, ErrorCounts]] | None = None,
) -> None:
    """`decoder_errors` adds a table of errors by decoder and test set."""
    system, loader = experiment.system, LineImageLoader()
    normalized_lines = [
        (item.line, item.normalized.ink) for item in experiment.datasets.validation.lines if item.normalized
    ]
    line, ink = sorted(normalized_lines, key=lambda pair: pair[1].size)[len(normalized_lines) // 2]
    front_end_plot = plot_front_end_stages(
        loader.load(line).to_masked_image(), ink, system.front_end.compute_frames(ink)
    )
    split_names = sorted(experiment.split_results)  # the test set first
    lead_result, lead_dataset = experiment.split_results[split_names[0]], experiment.datasets.evaluation[split_names[0]]
    trials, chosen_index = system.record.tuning_trials, _find_chosen_trial(system)
    write_page(
        path,
        "run.html",
        invocation=invocation,
        chosen_trial_index=chosen_index,
        tuning_plot_url=to_data_url(plot_tuning(trials, chosen_index)) if trials else None,
        details=experiment.describe(),
        metadata=system.record,
        split_results={name: experiment.split_results[name].to_dict() for name in split_names},
        skipped=experiment.skipped,
        decoder_errors=decoder_errors,
        model_summary=build_model_summary(system),
        worst_lines=list(_select_worst_lines(system, lead_result, lead_dataset, loader)),
        front_end_url=to_data_url(front_end_plot),
        training_curve_url=to_data_url(plot_training_curve(system.record.iterations)),
    )


def write_cross_validation_report(
    path: PathLike, pooled_result: SplitResult, fold_results: Sequence[SplitResult], invocation: Invocation
) -> None:
    folds = [result.to_dict() for result in fold_results]
    write_page(path, "folds.html", pooled=pooled_result.to_dict(), folds=folds, invocation=invocation)


def _find_chosen_trial(system: RecognitionSystem) -> int | None:
    """Return the index of the last tuning trial that has the language model and the settings of `system`."""
    indices = [
        index
        for index, trial in enumerate(system.record.tuning_trials)
        if trial.language_model == str(system.language_model)
        and all(getattr(system.settings, name) == value for name, value in trial.settings.items())
    ]
    return max(indices, default=None)


def _select_worst_lines(
    system: RecognitionSystem, result: SplitResult, dataset: EvaluationSet, loader: LineImageLoader
) -> Iterator[_WorstLine]:
    readings = {reading.id: reading.text for reading in result.readings}
    inputs = {item.line.id: item for item in dataset.all_lines}
    pairs = [pair for pair in result.evaluation.pairs if pair.errors.character_errors]
    pairs.sort(key=lambda pair: (-pair.errors.cer, -pair.errors.character_errors))
    for line, reference, hypothesis, errors in pairs[:WORST_LINE_COUNT]:
        image_url = None
        with suppress(LineError):
            words = locate_words(system, inputs[line.id], readings.get(line.id, ""))
            image_url = to_data_url(draw_word_boxes(loader.load(line), words))
        marked_words = mark_word_errors(reference.split(), hypothesis.split()).hypothesis
        yield _WorstLine(line.id, errors.cer, image_url, reference, marked_words, inputs[line.id].problem)
