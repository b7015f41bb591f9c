"""Intervals for each system's error rates, and significance tests of the differences between systems."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hmmhtr.common.tables import Cell, NumericText, Table, format_html
from hmmhtr.data.splits import Grouping, choose_grouping, compute_group_keys
from hmmhtr.errors import InputError
from hmmhtr.evaluation.bootstrap import Estimate, bootstrap_ratio
from hmmhtr.evaluation.permutation import PermutationTest, compute_holm_multipliers
from hmmhtr.evaluation.protocol import SystemProtocol
from hmmhtr.evaluation.scoring import Evaluation

MIN_GROUP_COUNT = 20
SIGNIFICANCE_LEVEL = 0.05
RATE_HEADINGS = ("CER % (95% interval)", "WER % (95% interval)")
RATE_COLUMNS = ("cer", "cer_low", "cer_high", "wer", "wer_low", "wer_high")  # of CSV files, in percent


class Rates(NamedTuple):
    cer: Estimate
    wer: Estimate
    resampled: Grouping

    def to_dict(self) -> dict[str, object]:
        """Return the rates under their keys in `results.json`."""
        intervals = {
            f"{name}_interval": [rate.low, rate.high] if np.isfinite([rate.low, rate.high]).all() else None
            for name, rate in [("cer", self.cer), ("wer", self.wer)]
        }
        return {"cer": self.cer.value, "wer": self.wer.value, **intervals, "resampled": self.resampled}

    def to_cells(self) -> list[Cell]:
        """Return the values of RATE_COLUMNS."""
        return [100 * value if np.isfinite(value) else None for rate in (self.cer, self.wer) for value in rate[:3]]


class RunSummary(NamedTuple):
    """The statistics and protocol of a system's runs, which differ in their seed."""

    run_count: int
    cer_deviation: float | None  # the sample standard deviation over the runs
    wer_deviation: float | None
    deleted_line_count: int  # lines without a hypothesis, in all runs
    protocol: SystemProtocol | None


