"""Writer-independent k-fold cross-validation."""

import json

from helpers import FAST_TRAINING_OPTIONS

from hmmhtr.experiments.cross_validation import split_folds


def test_folds_partition_the_lines_and_have_disjoint_writers(training):
    folds = list(split_folds(training, 4, seed=0))
    assert sorted(line.id for _, test_lines in folds for line in test_lines) == sorted(line.id for line in training)
    for training_lines, test_lines in folds:
        assert (len(training_lines), len(test_lines)) == (135, 45)
        assert {line.writer for line in training_lines}.isdisjoint(line.writer for line in test_lines)


def test_cross_validation_pools_the_errors_of_all_folds(run_command, evaluate_files, synthetic_directory, tmp_path):
    corpus_path = synthetic_directory / "train.tsv"
    run_command("run", corpus_path, "--folds", 2, *FAST_TRAINING_OPTIONS, "-o", "out")
    results = json.loads((tmp_path / "out/results.json").read_bytes())
    assert results["test"]["lines"] == 180
    assert results["test"]["word_errors"] == sum(fold["word_errors"] for fold in results["folds"])
    assert evaluate_files(corpus_path, "out/readings/test.tsv")["cer"] == results["test"]["cer"] < 0.2
