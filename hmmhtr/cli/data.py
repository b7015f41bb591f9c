"""Commands that inspect and prepare data."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import InputError
lazy from hmmhtr.cli.inputs import create_settings, read_data, read_experiment_splits, read_lm_sources
lazy from hmmhtr.cli.outputs import claim_outputs, report_skipped
lazy from hmmhtr.common.files import require_path, write_text
lazy from hmmhtr.corpus.id_lists import format_id_list
lazy from hmmhtr.data.splits import choose_grouping, split_corpus
lazy from hmmhtr.execution.cache import evict_to_size, get_cache_directory, get_size_limit
lazy from hmmhtr.execution.executor import Executor
lazy from hmmhtr.export.alignments import export_alignments, list_alignment_files
lazy from hmmhtr.export.line_images import export_lines, list_earlier_exports, list_line_files
lazy from hmmhtr.formats.lm_files import is_arpa, read_arpa
lazy from hmmhtr.neural.loading import load_system
lazy from hmmhtr.recognition.model_file import read_format_version
lazy from hmmhtr.report.inspection import CorpusSummary, describe_model, describe_ngrams
lazy from hmmhtr.report.model_report import render_model_report
lazy from hmmhtr.training.splits import separate_splits


def inspect(
    context: Context, path: Annotated[Path, Argument(metavar="DATA|MODEL|ARPA", help="What to inspect.")],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Draw lines as PNG, or a model as HTML.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Count the words and characters that this model lacks.")
    ] = None,
    overwrite: o.Overwrite = False, lm: o.Lm = None, lexicon: o.Lexicon = None,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Describe a corpus, a model or an ARPA file."""
    if read_format_version(require_path(path)) or path.suffix == ".hmmhtr":
        if out and out.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{out}: a model is drawn as a page, whose name must end in .html.")
        claim_outputs(context, [out], [path])
        properties = describe_model(inspected_system := load_system(path))
        if out:
            write_text(out, [render_model_report(inspected_system)])
    elif path.is_file() and is_arpa(path, encoding):
        properties = describe_ngrams(read_arpa(path, encoding))
    else:
        system = load_system(model) if model else None
        settings = system.settings if system else create_settings(context)
        corpus = read_data(context, path, settings.line_types)
        claim_outputs(context, [out], corpus.iter_files())
        sources = read_lm_sources(context, settings)
        summary = CorpusSummary.from_corpus(corpus, settings, Executor(jobs))
        properties = chain(summary.describe(), summary.describe_coverage(system, sources))
        report_skipped(summary.skipped, None)
        if out:
            summary.write_contact_sheet(out)
    print("\n".join(f"{name:<20}{value}" for name, value in properties))


def split(
    context: Context, data: o.DataList, out: o.OutputDirectory,
    val: Annotated[float, Option(min=0, max=1, metavar="FRACTION", help="Of the lines, for validation.")] = 0.1,
    test: Annotated[float, Option(min=0, max=1, metavar="FRACTION", help="Of the lines, for testing.")] = 0.1,
    by: Annotated[
        Literal["writer", "page", "line"] | None, Option(help="The grouping unit. Default: the first with 5 groups.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Another seed gives another split.")] = 0,
    overwrite: o.Overwrite = False,
    images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
) -> None:  # fmt: skip
    """Write id lists for --train-split, --val-split and --test-split."""
    if val + test >= 1:
        raise InputError("--val and --test leave no lines to train on. Their sum must be below 1.")
    corpus = read_data(context, data, need_images=False)
    paths = [out / f"{name}.txt" for name in ("train", "val", "test")]
    # The images that a manifest names are not read, so they are not inputs.
    inputs = {*corpus.source_files, *(line.source or line.image_path for line in corpus)}
    claim_outputs(context, [*paths, out / "skipped.tsv"], filter(None, inputs))
    grouping = by or choose_grouping(corpus)
    for path, subset in zip(paths, split_corpus(corpus, [val, test], grouping=grouping, seed=seed), strict=True):
        write_text(path, format_id_list(subset, corpus))
        print(f"{path}: {len(subset):,} lines, split by {grouping}")
    report_skipped(corpus.skipped, out / "skipped.tsv")


def export(
    context: Context, data: o.Train, out: o.OutputDirectory, val: o.Val = None, test: o.Test = None,
    height: Annotated[int, Option(min=0, metavar="PIXELS", help="Of the images; 0 keeps their size.")] = 128,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Also write this model's frames and states.")
    ] = None,
    overwrite: o.Overwrite = False,
    train_split: o.IdList = None, val_split: o.IdList = None, test_split: o.IdList = None,
    images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Write the lines that `run` would use, in the layouts of PyLaia and kraken."""
    system, executor = load_system(model) if model else None, Executor(jobs)
    settings = system.settings if system else create_settings(context)
    splits = read_experiment_splits(context, data, settings)
    corpora = {
        name: corpus.select_transcribed(settings)
        for name, corpus in separate_splits(splits, settings.seed).to_dict().items()
    }
    outputs = [
        *list_line_files(corpora, out),
        *(list_alignment_files(corpora, out) if system else []),
        out / "skipped.tsv",
    ]
    claim_outputs(context, outputs, splits.list_files(), list_earlier_exports(out))
    failures = export_lines(corpora, out, height, executor)
    print(f"{out}: {sum(map(len, corpora.values())) - len(failures):,} lines in {', '.join(corpora)}")
    if system:
        failures += export_alignments(system, corpora, out, executor)
    report_skipped([item for corpus in corpora.values() for item in corpus.skipped] + failures, out / "skipped.tsv")


def cache(clear: Annotated[bool, Option("--clear", help="Empty it. All of it can be recomputed.")] = False) -> None:
    """Show the directory and the size of the cache of frames and checkpoints."""
    size = evict_to_size(0 if clear else float("inf"))
    print(f"{get_cache_directory()}: {size / 1e9:.2f} GB, with a limit of {get_size_limit() / 1e9:g} GB between runs")
