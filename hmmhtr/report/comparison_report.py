"""The files of a comparison: its table in each format, and a page of the lines on which the systems differ."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.errors import LineError
from hmmhtr.evaluation.breakdown import MarkedWord, mark_word_errors
from hmmhtr.evaluation.scoring import Evaluation, Pair
from hmmhtr.evaluation.significance import Comparison
from hmmhtr.report.images import shrink_image, to_data_url
from hmmhtr.report.invocation import Invocation
from hmmhtr.report.rendering import write_page
from hmmhtr.report.table_files import list_table_files, write_table_files

MAX_LINE_COUNT = 1000


class _Hypothesis(NamedTuple):
    words: list[MarkedWord]
    character_errors: int


class _ComparedLine(NamedTuple):
    id: str
    image_url: str | None
    reference: str
    hypotheses: dict[str, _Hypothesis]
    differs: bool
    best_index: int | None  # of the system with the fewest character errors, unless there is a tie


def list_comparison_files(directory: Path) -> list[Path]:
    return [directory / "comparison.html", *list_table_files(directory, "comparison")]


def write_comparison(
    directory: Path,
    systems: Mapping[str, Evaluation],
    comparison: Comparison,
    warnings: Sequence[str],
    invocation: Invocation,
) -> None:
    """`systems` has one run of each system, for the page."""
    table = comparison.to_table()
    write_table_files(directory, "comparison", table, comparison.to_numeric_table())
    rows = list(zip(*(evaluation.pairs for evaluation in systems.values()), strict=True))
    differences = list(map(_measure_difference, rows))
    indices = sorted(range(len(rows)), key=differences.__getitem__, reverse=True)[:MAX_LINE_COUNT]
    loader = LineImageLoader()  # in the corpus's order, it decodes each page once
    lines = {index: _describe_line(dict(zip(systems, rows[index], strict=True)), loader) for index in sorted(indices)}
    write_page(
        directory / "comparison.html",
        "comparison.html",
        table=table,
        conclusions=comparison.describe_differences(),
        warnings=warnings,
        invocation=invocation,
        lines=[lines[index] for index in indices],
        line_count=len(rows),
        differing_count=sum(differs for differs, _ in differences),
    )


def _measure_difference(pairs: Collection[Pair]) -> tuple[bool, int]:
    """Return whether the hypotheses of one line differ, and the range of their character error counts."""
    error_counts = [pair.errors.character_errors for pair in pairs]
    return len({pair.hypothesis for pair in pairs}) > 1, max(error_counts) - min(error_counts)


def _describe_line(pairs: Mapping[str, Pair], loader: LineImageLoader) -> _ComparedLine:
    (line, reference, _, _), image_url = next(iter(pairs.values())), None
    with suppress(LineError):  # scoring requires no images
        image_url = to_data_url(shrink_image(loader.load(line).to_masked_image(), 90), quality=50)
    hypotheses = {
        name: _Hypothesis(
            mark_word_errors(reference.split(), pair.hypothesis.split()).hypothesis, pair.errors.character_errors
        )
        for name, pair in pairs.items()
    }
    counts = [hypothesis.character_errors for hypothesis in hypotheses.values()]
    best_index = counts.index(min(counts)) if counts.count(min(counts)) == 1 else None
    return _ComparedLine(line.id, image_url, reference, hypotheses, _measure_difference(pairs.values())[0], best_index)
