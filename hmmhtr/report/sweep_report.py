"""The results of a sweep as tables and a plot."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from hmmhtr.common.files import open_atomic
from hmmhtr.common.tables import Cell, Table
from hmmhtr.evaluation.protocol import TUNING_NOTE
from hmmhtr.evaluation.significance import RATE_COLUMNS, RATE_HEADINGS, format_estimate
from hmmhtr.experiments.sweep import CLOSED_VOCABULARY, SweepPoint
from hmmhtr.report.images import to_data_url
from hmmhtr.report.invocation import Invocation
from hmmhtr.report.plots import plot_error_curves
from hmmhtr.report.rendering import write_page
from hmmhtr.report.table_files import list_table_files, write_table_files


def list_sweep_files(directory: Path) -> list[Path]:
    return [directory / "sweep.html", directory / "sweep.png", *list_table_files(directory, "sweep")]


def build_sweep_table(points: Sequence[SweepPoint], *, is_numeric: bool = False) -> Table:
    """Return a row for each point. If `is_numeric`, each cell has one value, and the notes become columns."""
    first_point = points[0]
    tuned_names = [
        name
        for name in first_point.tuned_values
        if name not in first_point.values and any(point.tuned_values[name] for point in points)
    ]
    rows, protocols = [], defaultdict(list)
    for point in points:
        rates, evaluation = point.result.rates, point.result.evaluation
        labels = ["closed-vocabulary" if item == CLOSED_VOCABULARY else item[1] for item in point.values.items()]
        rate_cells: Sequence[Cell] = (
            rates.to_cells() if is_numeric else [format_estimate(rates.cer), format_estimate(rates.wer)]
        )
        protocol_cells: list[Cell] = (
            [len(evaluation.pairs), rates.resampled, str(evaluation.protocol)] if is_numeric else []
        )
        rows.append([*labels, *rate_cells, *(point.tuned_values[name] for name in tuned_names), *protocol_cells])
        protocols[str(evaluation.protocol).removesuffix(f"; {TUNING_NOTE}")].append(" ".join(labels))
    if is_numeric:
        return Table([*first_point.values, *RATE_COLUMNS, *tuned_names, "lines", "resampled", "protocol"], rows)
    notes = [
        f"{len(first_point.result.evaluation.pairs)} validation lines, "
        f"resampled by {first_point.result.rates.resampled}; {TUNING_NOTE}.",
        *(f"{', '.join(labels)}: {protocol}." for protocol, labels in protocols.items()),
    ]
    return Table([*first_point.values, *RATE_HEADINGS, *tuned_names], rows, notes)


def write_sweep(directory: Path, points: Sequence[SweepPoint], invocation: Invocation) -> None:
    """Write the tables, the page, and a plot over the first setting with a curve for each combination of the others."""
    table = build_sweep_table(points)
    write_table_files(directory, "sweep", table, build_sweep_table(points, is_numeric=True))
    curves: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
    for point in points:
        (axis_name, value), *other_values = point.values.items()
        curves[", ".join(map("=".join, other_values))][value] = point.result.evaluation.cer, point.result.evaluation.wer
    plot = plot_error_curves(f"{axis_name} (validation lines, used for tuning)", curves)
    with open_atomic(directory / "sweep.png") as file:
        plot.save(file, "PNG")
    write_page(directory / "sweep.html", "sweep.html", table=table, plot_url=to_data_url(plot), invocation=invocation)
