"""The paired permutation test, and the tables that report it."""

import csv
import json
from itertools import product

import numpy as np
import pytest

import hmmhtr
from hmmhtr.evaluation.permutation import PermutationTest, compute_holm_multipliers

LINE_COUNT = 235


def write_system(write_file, name, error_count):
    """Write hypotheses of which the first `error_count` have one inserted letter."""
    rows = (f"l{index}\tthe cat{'s' * (index < error_count)}\n" for index in range(LINE_COUNT))
    return write_file(name, "id\ttext\n" + "".join(rows))


@pytest.mark.parametrize(("error_count", "expected_p"), [(0, 1), (2, 0.5), (3, 0.25), (6, 1 / 32)])
def test_few_differences_in_one_direction_have_their_exact_p(error_count, expected_p):
    references = ["the cat"] * LINE_COUNT
    hypotheses = ["the cats"] * error_count + references[error_count:]
    systems = {"a": hmmhtr.evaluate(references, references), "b": hmmhtr.evaluate(references, hypotheses)}
    assert hmmhtr.compare(systems).differences["a", "b"].cer.p == expected_p


@pytest.mark.parametrize("seed", range(5))
def test_p_equals_the_enumeration_of_all_sign_assignments(seed):
    rng = np.random.default_rng(seed)
    differences = rng.integers(-4, 7, 10)
    sums = np.array(list(product((-1, 1), repeat=10))) @ differences
    expected = np.mean(np.abs(sums) >= abs(differences.sum()))
    assert PermutationTest(differences, rng.integers(20, 50, 10)).p == pytest.approx(expected)


@pytest.mark.parametrize("differing_count", [2, 5, 20, 60], ids=["2", "5", "20", "all"])
def test_equal_systems_are_called_different_at_most_six_percent_of_the_time(differing_count):
    rng, rejections = np.random.default_rng(differing_count), []
    for _ in range(400):
        differences = np.zeros(60, int)
        differences[:differing_count] = rng.choice([-1, 1], differing_count) * rng.geometric(0.5, differing_count)
        estimate = PermutationTest(differences, rng.choice([30, 45], 60)).compute_estimate()
        assert (estimate.p < 0.05) == (not estimate.low <= 0 <= estimate.high)
        rejections.append(estimate.p < 0.05)
    assert np.mean(rejections) <= 0.06


def test_holm_correction_is_step_down_and_monotonic():
    p_values = np.array([0.04, 0.01, 0.03])
    assert p_values * compute_holm_multipliers(p_values) == pytest.approx([0.06, 0.03, 0.06])


def test_tables_state_their_method_in_every_format(run_command, write_file, tmp_path):
    references = write_system(write_file, "ref.tsv", 0)
    systems = [f"{label}={write_system(write_file, f'{label}.tsv', count)}" for label, count in (("HMM", 1), ("B", 7))]
    output = run_command("compare", references, *systems, write_system(write_file, "c.tsv", 90), "-o", "out").stdout
    for expected in "HMM minus B", "<0.001", f"{LINE_COUNT} lines, resampled by line", "Holm", "protocol unknown":
        assert expected in output
    latex = (tmp_path / "out/comparison.tex").read_text()
    assert r"\toprule" in latex and r"\bottomrule" in latex and "$-$0.36" in latex
    with (tmp_path / "out/comparison.csv").open(newline="") as file:
        difference = next(row for row in csv.reader(file) if row[0] == "HMM minus B")
    assert float(difference[1]) == pytest.approx(-100 * 6 / (7 * LINE_COUNT), abs=1e-3)


def test_seeds_of_one_system_give_a_mean_and_a_standard_deviation(run_command, write_file):
    seeds = [f"CRNN={write_system(write_file, f'{count}.tsv', count)}" for count in (47, 94, 141)]
    output = run_command("compare", write_system(write_file, "ref.tsv", 0), *seeds).stdout
    assert f"{100 * 0.4 / 7:.2f} ± {100 * 0.2 / 7:.2f}" in output


def test_our_readings_carry_their_protocol(run_command, model_path, synthetic_directory):
    references = synthetic_directory / "val.tsv"
    run_command("recognize", model_path, references, "--fast", "-o", "out.tsv")
    output = run_command("compare", references, "HMM=out.tsv").stdout
    assert "3-gram" in output and "used for tuning" in output
    assert json.loads(run_command("evaluate", references, "out.tsv", "--json").stdout)["protocol"][
        "tuned_on_these_lines"
    ]
