"""Ablation study of the preset `strong`: toggle one component of a baseline system, with paired permutation tests."""

import argparse
from dataclasses import replace

import hmmhtr
from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.evaluation.scoring import Evaluation
from hmmhtr.evaluation.significance import format_estimate
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_lines
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.settings import Settings
from hmmhtr.training.datasets import build_evaluation_set, prepare_datasets
from hmmhtr.training.pipeline import train_optical_model, train_system, tune_language_models
from hmmhtr.training.splits import Splits

BASELINE_SETTINGS = {
    "distorted_lines": 0,
    "mmi_passes": 0,
    "adaptation": False,
    "line_context": False,
    "unit": "word",
    "beam": 10,
    "max_active": 2000,
}
RETRAINED_VARIANTS: dict[str, dict[str, object]] = {
    "without gradients (the 4x4 grid, spliced)": {"features": "grid", "splice": 4},
    "without the taller outer rows": {"zone_height": 2.5},
    "without recentering": {"recentre": False},
    "without the semi-tied transform": {"semi_tied": False},
    "without a state count for each character": {"states_per_frame": 0, "states": 7},
    "without context-dependent states": {"contexts": False},
    "with data augmentation": {"distorted_lines": Settings.from_preset().distorted_lines},
    "with MMI": {"mmi_passes": Settings.from_preset().mmi_passes},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--text", action="append", default=[], help="text for the language model")
    parser.add_argument("--train-every", type=int, default=1, metavar="N", help="train on every Nth line")
    parser.add_argument("--val-lines", type=int, metavar="N", help="use only the first N validation lines")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()

    executor = Executor(options.jobs)
    splits = Splits(
        hmmhtr.read_corpus(options.train)[:: options.train_every], hmmhtr.read_corpus(options.val)[: options.val_lines]
    )
    datasets = prepare_datasets(splits, Settings.from_preset("strong", **BASELINE_SETTINGS), executor)
    sources = LmSources.read(options.text, None, None, datasets.settings, "utf-8")
    baseline = train_system(datasets, sources, executor).system

    def evaluate_system(system: RecognitionSystem) -> Evaluation:
        validation = build_evaluation_set("val", datasets.validation.corpus, system.settings, executor)
        page_results = recognize_lines(system, validation.lines, RecognitionOptions(words=False), executor)
        return hmmhtr.evaluate(validation.corpus, [reading for result in page_results for reading in result.readings])

    baseline_evaluation = evaluate_system(baseline)
    print(f"baseline: {baseline_evaluation}", flush=True)

    def report_difference(name: str, system: RecognitionSystem) -> None:
        comparison = hmmhtr.compare({name: evaluate_system(system), "baseline": baseline_evaluation})
        cer, wer, _ = comparison.differences[name, "baseline"]
        print(f"{name}: change in CER {format_estimate(cer)}, in WER {format_estimate(wer)}", flush=True)

    report_difference("with adaptation", baseline.with_settings(adaptation=True))
    report_difference("with context across lines", baseline.with_settings(line_context=True))
    language_models = {"without the open vocabulary": replace(baseline.language_model, oov_model=None)}
    if options.text:
        settings = datasets.settings.with_changes({"case_variants": False})
        (language_models["without case variants"],) = sources.build_language_models(
            datasets.training.texts, baseline.optical_model.alphabet, settings
        )
    for name, language_model in language_models.items():
        report_difference(name, tune_language_models(baseline, [language_model], datasets.validation, executor))
    for name, changes in RETRAINED_VARIANTS.items():
        variant_datasets = prepare_datasets(splits, datasets.settings.with_changes(changes), executor)
        system = train_optical_model(variant_datasets, executor).system
        report_difference(
            name, tune_language_models(system, [baseline.language_model], variant_datasets.validation, executor)
        )


if __name__ == "__main__":
    main()
