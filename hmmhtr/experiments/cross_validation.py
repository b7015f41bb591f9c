"""K-fold cross-validation: each fold is recognized by a system that was neither trained nor tuned on it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from hmmhtr.data.lines import Corpus
from hmmhtr.data.results import Reading
from hmmhtr.data.splits import choose_grouping, compute_group_keys, shuffle_keys
from hmmhtr.errors import InputError
from hmmhtr.experiments.results import SplitResult, write_results
from hmmhtr.experiments.runner import Experiment, list_experiment_files
from hmmhtr.settings import Settings
from hmmhtr.training.datasets import check_images
from hmmhtr.training.splits import Splits, is_image_missing, remove_evaluation_lines


def list_fold_files(directory: Path, fold_count: int) -> list[Path]:
    fold_files = (
        path for number in range(1, fold_count + 1) for path in list_experiment_files(directory / f"fold-{number}")
    )
    return [directory / "results.json", directory / "readings/test.tsv", directory / "report.html", *fold_files]


def list_earlier_results(directory: Path) -> list[Path]:
    """Return the files that any earlier run, with or without folds, has written to `directory`."""
    directories = [directory, *directory.glob("fold-[0-9]*/")]
    return [path for run_directory in directories for path in list_experiment_files(run_directory) if path.is_file()]


def split_folds(corpus: Corpus, fold_count: int, seed: int) -> Iterator[tuple[Corpus, Corpus]]:
    """Yield the training and test lines of each fold. Lines are grouped by writer, else page, else adjacency."""
    check_images("cross-validation", corpus)
    keys = compute_group_keys(corpus, choose_grouping(corpus, fold_count))
    group_sizes, fold_sizes, fold_of_key = Counter(keys), [0] * fold_count, {}
    if len(group_sizes) < fold_count:
        raise InputError(f"{len(corpus)} lines are too few for {fold_count} folds.")
    for key in sorted(shuffle_keys(group_sizes, seed), key=lambda key: -group_sizes[key]):
        fold_of_key[key] = fold_sizes.index(min(fold_sizes))
        fold_sizes[fold_of_key[key]] += group_sizes[key]
    for fold_index in range(fold_count):
        training, test = Corpus([], corpus.skipped), Corpus([])
        for line, key in zip(corpus, keys, strict=True):
            is_test_line = fold_of_key[key] == fold_index and not is_image_missing(line)
            (test if is_test_line else training).lines.append(line)
        yield training, test


def cross_validate(
    splits: Splits, fold_count: int, settings: Settings, directory: Path, run_fold: Callable[[Splits, Path], Experiment]
) -> tuple[SplitResult, list[SplitResult]]:
    """Call `run_fold` with each fold's splits and directory. Save and return the pooled result, with each fold's."""
    corpus = remove_evaluation_lines(splits.training, splits.validation or [])
    fold_results = [
        run_fold(splits._replace(training=training, test=test), directory / f"fold-{number}").split_results["test"]
        for number, (training, test) in enumerate(split_folds(corpus, fold_count, settings.seed), 1)
    ]
    readings = [reading for result in fold_results for reading in result.readings]
    readings += [Reading(line.id) for line in corpus if is_image_missing(line)]
    ranks = {line.id: rank for rank, line in enumerate(corpus)}
    readings.sort(key=lambda reading: ranks.get(reading.id, ranks.get(reading.id.rpartition("/")[0], 0)))
    protocol = fold_results[0].evaluation.protocol
    assert protocol
    protocol = replace(
        protocol, language_model=f"one for each fold, such as a {protocol.language_model}", tuning_digest=""
    )
    pooled_result = SplitResult.from_readings(corpus, readings, settings, protocol)
    details = {"folds": [result.to_dict() for result in fold_results], "split_by": choose_grouping(corpus, fold_count)}
    write_results(directory, {"test": pooled_result}, details)
    return pooled_result, fold_results
