"""Commands that train and tune models."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import InputError
lazy from hmmhtr.cli.inputs import (
    create_settings,
    get_overrides,
    read_data,
    read_experiment_splits,
    read_lm_sources,
    read_training_setup,
)
lazy from hmmhtr.cli.outputs import claim_outputs, describe_invocation, get_skip_list_path, report_skipped
lazy from hmmhtr.common.files import write_text
lazy from hmmhtr.decoding.lm_sources import LmSources
lazy from hmmhtr.demo.experiment import format_table, list_demo_files, run_demo
lazy from hmmhtr.execution.executor import Executor, open_resumable_job
lazy from hmmhtr.experiments.cross_validation import cross_validate, list_earlier_results, list_fold_files
lazy from hmmhtr.experiments.runner import Experiment, list_experiment_files, run_experiment
lazy from hmmhtr.lm.arpa_writer import format_arpa
lazy from hmmhtr.lm.estimation import estimate_pooled_model
lazy from hmmhtr.neural.loading import load_blstm_trainer, load_network_trainer, load_rescorer, load_system
lazy from hmmhtr.recognition.model_file import save_model
lazy from hmmhtr.report.run_report import write_cross_validation_report, write_report
lazy from hmmhtr.training.datasets import prepare_datasets
lazy from hmmhtr.training.pipeline import retune_system, train_system
lazy from hmmhtr.training.splits import Splits
lazy from hmmhtr.training.supervised_adaptation import adapt_system

logger = logging.getLogger(__name__)


def demo(
    context: Context, out: o.OutputDirectory = Path("demo-output"), overwrite: o.Overwrite = False, jobs: o.Jobs = None
) -> None:
    """Generate synthetic cursive, train on it, and compare decoders."""
    claim_outputs(context, list_demo_files(out))
    with open_resumable_job(jobs) as executor:
        table = run_demo(out, describe_invocation(context), executor, load_blstm_trainer())
    print(format_table(table))
    print(f"\nThe report is {out / 'report.html'}")
    print(f"{out / 'explain.html'} explains the recognition of one line, and {out / 'notebooks'} holds a lab")


def run(
    context: Context, data: o.Train, out: o.OutputDirectory, val: o.Val = None, test: o.Test = None,
    folds: Annotated[int | None, Option(min=2, metavar="K", help="Cross-validate TRAIN in K folds.")] = None,
    init: o.Init = None, unlabeled: o.Unlabeled = None, rescore: o.Rescore = None,
    overwrite: o.Overwrite = False, text: o.Text = None, lm: o.Lm = None, lexicon: o.Lexicon = None,
    train_split: o.IdList = None, val_split: o.IdList = None, test_split: o.IdList = None,
    images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    preset: o.Preset = None, config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
) -> None:  # fmt: skip
    """Train, tune, recognize and score, and write a report."""
    if folds and (test or test_split):
        raise InputError("--folds takes its test lines from TRAIN. Omit --test.")
    settings, initial_system = read_training_setup(context)
    train_network, rescorer = load_network_trainer(settings), load_rescorer(rescore)
    splits = read_experiment_splits(context, data, settings)
    outputs = list_fold_files(out, folds) if folds else list_experiment_files(out, has_test=splits.test is not None)
    claim_outputs(context, outputs, splits.list_files(), list_earlier_results(out))
    sources, invocation = read_lm_sources(context, settings), describe_invocation(context)

    def run_and_report(splits: Splits, directory: Path) -> Experiment:
        experiment = run_experiment(splits, sources, settings, executor, initial_system, train_network, rescorer)
        experiment.save(directory)
        write_report(directory / "report.html", experiment, invocation)
        _print_experiment(experiment, directory, f"{directory.name} " if folds else "")
        return experiment

    with open_resumable_job(jobs, scheduler) as executor:
        if folds:
            pooled_result, fold_results = cross_validate(splits, folds, settings, out, run_and_report)
            write_cross_validation_report(out / "report.html", pooled_result, fold_results, invocation)
            print(f"all folds: {pooled_result.evaluation}")
        else:
            run_and_report(splits, out)


def _print_experiment(experiment: Experiment, directory: Path, prefix: str) -> None:
    report_skipped(experiment.skipped, directory / "skipped.tsv", is_written=True)
    for name, result in experiment.split_results.items():
        is_closed_vocabulary = result.search_metrics and result.search_metrics.is_closed_vocabulary
        print(f"{prefix}{name}: {result.evaluation}{' (closed-vocabulary)' if is_closed_vocabulary else ''}")
        for note in result.notes:
            logger.warning("%s%s: %s", prefix, name, note)
    logger.info("The report is %s", directory / "report.html")


def train(
    context: Context, data: o.Train, out: o.OutputModel, val: o.Val = None, overwrite: o.Overwrite = False,
    init: o.Init = None, unlabeled: o.Unlabeled = None,
    text: o.Text = None, lm: o.Lm = None, lexicon: o.Lexicon = None,
    train_split: o.IdList = None, val_split: o.IdList = None,
    images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    preset: o.Preset = None, config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
) -> None:  # fmt: skip
    """Train and tune a model."""
    settings, initial_system = read_training_setup(context)
    train_network = load_network_trainer(settings)
    splits = read_experiment_splits(context, data, settings)
    claim_outputs(context, [out, get_skip_list_path(out)], splits.list_files())
    sources = read_lm_sources(context, settings)
    with open_resumable_job(jobs, scheduler) as executor:
        datasets = prepare_datasets(splits, settings, executor)
        system, skipped = train_system(datasets, sources, executor, initial_system, train_network)
        save_model(out, system)
    report_skipped(skipped, get_skip_list_path(out))


def lm(
    context: Context,
    texts: Annotated[list[Path], Argument(metavar="TEXT", help="Plain or gzipped text; a row is a line or paragraph.")],
    out: Annotated[Path, Option("--out", "-o", metavar="ARPA", help="The file to write; gzipped if it ends in .gz.")],
    order: Annotated[
        int | None, Option(min=0, max=20, metavar="N", help="By default 3, or 6 for characters. 0 is a lexicon alone.")
    ] = None,
    unit: Annotated[Literal["word", "char"], Option(help="What a token is.")] = "word",
    vocabulary: Annotated[
        int | None, Option(min=1, metavar="N", help="Keep the N most frequent tokens. By default 50,000.")
    ] = None,
    overwrite: o.Overwrite = False,
    lexicon: o.Lexicon = None, encoding: o.Encoding = "utf-8", config: o.Config = None, assignments: o.Set = None,
) -> None:  # fmt: skip
    """Estimate a Kneser-Ney n-gram model from text."""
    settings = create_settings(context, "classic")
    claim_outputs(context, [out])
    sources = LmSources.read(texts, None, lexicon, settings, encoding)
    if order is None:
        order = settings.word_order if unit == "word" else settings.character_order
    model = estimate_pooled_model(
        sources.texts, unit, order=order, vocabulary_size=vocabulary or settings.vocabulary, lexicon=sources.lexicon
    )
    write_text(out, format_arpa(model))
    logger.info(
        "%s: %s", out, ", ".join(f"{count:,} {length}-grams" for length, count in enumerate(model.ngram_counts, 1))
    )


def tune(
    context: Context, model: o.Model, data: o.DataList, out: o.OutputModel, overwrite: o.Overwrite = False,
    lm: o.Lm = None, lexicon: o.Lexicon = None, rescore: o.Rescore = None,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Tune the scale, the penalties and the beam on transcribed lines, optionally for another language model."""
    system = load_system(model).with_settings(**get_overrides(context))
    corpus = read_data(context, data, system.settings.line_types)
    claim_outputs(context, [out, get_skip_list_path(out)], corpus.iter_files())
    sources = read_lm_sources(context, system.settings)
    system, skipped = retune_system(system, corpus, sources, Executor(jobs), load_rescorer(rescore))
    save_model(out, system)
    report_skipped(skipped, get_skip_list_path(out))


def adapt(
    context: Context, model: o.Model, data: o.DataList, out: o.OutputModel, overwrite: o.Overwrite = False,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Adapt a model to a new writer, from a few transcribed lines."""
    system = load_system(model)
    corpus = read_data(context, data, system.settings.line_types)
    claim_outputs(context, [out, get_skip_list_path(out)], corpus.iter_files())
    system, skipped = adapt_system(system, corpus, Executor(jobs), load_network_trainer(system.settings))
    save_model(out, system)
    report_skipped(skipped, get_skip_list_path(out))
