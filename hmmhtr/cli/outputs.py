"""Protecting a command's output files, and reporting what it skipped."""

import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from typer import Context

from hmmhtr.common.files import is_stream, write_text
from hmmhtr.common.output_guard import guard_outputs
from hmmhtr.data.lines import Corpus, SkippedItem
from hmmhtr.data.results import Reading
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.formats.result_tables import format_skipped_items
from hmmhtr.report.invocation import Invocation
lazy from hmmhtr.export.result_files import ResultWriter

# The parameters that name a single input file, and those that do not affect a command's results.
_INPUT_PARAMETERS = (
    *("model", "network", "scores", "val_scores", "symbols", "priors"),
    *("text", "texts", "lm", "lexicon", "rescore", "queries", "config", "init"),
)
_RESULT_INDEPENDENT_PARAMETERS = ("out", "overwrite", "jobs", "scheduler")
_DATA_PARAMETERS = {
    "data": ("data", "train_split"),
    "validation": ("val", "val_split"),
    "test": ("test", "test_split"),
    "reference": ("reference", ""),
}

logger = logging.getLogger(__name__)


def claim_outputs(
    context: Context,
    outputs: Iterable[Path | None],
    data_files: Iterable[Path] = (),
    earlier_outputs: Iterable[Path] = (),
) -> None:
    """Apply `guard_outputs` until the command ends. Its inputs are `data_files` and the files that its options name."""
    inputs = [Path(item) for name in _INPUT_PARAMETERS for item in _convert_to_strings(context.params.get(name))]
    options = {
        name: list(map(os.path.normpath, _convert_to_strings(value)))
        for name, value in context.params.items()
        if name not in _RESULT_INDEPENDENT_PARAMETERS
    }
    guard = guard_outputs(
        context.info_name or "", options, outputs, [*inputs, *data_files],
        earlier_outputs=earlier_outputs, overwrite=context.params["overwrite"],
    )  # fmt: skip
    context.with_resource(guard)


def describe_invocation(context: Context) -> Invocation:
    """Return the running command for a page, with each split's paths and id list."""
    corpus_names = {}
    for name, parameters in _DATA_PARAMETERS.items():
        paths, id_lists = (_convert_to_strings(context.params.get(parameter)) for parameter in parameters)
        if paths or id_lists:
            corpus_names[name] = ", ".join([*paths, *(f"the lines listed in {path}" for path in id_lists)])
    date = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %z")
    return Invocation(shlex.join(["hmmhtr", *sys.argv[1:]]), date, corpus_names)


def _convert_to_strings(value: object) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value]) if item is not None]


def get_skip_list_path(output: Path | None) -> Path | None:
    """Return the path of the list of skipped items for the output file `output`."""
    return None if output is None or is_stream(output) else output.with_name(f"{output.name}.skipped.tsv")


def get_result_skip_list(writer: ResultWriter) -> Path | None:
    return writer.path / "skipped.tsv" if writer.path and writer.is_directory else get_skip_list_path(writer.path)


def collect_failures(corpus: Corpus, readings: Sequence[Reading]) -> list[SkippedItem]:
    """Return the skipped items of `corpus`, which has a line for each of `readings`. Raise if every line failed."""
    failures = [
        line.to_skipped_item(reading.problem) for line, reading in zip(corpus, readings, strict=True) if reading.problem
    ]
    if len(failures) == len(readings):
        raise InputError(f"no line can be used: {format_truncated_list(failures)}.")
    return corpus.skipped + failures


def report_skipped(skipped: Sequence[SkippedItem], path: Path | None, *, is_written: bool = False) -> None:
    """Log one summary of `skipped`, and list all in `path`, or else in a temporary file, unless it `is_written`."""
    if skipped:
        path = path or Path(tempfile.mkdtemp(prefix="hmmhtr-")) / "skipped.tsv"
        if not is_written:
            write_text(path, format_skipped_items(skipped))
        logger.warning("Skipped %d: %s. All are listed in %s.", len(skipped), format_truncated_list(skipped), path)
    elif path and not is_written:
        path.unlink(missing_ok=True)