class Comparison(NamedTuple):
    systems: dict[str, Rates]
    differences: dict[tuple[str, str], Rates]  # the first system's rates minus the second's
    summaries: dict[str, RunSummary]
    line_count: int
    oracle: Rates | None = None  # of the output with the fewest errors on each line, if there are several systems

    @property
    def resampled(self) -> Grouping:
        return next(iter(self.systems.values())).resampled

    def to_dict(self) -> dict[str, object]:
        systems = [
            {"name": name, **rates.to_dict(), "runs": summary.run_count}
            | {"cer_sd": summary.cer_deviation, "wer_sd": summary.wer_deviation, "missing": summary.deleted_line_count}
            | {"protocol": summary.protocol and asdict(summary.protocol)}
            for (name, rates), summary in zip(self.systems.items(), self.summaries.values(), strict=True)
        ]
        differences = [
            {"first": first_name, "second": second_name, "cer_p": rates.cer.p, "wer_p": rates.wer.p, **rates.to_dict()}
            for (first_name, second_name), rates in self.differences.items()
        ]
        oracle = self.oracle and self.oracle.to_dict()
        return {"systems": systems, "differences": differences, "lines": self.line_count, "oracle": oracle}

    def to_table(self) -> Table:
        rows: list[list[Cell]] = []
        for (name, rates), summary in zip(self.systems.items(), self.summaries.values(), strict=True):
            cer_text = format_estimate(rates.cer, summary.cer_deviation)
            rows.append([name, cer_text, None, format_estimate(rates.wer, summary.wer_deviation), None])
        for names, (cer, wer, _) in self.differences.items():
            rows.append(
                [
                    " minus ".join(names),
                    format_estimate(cer),
                    _format_p_value(cer),
                    format_estimate(wer),
                    _format_p_value(wer),
                ]
            )
        return Table(["system", RATE_HEADINGS[0], "p", RATE_HEADINGS[1], "p"], rows, self._describe_method())

    def to_numeric_table(self) -> Table:
        """Return the table with one number in each cell, for CSV."""
        common_cells: list[Cell] = [self.line_count, self.resampled]
        rows: list[list[Cell]] = []
        for (name, rates), summary in zip(self.systems.items(), self.summaries.values(), strict=True):
            deviations = [value and 100 * value for value in (summary.cer_deviation, summary.wer_deviation)]
            protocol = str(summary.protocol) if summary.protocol else None
            rows.append([name, *rates.to_cells(), None, None, summary.run_count, *deviations, *common_cells, protocol])
        for names, rates in self.differences.items():
            rows.append(
                [
                    " minus ".join(names),
                    *rates.to_cells(),
                    rates.cer.p,
                    rates.wer.p,
                    None,
                    None,
                    None,
                    *common_cells,
                    None,
                ]
            )
        header = [
            "system",
            *RATE_COLUMNS,
            "cer_p",
            "wer_p",
            "runs",
            "cer_sd",
            "wer_sd",
            "lines",
            "resampled",
            "protocol",
        ]
        return Table(header, rows)

    def describe_differences(self) -> list[str]:
        """Return two sentences for each pair of systems: which has the lower CER and WER, and whether significantly."""

        def describe_difference(first_name: str, second_name: str, metric: str, difference: Estimate) -> str:
            if difference.value == 0:
                return f"{first_name} and {second_name} have the same {metric}."
            better_name, worse_name = (first_name, second_name) if difference.value < 0 else (second_name, first_name)
            is_significant = difference.p is not None and difference.p < SIGNIFICANCE_LEVEL
            conclusion = (
                "and the difference is significant" if is_significant else "but the difference is not significant"
            )
            return (
                f"{better_name} is better than {worse_name} in {metric}, by {100 * abs(difference.value):.2f} points, "
                f"{conclusion} (p {_format_p_value(difference)})."
            )

        return [
            f"{describe_difference(*names, 'CER', rates.cer)} {describe_difference(*names, 'WER', rates.wer)}"
            for names, rates in self.differences.items()
        ]

    def _describe_method(self) -> list[str]:
        notes = [f"{self.line_count} lines, resampled by {self.resampled}."]
        if self.differences:
            correction = (
                f", with Holm's correction for {len(self.differences)} pairs" if len(self.differences) > 1 else ""
            )
            notes[0] += f" Differences: paired permutation test{correction}."
        if self.oracle:
            cer, wer = format_estimate(self.oracle.cer), format_estimate(self.oracle.wer)
            notes.append(f"Oracle, which takes the best system for each line: CER {cer}, WER {wer}.")
        for name, summary in self.summaries.items():
            descriptions = [str(summary.protocol or "protocol unknown")]
            if summary.run_count > 1:
                descriptions.append(f"mean ± standard deviation of {summary.run_count} runs, whose mean the tests use")
            if summary.deleted_line_count:
                descriptions.append(f"{summary.deleted_line_count} lines without a hypothesis count as deleted")
            notes.append(f"{name}: {'; '.join(descriptions)}.")
        return notes

    def _repr_html_(self) -> str:
        return format_html(self.to_table())


def format_estimate(rate: Estimate, deviation: float | None = None) -> NumericText:
    """Return `rate` in percent, with its interval."""
    deviation_text = "" if deviation is None else f" ± {100 * deviation:.2f}"
    is_bounded = np.isfinite([rate.low, rate.high]).all()
    interval = f"{100 * rate.low:.2f} to {100 * rate.high:.2f}" if is_bounded else "too few groups"
    return NumericText(f"{100 * rate.value:.2f}{deviation_text} ({interval})")


def estimate_rates(evaluation: Evaluation) -> Rates:
    return compare({"": evaluation}).systems[""]


