"""Commands for experiments other than a single run."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import InputError
lazy from hmmhtr.cli.inputs import (
    create_settings,
    get_overrides,
    read_ctc_outputs,
    read_data,
    read_experiment_splits,
    read_lm_sources,
)
lazy from hmmhtr.cli.outputs import (
    claim_outputs,
    collect_failures,
    describe_invocation,
    get_skip_list_path,
    report_skipped,
)
lazy from hmmhtr.common.tables import format_text
lazy from hmmhtr.decoding.closed_list import compute_top_n_rates
lazy from hmmhtr.execution.executor import Executor, open_resumable_job
lazy from hmmhtr.experiments.sweep import Sweep, get_readings_path, list_earlier_readings, parse_grid
lazy from hmmhtr.export.result_files import choose_format, write_output
lazy from hmmhtr.formats.lm_files import read_list_entries
lazy from hmmhtr.formats.result_tables import format_rankings
lazy from hmmhtr.neural.loading import load_network_trainer, load_system
lazy from hmmhtr.recognition.isolated_words import rank_entries
lazy from hmmhtr.report.sweep_report import build_sweep_table, list_sweep_files, write_sweep


def sweep(
    context: Context, data: o.Train, out: o.OutputDirectory,
    vary: Annotated[list[str], Option(metavar="NAME=A,B,...", help="A setting's values; repeat for a grid.")],
    val: o.Val = None, overwrite: o.Overwrite = False, text: o.Text = None, lm: o.Lm = None, lexicon: o.Lexicon = None,
    train_split: o.IdList = None, val_split: o.IdList = None,
    images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    preset: o.Preset = None, config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
) -> None:  # fmt: skip
    """Evaluate a grid of settings on the validation lines. The same command again resumes."""
    settings, grid = create_settings(context), parse_grid(vary)
    splits = read_experiment_splits(context, data, settings)
    outputs = [*list_sweep_files(out), out / "skipped.tsv", *(get_readings_path(out, values) for values in grid)]
    claim_outputs(context, outputs, splits.list_files(), list_earlier_readings(out))
    sources, overrides = read_lm_sources(context, settings), get_overrides(context) | {"preset": settings.preset}
    with open_resumable_job(jobs, scheduler) as executor:
        grid_search = Sweep(splits, sources, overrides, out, executor, load_system, load_network_trainer)
        points = list(grid_search.run(grid))
    write_sweep(out, points, describe_invocation(context))
    report_skipped(grid_search.skipped, out / "skipped.tsv")
    print(format_text(build_sweep_table(points)), end="")


def rank(
    context: Context,
    model: Annotated[Path, Argument(metavar="MODEL|SCORES", help="A model, or with --symbols a network's scores.")],
    data: o.DataList,
    lexicon: Annotated[Path, Option(metavar="FILE", help="The closed list: in each row, one word or several.")],
    top: Annotated[int, Option(min=1, metavar="N", help="The number of entries to list for each image.")] = 10,
    out: o.OutputTable = None, overwrite: o.Overwrite = False,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    symbols: o.Symbols = None, blank: o.Blank = None, space: o.Space = None, score_type: o.ScoreType = None,
    frames_from: o.FramesFrom = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Rank a closed list against images of isolated words."""
    choose_format("tsv", out, "tsv")
    if symbols:
        corpus, rank_lines = read_data(context, data, need_images=False), read_ctc_outputs(context, model).rank_entries
    elif model.suffix in (".npz", ".ark", ".scp"):
        raise InputError(f"{model} has a network's scores. Pass the symbols of their columns with --symbols.")
    else:
        system = load_system(model)
        corpus, rank_lines = read_data(context, data, system.settings.line_types), partial(rank_entries, system)
    claim_outputs(context, [out, get_skip_list_path(out)], corpus.iter_files())
    entries = read_list_entries(lexicon, encoding)
    readings = rank_lines(corpus, entries, top, Executor(jobs))
    report_skipped(collect_failures(corpus, readings), get_skip_list_path(out))
    write_output(out, format_rankings(readings))
    if rates := compute_top_n_rates(corpus, readings, top):
        oov_count = sum(line.text not in entries for line in corpus if line.text)
        label = f"{oov_count} transcripts are not in the list" if oov_count else "closed-vocabulary"
        summary = ", ".join(f"top-{count} {rate:.2%}" for count, rate in rates.items())
        print(f"{summary} ({label})", file=sys.stdout if out else sys.stderr)