def compare(systems: Mapping[str, Evaluation | Sequence[Evaluation]], *, common_lines: bool = False) -> Comparison:
    """Return each system's rates, and the difference within each pair. A list contains several runs of one system.

    All were scored on the same lines; with `common_lines`, only the lines that all have are compared.
    """
    runs = align_runs(systems, common_lines)
    lines = [pair.line for pair in next(iter(runs.values()))[0].pairs]
    grouping = choose_grouping(lines, MIN_GROUP_COUNT)
    group_indices = np.unique(compute_group_keys(lines, grouping, run_length=1), return_inverse=True)[1]

    def sum_by_group(line_counts: np.ndarray) -> np.ndarray:
        """Return (2, 2, groups): for characters and for words, the errors and the lengths."""
        return np.array([np.bincount(group_indices, column) for column in line_counts.T]).reshape(2, 2, -1)

    run_counts = {  # (runs, lines, 4)
        name: np.array([[pair.errors[:4] for pair in evaluation.pairs] for evaluation in evaluations])
        for name, evaluations in runs.items()
    }
    counts = {name: sum_by_group(array.sum(axis=0)) for name, array in run_counts.items()}
    oracle = None
    if len(runs) > 1:
        character_counts, word_counts = sum_by_group(np.concatenate([*run_counts.values()]).min(axis=0))
        oracle = Rates(bootstrap_ratio(*character_counts), bootstrap_ratio(*word_counts), grouping)
    rates = {name: Rates(bootstrap_ratio(*cer), bootstrap_ratio(*wer), grouping) for name, (cer, wer) in counts.items()}

    name_pairs, estimates = list(combinations(runs, 2)), []
    for metric_index in range(2):
        tests = []
        for first_name, second_name in name_pairs:
            # Scaling by the other system's run count keeps the difference of the means an integer.
            first_errors, lengths = counts[first_name][metric_index] * len(runs[second_name])
            second_errors = counts[second_name][metric_index, 0] * len(runs[first_name])
            tests.append(PermutationTest(first_errors - second_errors, lengths))
        multipliers = compute_holm_multipliers([test.p for test in tests])
        estimates.append(list(map(PermutationTest.compute_estimate, tests, multipliers, strict=True)))
    differences = {names: Rates(cer, wer, grouping) for names, cer, wer in zip(name_pairs, *estimates, strict=True)}
    summaries = {name: _summarize_runs(items) for name, items in runs.items()}
    return Comparison(rates, differences, summaries, len(lines), oracle)


def align_runs(
    systems: Mapping[str, Evaluation | Sequence[Evaluation]], common_lines: bool
) -> dict[str, list[Evaluation]]:
    """Return the runs of each system, with the same references in the same order."""
    if not isinstance(systems, Mapping) or not systems:
        raise InputError("systems: expected a dictionary from each system's name to its evaluation.")
    runs = {name: list(value) if isinstance(value, Sequence) else [value] for name, value in systems.items()}
    if invalid_names := [
        name for name, items in runs.items() if not items or not all(isinstance(item, Evaluation) for item in items)
    ]:
        raise TypeError(f"systems[{invalid_names[0]!r}] must be a result of `evaluate`, or a list of them")
    evaluations = [evaluation for items in runs.values() for evaluation in items]
    references = [[(pair.line.id, pair.reference) for pair in evaluation.pairs] for evaluation in evaluations]
    if all(run_references == references[0] for run_references in references[1:]):
        return runs
    common_references = set(references[0]).intersection(*references[1:])
    if not common_references or (
        not common_lines and any(len(run_references) > len(common_references) for run_references in references)
    ):
        raise InputError(
            f"the systems were scored on different lines or references, of which {len(common_references)} "
            "are common to all. --common-lines (in Python, common_lines=True) compares them on those."
        )
    ranks = {line_id: rank for rank, (line_id, _) in enumerate(filter(common_references.__contains__, references[0]))}
    aligned_runs = {name: [item.select_lines(ranks) for item in items] for name, items in runs.items()}
    for evaluation in (item for items in aligned_runs.values() for item in items):
        evaluation.pairs.sort(key=lambda pair: ranks[pair.line.id])
    return aligned_runs


def _summarize_runs(runs: Sequence[Evaluation]) -> RunSummary:
    error_rates = [(run.cer, run.wer) for run in runs]
    deviations = np.std(error_rates, axis=0, ddof=1).tolist() if len(runs) > 1 else (None, None)
    protocol = runs[0].protocol if len({str(run.protocol) for run in runs}) == 1 else None
    return RunSummary(len(runs), deviations[0], deviations[1], sum(run.deleted_line_count for run in runs), protocol)


def _format_p_value(rate: Estimate) -> NumericText:
    assert rate.p is not None
    return NumericText("<0.001" if rate.p < 0.001 else f"{rate.p:.3f}")
